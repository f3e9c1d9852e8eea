//! Lanes as folders, with a file for each segment.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use super::LaneLog;
use crate::store::{Disk, FileDisk, StoreError};

const EXTENSION: &str = ".jsonl";

/// It needs no fence: a cloud whose term is over can only publish what its successor does too.
pub struct LaneFiles(pub PathBuf);

impl LaneLog for LaneFiles {
    fn prepare(&mut self, lane: &str) -> Result<bool, StoreError> {
        let names = FileDisk::unlocked(self.0.join(lane))?.list()?;
        Ok(names.iter().any(|name| name.ends_with(EXTENSION)))
    }

    fn publish(&mut self, lane: &str, number: u64, records: &[u8]) -> Result<(), StoreError> {
        let folder = self.0.join(lane);
        let mut disk = FileDisk::unlocked(&folder)?;
        let path = folder.join(format!("{number:012}{EXTENSION}"));
        let write = || -> io::Result<()> {
            // Readers skip a name that starts with a dot, and may be another user.
            let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
            let mut draft = tempfile::Builder::new()
                .prefix(".draft-")
                .permissions(readable)
                .tempfile_in(&folder)?;
            draft.write_all(records)?;
            draft.as_file().sync_data()?;
            match draft.persist_noclobber(&path) {
                Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                    Err(failure.error)
                }
                _ => Ok(()),
            }
        };
        write().map_err(|cause| StoreError::io("write", path.clone(), cause))?;
        disk.sync_directory()
    }
}

//! Lanes as folders, with a file for each segment.

use std::path::PathBuf;

use super::LaneLog;
use fogline_store::{FileDisk, StoreError};

/// Shows that a lane has had segments, which its readers may since have deleted.
const MARK: &str = ".begun";

/// It needs no fence: a cloud whose term is over can only publish what its successor does too.
pub struct LaneFiles(pub PathBuf);

impl LaneLog for LaneFiles {
    fn has_begun(&self, lane: &str) -> Result<bool, StoreError> {
        let mark = self.0.join(lane).join(MARK);
        (mark.try_exists()).map_err(|cause| StoreError::io("examine", mark, cause))
    }

    fn prepare(&mut self, lane: &str) -> Result<(), StoreError> {
        FileDisk::unlocked(self.0.join(lane)).map(drop)
    }

    fn publish(&mut self, lane: &str, number: u64, records: &[u8]) -> Result<(), StoreError> {
        let mut folder = FileDisk::existing(&self.0.join(lane))?;
        if number == 1 {
            folder.create_whole(MARK, &[])?;
        }
        folder.create_whole(&format!("{number:012}.jsonl"), records)
    }
}

//! Sorted runs on disk, in one file that has no name and so cannot be left behind.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::InputError;
use crate::format::rows::Rows;
use fogline_protocol::columns;

use super::in_memory::Sorted;

/// A merge holds two blocks for every run, so blocks are small.
const BLOCK_ROWS: usize = 1024;
/// Long rows make for blocks of fewer.
const BLOCK_BYTES: usize = 128 << 10;

pub struct Spill {
    file: File,
    dir: PathBuf,
    /// The unread bytes of each run: blocks, each behind its length.
    runs: Vec<Range<u64>>,
    last_time: i64,
}

impl Spill {
    pub fn create(dir: &Path) -> Result<Self, InputError> {
        let file = fs::create_dir_all(dir)
            .and_then(|()| tempfile::tempfile_in(dir))
            .map_err(|cause| failed(dir, cause))?;
        Ok(Spill {
            file,
            dir: dir.into(),
            runs: Vec::new(),
            last_time: i64::MIN,
        })
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    /// Rows that follow on from the last run extend it, so sorted input needs no merging.
    pub(crate) fn write_run(
        &mut self,
        mut sorted: Sorted,
        time_column: usize,
    ) -> Result<(), InputError> {
        let block_rows = (BLOCK_BYTES / sorted.row_bytes().max(1)).clamp(1, BLOCK_ROWS);
        while let Some(block) = sorted.take(block_rows) {
            let times = block.times(time_column);
            let end = self.runs.last().map_or(0, |run| run.end);
            let start = self
                .runs
                .pop_if(|_| times[0] >= self.last_time)
                .map_or(end, |run| run.start);
            self.last_time = times[times.len() - 1];

            let encoded = columns::encode_quickly(block.with_origins());
            let framed = [&(encoded.len() as u64).to_le_bytes()[..], &encoded].concat();
            self.file
                .write_all_at(&framed, end)
                .map_err(|cause| failed(&self.dir, cause))?;
            self.runs.push(start..end + framed.len() as u64);
        }
        Ok(())
    }

    pub(crate) fn read_block(&mut self, run: usize) -> Result<Option<Rows>, InputError> {
        let unread = &mut self.runs[run];
        if unread.is_empty() {
            return Ok(None);
        }
        read_block(&self.file, unread)
            .map(Some)
            .map_err(|cause| failed(&self.dir, cause))
    }
}

fn read_block(file: &File, unread: &mut Range<u64>) -> io::Result<Rows> {
    let mut length = [0; 8];
    file.read_exact_at(&mut length, unread.start)?;
    let mut encoded = vec![0; u64::from_le_bytes(length).min(unread.end - unread.start) as usize];
    file.read_exact_at(&mut encoded, unread.start + 8)?;
    unread.start += 8 + encoded.len() as u64;
    columns::decode_any(&encoded)
        .map(Rows::from_batch)
        .map_err(io::Error::other)
}

fn failed(dir: &Path, cause: io::Error) -> InputError {
    InputError::Failed(format!(
        "cannot sort the input in {}: {cause}",
        dir.display()
    ))
}

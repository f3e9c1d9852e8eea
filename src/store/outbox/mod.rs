//! Result files in which each row appears once, whenever the process dies.
//!
//! New rows go into a checkpoint, with the offset at which they belong, before they go into their
//! file. Writing them again after a crash is then harmless.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Disk, StoreError};

/// The outbox's part of a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutboxState {
    files: BTreeMap<String, Append>,
}

/// Rows, and where they belong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Append {
    header: Bytes,
    /// The length of the file without `rows`. `None` if it is to be started afresh.
    offset: Option<u64>,
    rows: Bytes,
}

#[derive(Default)]
struct ResultFile {
    /// What the last checkpoint holds, and so may be written.
    sealed: Append,
    staged: Vec<u8>,
    /// Whether some of `sealed` may be in the file already.
    interrupted: bool,
}

pub struct Outbox<D> {
    disk: D,
    files: BTreeMap<String, ResultFile>,
}

impl<D: Disk> Outbox<D> {
    /// Finishes the commit of the checkpoint that `state` is from.
    pub fn open(disk: D, state: OutboxState) -> Result<Self, StoreError> {
        let files = state.files.into_iter().map(|(name, sealed)| {
            (
                name,
                ResultFile {
                    sealed,
                    staged: Vec::new(),
                    interrupted: true,
                },
            )
        });
        let mut outbox = Outbox {
            disk,
            files: files.collect(),
        };
        outbox.commit()?;
        Ok(outbox)
    }

    /// Unless `file` is known already, the next commit replaces it with `header`.
    pub fn begin(&mut self, file: &str, header: &[u8]) {
        self.files.entry(file.to_owned()).or_insert_with(|| {
            let mut file = ResultFile::default();
            file.sealed.header = Bytes::copy_from_slice(header);
            file
        });
    }

    /// Leaves `file` as it is, and drops any rows that are not yet in it.
    pub fn forget(&mut self, file: &str) {
        self.files.remove(file);
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// Holds whole lines for a file that has been begun.
    pub fn stage(&mut self, file: &str, rows: &[u8]) {
        let file = self
            .files
            .get_mut(file)
            .expect("a file is begun before it gets rows");
        file.staged.extend_from_slice(rows);
    }

    /// The bytes that are not yet in their files.
    pub fn staged_bytes(&self) -> usize {
        let waiting = |file: &ResultFile| file.sealed.rows.len() + file.staged.len();
        self.files.values().map(waiting).sum()
    }

    /// What the next checkpoint must hold. Rows staged from now on wait for the one after.
    pub fn state(&mut self) -> OutboxState {
        let files = self.files.iter_mut().map(|(name, file)| {
            if !file.staged.is_empty() {
                // Done now so that the checkpoint has the true offset. `commit` meets any error again.
                file.follow_edits(&mut self.disk, name).ok();
                let mut rows = std::mem::take(&mut file.staged);
                rows.splice(..0, file.sealed.rows.iter().copied());
                file.sealed.rows = rows.into();
            }
            (name.clone(), file.sealed.clone())
        });
        OutboxState {
            files: files.collect(),
        }
    }

    /// Appends and syncs the rows of the last [`state`](Self::state), which must have been saved.
    /// After an error it may be called again. One file's error does not hold back the others.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        let mut outcome = Ok(());
        for (name, file) in &mut self.files {
            if file.interrupted || file.sealed.offset.is_none() || !file.sealed.rows.is_empty() {
                outcome = outcome.and(file.commit(&mut self.disk, name));
            }
        }
        outcome
    }
}

impl ResultFile {
    fn commit(&mut self, disk: &mut impl Disk, name: &str) -> Result<(), StoreError> {
        self.follow_edits(disk, name)?;
        self.interrupted = true;
        let Append {
            header,
            offset,
            rows,
        } = &self.sealed;
        if offset.is_none() {
            disk.truncate(name, 0)?;
            disk.write(name, 0, header)?;
        }
        let start = offset.unwrap_or(header.len() as u64);
        disk.write(name, start, rows)?;
        disk.sync(name)?;
        if offset.is_none_or(|offset| offset == 0) {
            disk.sync_directory()?;
        }
        self.sealed.offset = Some(start + rows.len() as u64);
        self.sealed.rows = Bytes::new();
        self.interrupted = false;
        Ok(())
    }

    /// Users delete, empty and edit result files. Rows go on after whatever they have left.
    fn follow_edits(&mut self, disk: &mut impl Disk, name: &str) -> Result<(), StoreError> {
        let Append {
            header,
            offset: Some(offset),
            rows,
        } = self.sealed.clone()
        else {
            return Ok(());
        };
        let size = disk.size(name)?.unwrap_or(0);
        let unsure = if self.interrupted {
            rows.len() as u64
        } else {
            0
        };
        if size
            .checked_sub(offset)
            .is_some_and(|extra| extra <= unsure)
        {
            return Ok(());
        }

        let mut holds =
            |at: u64, bytes: &[u8]| disk.read(name, at, bytes.len()).map(|found| found == bytes);
        let written = self.interrupted
            && (holds(offset, &rows)? || holds(size.saturating_sub(unsure), &rows)?);
        let rows = if written { Bytes::new() } else { rows };
        (self.sealed.offset, self.sealed.rows) = if size == 0 || size < header.len() as u64 {
            (None, rows)
        } else if holds(size - 1, b"\n")? {
            (Some(size), rows)
        } else {
            (Some(size), [b"\n", &rows[..]].concat().into())
        };
        self.interrupted = false;
        tracing::warn!(
            "{} has {size} bytes where {offset} were written: somebody has changed it, and new \
             rows will follow what is left",
            disk.path(name).display()
        );
        Ok(())
    }
}

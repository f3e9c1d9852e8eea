//! One result file: the write that the last checkpoint holds for it, and what users do to it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Disk, StoreError};

/// A tail is copied in pieces of this size.
pub(super) const COPY_BYTES: usize = 1 << 20;

/// Rows, and where they belong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Append {
    pub header: Bytes,
    /// The length of the file without `rows`. `None` if it is to be started afresh.
    pub offset: Option<u64>,
    pub rows: Bytes,
}

/// A row's *place* is its offset as if nobody had ever edited, emptied or moved the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Places {
    /// Of the write's first byte.
    pub next: u64,
    /// From this one on, the file has what was written to it.
    pub intact_from: u64,
    /// It comes before the rows.
    pub tail: Option<Tail>,
}

/// The new end of a file that is being corrected. It waits in a file of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tail {
    pub name: String,
    pub bytes: u64,
    /// The length of the old end.
    pub replaces: u64,
}

#[derive(Default)]
pub(super) struct ResultFile {
    /// What the last checkpoint holds, and so may be written.
    pub sealed: Append,
    pub places: Places,
    pub staged: Vec<u8>,
    /// Whether some of that may be in the file already.
    pub interrupted: bool,
}

impl ResultFile {
    /// One that is known, but to which nothing is to be appended.
    pub fn idle() -> Self {
        let mut file = ResultFile::default();
        file.sealed.offset = Some(0);
        file
    }

    pub fn is_pending(&self) -> bool {
        self.sealed.offset.is_none() || !self.sealed.rows.is_empty() || self.places.tail.is_some()
    }

    /// Where the write goes.
    pub fn start(&self) -> u64 {
        (self.sealed.offset).unwrap_or(self.sealed.header.len() as u64)
    }

    /// The length of the write.
    pub fn bytes(&self) -> u64 {
        let tail = self.places.tail.as_ref().map_or(0, |tail| tail.bytes);
        tail.saturating_add(self.sealed.rows.len() as u64)
    }

    pub fn finish(&mut self) {
        self.sealed.offset = Some(self.start().saturating_add(self.bytes()));
        self.places.next = self.places.next.saturating_add(self.bytes());
        (self.sealed.rows, self.places.tail) = (Bytes::new(), None);
    }

    pub fn commit(
        &mut self,
        disk: &mut impl Disk,
        name: &str,
        tails: &mut impl Disk,
    ) -> Result<(), StoreError> {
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
        let mut end = self.start();
        if let Some(tail) = &self.places.tail {
            for from in (0..tail.bytes).step_by(COPY_BYTES) {
                let piece = tails.read(&tail.name, from, COPY_BYTES)?;
                if piece.is_empty() {
                    return Err(StoreError::Missing(tails.path(&tail.name)));
                }
                disk.write(name, end.saturating_add(from), &piece)?;
            }
            end = end.saturating_add(tail.bytes);
            disk.truncate(name, end)?;
        }
        disk.write(name, end, rows)?;
        disk.sync(name)?;
        if offset.is_none_or(|offset| offset == 0) {
            disk.sync_folders(name)?;
        }
        self.finish();
        self.interrupted = false;
        Ok(())
    }

    /// Gives the offset at which rows can follow the `size` bytes that the file has, if it has a header.
    pub fn end_last_line(
        &self,
        disk: &mut impl Disk,
        name: &str,
        size: u64,
    ) -> Result<Option<u64>, StoreError> {
        if size == 0 || size < self.sealed.header.len() as u64 {
            Ok(None)
        } else if disk.read(name, size - 1, 1)? == b"\n" {
            Ok(Some(size))
        } else {
            disk.write(name, size, b"\n").map(|()| Some(size + 1))
        }
    }

    /// Users delete, empty and edit result files. Rows go on after whatever they have left.
    pub fn follow_edits(&mut self, disk: &mut impl Disk, name: &str) -> Result<(), StoreError> {
        let Some(offset) = self.sealed.offset else {
            return Ok(());
        };
        let size = disk.size(name)?.unwrap_or(0);
        let old = self.places.tail.as_ref().map_or(0, |tail| tail.replaces);
        let expected = match self.interrupted {
            true => 0..=old.max(self.bytes()),
            false => old..=old,
        };
        if size
            .checked_sub(offset)
            .is_some_and(|extra| expected.contains(&extra))
        {
            return Ok(());
        }

        let mut holds =
            |at: u64, bytes: &[u8]| disk.read(name, at, bytes.len()).map(|found| found == bytes);
        let rows = &self.sealed.rows;
        let is_written = self.interrupted
            && self.places.tail.is_none()
            && (holds(offset, rows)? || holds(size.saturating_sub(rows.len() as u64), rows)?);
        let end = self.end_last_line(disk, name, size)?;
        if is_written {
            self.finish();
        }
        self.places
            .tail
            .iter_mut()
            .for_each(|tail| tail.replaces = 0);
        (self.sealed.offset, self.places.intact_from) = (end, self.places.next);
        self.interrupted = false;
        tracing::warn!(
            "{} has {size} bytes where {} were written: somebody has changed it, and new rows will \
             follow what is left",
            disk.path(name).display(),
            offset.saturating_add(old)
        );
        Ok(())
    }
}

//! Changes rows that are in their files already.

use std::ops::Range;

use bytes::Bytes;

use super::Outbox;
use super::file::{COPY_BYTES, Tail};
use crate::{Disk, StoreError};

/// The names of the files that hold new tails start with this.
pub const TAIL_PREFIX: &str = "tail-";

/// Some lines of a file's new end.
pub enum Piece<'a> {
    /// Those that are at these places now.
    Old(Range<u64>),
    New(&'a [u8]),
}

impl<D: Disk> Outbox<D> {
    /// The places of the rows that are in `file` as they were written. New rows go at the end.
    pub fn intact(&mut self, file: &str) -> Range<u64> {
        let own = self.files.get_mut(file).expect("it has been begun");
        // `commit` meets any error again.
        own.follow_edits(&mut self.disk, file).ok();
        let end = own.places.next.saturating_add(own.bytes());
        own.places.intact_from..end.saturating_add(own.staged.len() as u64)
    }

    /// Takes note that somebody has changed `file` without changing its size.
    pub fn note_edit(&mut self, file: &str) {
        let own = self.files.get_mut(file).expect("it has been begun");
        own.places.intact_from = own.places.next;
        let path = self.disk.path(file);
        tracing::warn!(
            "somebody has changed {}, so corrections of what it has are appended",
            path.display()
        );
    }

    /// The lines at `places`, which must be [intact](Self::intact) and committed.
    pub fn read(&mut self, file: &str, places: Range<u64>) -> Result<Vec<u8>, StoreError> {
        let own = &self.files[file];
        let offset = own.start().saturating_sub(own.places.next - places.start);
        self.disk
            .read(file, offset, (places.end - places.start) as usize)
    }

    /// The next commit puts `pieces` in place of all from the place `from` on. Nothing may be staged
    /// for the file. It says no if somebody has changed the file meanwhile, and nothing is done.
    pub fn rewrite(&mut self, file: &str, from: u64, pieces: &[Piece]) -> Result<bool, StoreError> {
        let (intact, number) = (self.intact(file), self.number.wrapping_add(1));
        let name = format!("{TAIL_PREFIX}{number}-{}", self.spent_tails.len());
        self.tails.remove(&name)?;
        self.tails.truncate(&name, 0)?;
        self.spent_tails.push(name.clone());
        let (mut buffer, mut bytes) = (Vec::new(), 0);
        for (index, piece) in pieces.iter().enumerate() {
            let mut left = match piece {
                Piece::Old(places) => places.clone(),
                Piece::New(lines) => {
                    buffer.extend_from_slice(lines);
                    0..0
                }
            };
            loop {
                let end = left.end.min(left.start + COPY_BYTES as u64);
                if !left.is_empty() {
                    buffer.extend(self.read(file, left.start..end)?);
                }
                left.start = end;
                if buffer.len() >= COPY_BYTES || left.is_empty() && index + 1 == pieces.len() {
                    self.tails.write(&name, bytes, &buffer)?;
                    bytes += std::mem::take(&mut buffer).len() as u64;
                }
                if left.is_empty() {
                    break;
                }
            }
        }
        self.tails.sync(&name)?;
        self.tails.sync_directory()?;
        if self.intact(file) != intact || from < intact.start {
            return Ok(false);
        }
        let own = self.files.get_mut(file).expect("it has been begun");
        let replaces = own.places.next - from;
        own.sealed.offset = own.sealed.offset.map(|end| end.saturating_sub(replaces));
        own.places.next = from;
        own.places.tail = Some(Tail {
            name,
            bytes,
            replaces,
        });
        Ok(true)
    }

    /// The next commit puts `contents` in place of `file` at once, unless that has gone by then and
    /// is not one of the outbox's [own](Self::files). No rows may ever be staged for it. A file
    /// that is not its own is removed if `contents` are empty.
    pub fn replace(&mut self, file: &str, contents: Bytes) {
        self.replacements.insert(file.to_owned(), contents);
    }

    /// Those of its `own` files, or those of the others.
    pub(super) fn commit_replacements(&mut self, own: bool) -> Result<(), StoreError> {
        for (name, contents) in self.replacements.clone() {
            if self.files.contains_key(&name) != own {
                continue;
            }
            self.is_unrecorded = true;
            if !own && contents.is_empty() {
                self.disk.remove(&name)?;
                self.disk.sync_folders(&name)?;
            } else if own || self.disk.size(&name)?.is_some() {
                self.disk.replace(&name, &contents)?;
            }
            self.replacements.remove(&name);
        }
        Ok(())
    }
}

//! Folders of result files. A name that ends with `/` is a folder's.
//!
//! A folder may have any number of files. So the outbox knows the folder from one checkpoint to the
//! next, but a file in it only until its next commit.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Outbox;
use super::file::ResultFile;
use crate::{Disk, StoreError};

pub(super) fn is_folder(name: &str) -> bool {
    name.ends_with('/')
}

pub(super) fn is_in_folder(name: &str) -> bool {
    unslashed(name).contains('/')
}

/// Whether `name` is `other`, or in it.
pub(super) fn is_within(name: &str, other: &str) -> bool {
    name == other || is_folder(other) && name.starts_with(other)
}

pub(super) fn unslashed(name: &str) -> &str {
    name.trim_end_matches('/')
}

impl<D: Disk> Outbox<D> {
    /// Unless `folder` is known already, the next commit moves aside whatever has that name.
    pub fn begin_folder(&mut self, folder: &str) -> Result<(), StoreError> {
        if !self.files.contains_key(folder) {
            self.set_aside(&[folder.to_owned()])?;
            self.adopt_folder(folder);
        }
        Ok(())
    }

    /// Begins `folder` with whatever it has.
    pub fn adopt_folder(&mut self, folder: &str) {
        self.files.insert(folder.to_owned(), ResultFile::idle());
    }

    /// Begins a text file in a folder. New rows go after those that it has.
    pub fn resume(&mut self, file: &str, header: &[u8]) -> Result<(), StoreError> {
        if self.files.contains_key(file) {
            return Ok(());
        }
        let (mut own, size) = (ResultFile::default(), self.size(file)?.unwrap_or(0));
        own.sealed.header = Bytes::copy_from_slice(header);
        own.sealed.offset = own.end_last_line(&mut self.disk, file, size)?;
        own.places.next = own.start() - header.len() as u64;
        self.files.insert(file.to_owned(), own);
        Ok(())
    }

    /// The next commit makes a file in a folder appear at once with `contents`, in place of any other.
    pub fn put(&mut self, file: &str, contents: Bytes) {
        self.files.insert(file.to_owned(), ResultFile::idle());
        self.replace(file, contents);
    }

    /// The next commit removes a file in a folder.
    pub fn remove(&mut self, file: &str) {
        self.forget(file);
        self.replace(file, Bytes::new());
    }

    /// Whether `file` is on the disk, in a folder that is to stay.
    pub fn has(&mut self, file: &str) -> Result<bool, StoreError> {
        Ok(self.size(file)?.is_some())
    }

    fn size(&mut self, file: &str) -> Result<Option<u64>, StoreError> {
        match self.is_leaving(file) {
            true => Ok(None),
            false => self.disk.size(file),
        }
    }

    /// Whether the next commit moves aside the folder that has `file` now.
    pub(super) fn is_leaving(&self, file: &str) -> bool {
        (file.find('/')).is_some_and(|end| self.moves.contains_key(&file[..=end]))
    }

    /// At least those of `files` that exist, and the names under which others were set aside.
    pub(super) fn namesakes(&mut self, files: &[String]) -> Result<BTreeSet<String>, StoreError> {
        let mut present = BTreeSet::from_iter(self.disk.list()?);
        for file in files.iter().filter(|file| is_in_folder(file)) {
            let numbered = (1..u32::MAX).map(|number| format!("{file}.{number}"));
            for name in [file.clone()].into_iter().chain(numbered) {
                if self.disk.size(&name)?.is_none() {
                    break;
                }
                present.insert(name);
            }
        }
        Ok(present)
    }

    /// Sends what waits for the files in `folder` to the same files in `aside`.
    pub(super) fn follow_folder(&mut self, folder: &str, aside: &str) {
        let is_inside = |name: &str| name != folder && name.starts_with(folder);
        for (name, file) in Vec::from_iter(self.files.extract_if(.., |name, _| is_inside(name))) {
            let moved = name.replacen(folder, aside, 1);
            let contents = self.replacements.remove(&name);
            (self.replacements).extend(contents.map(|contents| (moved.clone(), contents)));
            self.files.insert(moved, file);
        }
    }
}

//! The little that the store asks of a file system.

use std::path::PathBuf;

use super::StoreError;

/// One directory. Only among results may a name have folders in it, which are made as need be.
///
/// Until [`sync`](Disk::sync), a power cut may keep any part of a file's changes, or leave noise
/// where they were. Until [`sync_directory`](Disk::sync_directory), it may undo any creation,
/// renaming or removal. A write that fails may have written some of its bytes.
pub trait Disk {
    /// Where `name` is, for messages.
    fn path(&self, name: &str) -> PathBuf;

    /// The names at its top, in any order.
    fn list(&mut self) -> Result<Vec<String>, StoreError>;

    /// `None` if there is no such file.
    fn size(&mut self, name: &str) -> Result<Option<u64>, StoreError>;

    /// As many of the `length` bytes at `offset` as there are: none if there is no such file.
    fn read(&mut self, name: &str, offset: u64, length: usize) -> Result<Vec<u8>, StoreError>;

    /// Creates the file if need be.
    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> Result<(), StoreError>;

    /// Creates the file if need be.
    fn truncate(&mut self, name: &str, length: u64) -> Result<(), StoreError>;

    fn sync(&mut self, name: &str) -> Result<(), StoreError>;

    /// Replaces `to` atomically.
    fn rename(&mut self, from: &str, to: &str) -> Result<(), StoreError>;

    /// Does nothing unless `from` exists and `to` does not.
    fn rename_folder(&mut self, from: &str, to: &str) -> Result<(), StoreError>;

    /// Succeeds if there is no such file. Folders below the top go with their last file.
    fn remove(&mut self, name: &str) -> Result<(), StoreError>;

    fn sync_directory(&mut self) -> Result<(), StoreError>;

    /// Syncs the directory, and each folder on the way to `name`.
    fn sync_folders(&mut self, _name: &str) -> Result<(), StoreError> {
        self.sync_directory()
    }

    /// Durably gives a file other contents. A reader finds the old or the new, and never a mix.
    fn replace(&mut self, name: &str, contents: &[u8]) -> Result<(), StoreError> {
        replace_by_draft(self, name, contents)
    }

    /// Puts a file out of the reach of any earlier owner of the directory that still has it open.
    fn detach(&mut self, _name: &str) -> Result<(), StoreError> {
        Ok(())
    }
}

pub(super) fn replace_by_draft<D: Disk + ?Sized>(
    disk: &mut D,
    name: &str,
    contents: &[u8],
) -> Result<(), StoreError> {
    // Readers of a folder skip a name that starts with a dot.
    const DRAFT: &str = ".draft";
    disk.remove(DRAFT)?;
    disk.write(DRAFT, 0, contents)?;
    disk.sync(DRAFT)?;
    disk.rename(DRAFT, name)?;
    disk.sync_folders(name)
}

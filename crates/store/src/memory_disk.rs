//! A disk in memory. For tests and the simulator, it can take every liberty that [`Disk`] allows.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use super::{Disk, StoreError};
use fogline_base::lock::lock;

/// Clones are the same disk.
#[derive(Clone, Debug, Default)]
pub struct MemoryDisk(Arc<Mutex<Medium>>);

type Inode = u64;

#[derive(Debug, Default)]
struct Medium {
    files: BTreeMap<Inode, File>,
    names: BTreeMap<String, Inode>,
    durable_names: BTreeMap<String, Inode>,
    unsynced: Vec<Relink>,
    capacity: Option<u64>,
    operations_left: Option<u64>,
    changes: u64,
    bytes_read: u64,
    bytes_written: u64,
    resizing_syncs: u64,
}

/// An atomic change to the directory: creations, removals, or both for a renaming.
#[derive(Debug)]
struct Relink {
    from: Vec<String>,
    to: Vec<(String, Inode)>,
}

impl Relink {
    fn apply(&self, names: &mut BTreeMap<String, Inode>) {
        for from in &self.from {
            names.remove(from);
        }
        names.extend(self.to.clone());
    }
}

#[derive(Debug, Default)]
struct File {
    contents: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
}

#[derive(Debug)]
enum Edit {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Edit {
    fn apply(&self, contents: &mut Vec<u8>) {
        match *self {
            Edit::Write(offset, ref bytes) => {
                let end = offset + bytes.len();
                contents.resize(contents.len().max(end), 0);
                contents[offset..end].copy_from_slice(bytes);
            }
            Edit::Truncate(length) => contents.resize(length, 0),
        }
    }

    /// What reaches the medium when the power fails first.
    fn tear(self, rng: &mut Rng) -> Option<Edit> {
        match (self, rng.u8(..4)) {
            (_, 0) => None,
            (Edit::Write(offset, mut bytes), fate @ (1 | 2)) => {
                let intact = rng.usize(..=bytes.len());
                match fate {
                    1 => bytes.truncate(intact),
                    _ => rng.fill(&mut bytes[intact..]),
                }
                Some(Edit::Write(offset, bytes))
            }
            (edit, _) => Some(edit),
        }
    }
}

impl Medium {
    fn contents(&self, name: &str) -> Option<&[u8]> {
        Some(&self.files[self.names.get(name)?].contents)
    }

    fn used(&self) -> u64 {
        let sizes = self
            .names
            .values()
            .map(|inode| self.files[inode].contents.len());
        sizes.sum::<usize>() as u64
    }

    fn relink(&mut self, from: Option<&str>, to: Option<(&str, Inode)>) {
        self.change_names(Relink {
            from: Vec::from_iter(from.map(str::to_owned)),
            to: Vec::from_iter(to.map(|(name, inode)| (name.to_owned(), inode))),
        });
    }

    fn change_names(&mut self, relink: Relink) {
        relink.apply(&mut self.names);
        self.unsynced.push(relink);
        self.changes += 1;
    }

    fn edit(&mut self, name: &str, edit: Edit) {
        if !self.names.contains_key(name) {
            let inode = self.files.last_key_value().map_or(0, |(last, _)| last + 1);
            self.relink(None, Some((name, inode)));
        }
        let file = self.files.entry(self.names[name]).or_default();
        edit.apply(&mut file.contents);
        file.unsynced.push(edit);
        self.changes += 1;
    }

    fn settle_directory(&mut self) {
        self.unsynced.clear();
        self.durable_names = self.names.clone();
        let mut files = mem::take(&mut self.files);
        let linked = self
            .names
            .values()
            .filter_map(|inode| files.remove_entry(inode));
        self.files = linked.collect();
    }
}

impl MemoryDisk {
    pub fn new() -> Self {
        MemoryDisk::default()
    }

    /// Keeps, tears or drops each unsynced change, and ends any failure. Returns how many bytes
    /// no longer read as they did.
    pub fn cut_power(&self, rng: &mut Rng) -> u64 {
        let medium = &mut *self.medium();
        let before: Vec<(String, Vec<u8>)> = (medium.names.iter())
            .map(|(name, inode)| (name.clone(), medium.files[inode].contents.clone()))
            .collect();

        medium.names = mem::take(&mut medium.durable_names);
        for relink in medium.unsynced.iter().filter(|_| rng.bool()) {
            relink.apply(&mut medium.names);
        }
        // A renaming whose creation was lost cannot leave the file under its older name too.
        let names = mem::take(&mut medium.names).into_iter();
        let by_inode: BTreeMap<Inode, String> = names.map(|(name, inode)| (inode, name)).collect();
        medium.names = by_inode
            .into_iter()
            .map(|(inode, name)| (name, inode))
            .collect();
        medium.settle_directory();

        for file in medium.files.values_mut() {
            for edit in file.unsynced.drain(..).filter_map(|edit| edit.tear(rng)) {
                edit.apply(&mut file.durable);
            }
            file.contents.clone_from(&file.durable);
        }
        medium.operations_left = None;

        let lost = before.iter().map(|(name, old)| {
            let new = medium.contents(name).unwrap_or_default();
            old.len() - old.iter().zip(new).filter(|(old, new)| old == new).count()
        });
        lost.sum::<usize>() as u64
    }

    /// Lets `operations` more succeed. The rest fail, until a power cut or [`heal`](Self::heal).
    pub fn fail_after(&self, operations: u64) {
        self.medium().operations_left = Some(operations);
    }

    pub fn heal(&self) {
        self.medium().operations_left = None;
    }

    /// Limits the sum of the files' sizes.
    pub fn set_capacity(&self, bytes: u64) {
        self.medium().capacity = Some(bytes);
    }

    pub fn used(&self) -> u64 {
        self.medium().used()
    }

    /// How many writes, syncs and changes to the directory there have been.
    pub fn changes(&self) -> u64 {
        self.medium().changes
    }

    pub fn bytes_read(&self) -> u64 {
        self.medium().bytes_read
    }

    pub fn bytes_written(&self) -> u64 {
        self.medium().bytes_written
    }

    /// How many syncs were of a file whose size had changed, which a file system must journal.
    pub fn resizing_syncs(&self) -> u64 {
        self.medium().resizing_syncs
    }

    fn medium(&self) -> MutexGuard<'_, Medium> {
        lock(&self.0)
    }

    fn with<T>(
        &self,
        action: &'static str,
        name: &str,
        act: impl FnOnce(&mut Medium) -> Result<T, ErrorKind>,
    ) -> Result<T, StoreError> {
        let mut medium = self.medium();
        let result = match medium.operations_left {
            Some(0) => Err(io::Error::other("the disk has failed")),
            left => {
                medium.operations_left = left.map(|left| left - 1);
                act(&mut medium).map_err(io::Error::from)
            }
        };
        result.map_err(|cause| StoreError::io(action, self.path(name), cause))
    }
}

impl Disk for MemoryDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn list(&mut self) -> Result<Vec<String>, StoreError> {
        self.with("list", ".", |medium| {
            let tops = medium.names.keys().flat_map(|name| name.split('/').next());
            Ok(Vec::from_iter(BTreeSet::from_iter(tops.map(str::to_owned))))
        })
    }

    fn size(&mut self, name: &str) -> Result<Option<u64>, StoreError> {
        self.with("examine", name, |medium| {
            Ok(medium.contents(name).map(|bytes| bytes.len() as u64))
        })
    }

    fn read(&mut self, name: &str, offset: u64, length: usize) -> Result<Vec<u8>, StoreError> {
        self.with("read", name, |medium| {
            let rest = medium
                .contents(name)
                .and_then(|bytes| bytes.get(offset as usize..));
            let rest = rest.unwrap_or_default();
            let bytes = rest[..length.min(rest.len())].to_vec();
            medium.bytes_read += bytes.len() as u64;
            Ok(bytes)
        })
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> Result<(), StoreError> {
        self.with("write", name, |medium| {
            let size = medium.contents(name).map_or(0, <[u8]>::len) as u64;
            let free = (medium.capacity).map_or(u64::MAX, |all| all.saturating_sub(medium.used()));
            let room = size.saturating_add(free).saturating_sub(offset);
            let fitting = &bytes[..room.min(bytes.len() as u64) as usize];
            medium.edit(name, Edit::Write(offset as usize, fitting.to_vec()));
            medium.bytes_written += fitting.len() as u64;
            (fitting.len() == bytes.len())
                .then_some(())
                .ok_or(ErrorKind::StorageFull)
        })
    }

    fn truncate(&mut self, name: &str, length: u64) -> Result<(), StoreError> {
        self.with("write", name, |medium| {
            medium.edit(name, Edit::Truncate(length as usize));
            Ok(())
        })
    }

    fn sync(&mut self, name: &str) -> Result<(), StoreError> {
        self.with("sync", name, |medium| {
            let file = medium
                .names
                .get(name)
                .and_then(|inode| medium.files.get_mut(inode));
            let file = file.ok_or(ErrorKind::NotFound)?;
            medium.resizing_syncs += u64::from(file.durable.len() != file.contents.len());
            for edit in file.unsynced.drain(..) {
                edit.apply(&mut file.durable);
            }
            medium.changes += 1;
            Ok(())
        })
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<(), StoreError> {
        self.with("replace", to, |medium| {
            let inode = *medium.names.get(from).ok_or(ErrorKind::NotFound)?;
            medium.relink(Some(from), Some((to, inode)));
            Ok(())
        })
    }

    fn rename_folder(&mut self, from: &str, to: &str) -> Result<(), StoreError> {
        self.with("move aside", from, |medium| {
            let [old, new] = [from, to].map(|folder| format!("{folder}/"));
            if !medium.names.keys().any(|name| name.starts_with(&new)) {
                let moved = medium.names.iter().filter_map(|(name, &inode)| {
                    let renamed = new.clone() + name.strip_prefix(&old)?;
                    Some((name.clone(), (renamed, inode)))
                });
                let (from, to) = moved.unzip();
                medium.change_names(Relink { from, to });
            }
            Ok(())
        })
    }

    fn remove(&mut self, name: &str) -> Result<(), StoreError> {
        self.with("remove", name, |medium| {
            medium.relink(Some(name), None);
            Ok(())
        })
    }

    fn sync_directory(&mut self) -> Result<(), StoreError> {
        self.with("sync", ".", |medium| {
            medium.settle_directory();
            medium.changes += 1;
            Ok(())
        })
    }
}

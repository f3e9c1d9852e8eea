//! A real directory.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::replace_by_draft;
use super::{Disk, StoreError, waiting_for_room};

/// Opens a file for each operation, which costs little beside a sync and notices at once a file
/// that somebody has moved. Clones share the lock.
#[derive(Clone, Debug)]
pub struct FileDisk {
    path: PathBuf,
    directory: Arc<File>,
    fence: Option<Fence>,
    /// Whether users may remove the directory, or a file in it, at any moment.
    is_public: bool,
    writes: Writes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Writes {
    Plain,
    /// On a full disk they wait until there is room.
    Patient,
    /// Nothing is synced.
    Temporary,
}

/// Stops a cloud from changing result files once its term is over.
///
/// A check can pass just before a pause, so what follows it must be harmless however late it comes.
/// A write is, because the next leader first puts a copy in place of each file. A removal or a
/// replacement is, because it needs the bin.
#[derive(Clone, Debug)]
pub(super) struct Fence {
    /// The next leader removes both folders.
    pub term: PathBuf,
    /// On the same file system as the results.
    pub bin: PathBuf,
}

impl Fence {
    /// By a change, which unlike a look cannot be answered from a network file system's cache.
    fn check(&self) -> io::Result<()> {
        let probed = File::create(self.term.join("probe")).map(drop);
        if_found(probed)?.ok_or_else(|| io::Error::other("another cloud has taken over"))
    }

    /// Puts the file that `make` creates in place of `path`.
    fn swap(&self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let draft = self.bin.join("draft");
        fs::create_dir_all(&self.bin)?;
        self.check()?;
        make(&draft)?;
        File::open(&draft)?.sync_data()?;
        fs::rename(draft, path)
    }

    fn discard(&self, path: &Path) -> io::Result<()> {
        let binned = self.bin.join("discarded");
        // Ahead of the check, so that the next leader removes it again.
        fs::create_dir_all(&self.bin)?;
        self.check()?;
        if_found(fs::rename(path, &binned).and_then(|()| fs::remove_file(binned)))?;
        self.check()
    }
}

impl FileDisk {
    /// Creates the directory if need be, and locks it until the last clone or the process ends.
    pub fn open(path: impl AsRef<Path>) -> Result<FileDisk, StoreError> {
        FileDisk::unlocked(path)?.lock(File::try_lock)
    }

    /// As [`open`](Self::open), but others may share it in the same way.
    pub(super) fn shared(path: &Path) -> Result<FileDisk, StoreError> {
        FileDisk::unlocked(path)?.lock(File::try_lock_shared)
    }

    /// The lock is on the directory itself, so there is no lock file to delete by mistake.
    fn lock(self, attempt: fn(&File) -> Result<(), TryLockError>) -> Result<FileDisk, StoreError> {
        match attempt(&self.directory) {
            Ok(()) => Ok(self),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(self.path)),
            Err(TryLockError::Error(cause)) => Err(StoreError::io("lock", self.path, cause)),
        }
    }

    /// For a directory that others may use too.
    pub fn unlocked(path: impl AsRef<Path>) -> Result<FileDisk, StoreError> {
        FileDisk::at(path.as_ref(), create_durably(path.as_ref()))
    }

    /// For the folder of results, which is made again if somebody removes it.
    pub fn public(path: &Path) -> Result<FileDisk, StoreError> {
        Ok(FileDisk {
            is_public: true,
            ..FileDisk::unlocked(path)?
        })
    }

    /// A directory in this one, which is made if need be. This one is not: it may be a past term's.
    pub fn subdirectory(&self, name: &str) -> Result<FileDisk, StoreError> {
        self.with("create", name, |path| match fs::create_dir(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made.and_then(|()| self.directory.sync_all()),
        })?;
        FileDisk::existing(&self.path(name))
    }

    /// With all that it holds, if it exists.
    pub fn remove_subdirectory(&self, name: &str) -> Result<(), StoreError> {
        // A crash must not leave a part of it under its name.
        let doomed = self.path(&format!(".{name}.removed"));
        self.with("remove", name, |path| {
            if_found(fs::remove_dir_all(&doomed))?;
            if_found(fs::rename(path, &doomed).and_then(|()| fs::remove_dir_all(&doomed))).map(drop)
        })
    }

    /// As [`unlocked`](Self::unlocked), but it creates nothing.
    pub fn existing(path: &Path) -> Result<FileDisk, StoreError> {
        FileDisk::at(path, File::open(path))
    }

    fn at(path: &Path, opened: io::Result<File>) -> Result<FileDisk, StoreError> {
        let directory =
            opened.map_err(|cause| StoreError::io("use the directory", path.into(), cause))?;
        Ok(FileDisk {
            path: path.into(),
            directory: Arc::new(directory),
            fence: None,
            is_public: false,
            writes: Writes::Plain,
        })
    }

    /// Makes a file appear durably and whole, unless it exists. Several processes may try at once.
    pub fn create_whole(&mut self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        self.with("write", name, |path| {
            // Readers of a folder skip a name that starts with a dot, and may be another user.
            let mut draft = tempfile::Builder::new()
                .prefix(".draft-")
                .permissions(fs::Permissions::from_mode(0o666))
                .tempfile_in(&self.path)?;
            draft.write_all(bytes)?;
            draft.as_file().sync_data()?;
            match draft.persist_noclobber(path) {
                Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                    Err(failure.error)
                }
                _ => Ok(()),
            }
        })?;
        self.sync_directory()
    }

    /// For a thread that has nothing better to do on a full disk than to wait.
    pub fn patient(self) -> FileDisk {
        FileDisk {
            writes: Writes::Patient,
            ..self
        }
    }

    /// For files that need not outlive a power cut.
    pub fn temporary(self) -> FileDisk {
        FileDisk {
            writes: Writes::Temporary,
            ..self
        }
    }

    fn change(
        &self,
        action: &'static str,
        name: &str,
        act: impl Fn(&Path) -> io::Result<()>,
    ) -> Result<(), StoreError> {
        match self.writes {
            Writes::Patient => waiting_for_room(|| self.with(action, name, &act)),
            _ => self.with(action, name, act),
        }
    }

    pub(super) fn fenced(self, fence: Fence) -> FileDisk {
        FileDisk {
            fence: Some(fence),
            ..self
        }
    }

    fn writable(&self, path: &Path) -> io::Result<File> {
        let check = || self.fence.as_ref().map_or(Ok(()), Fence::check);
        check()?;
        let open = || {
            File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)
        };
        let file = self.making_folders(path, open)?;
        // So this is the file that the name stood for within the term.
        check().map(|()| file)
    }

    /// In a public directory, makes the folders of `path` if `create` misses them.
    fn making_folders<T>(&self, path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
        // A user who is removing the results may take the new folders too.
        const ATTEMPTS: usize = 8;
        for _ in 0..ATTEMPTS {
            match create() {
                Err(error) if self.is_public && error.kind() == ErrorKind::NotFound => {
                    if_found(create_durably(&self.path))?;
                    if_found(path.parent().map_or(Ok(()), fs::create_dir_all))?;
                }
                outcome => return outcome,
            }
        }
        create()
    }

    /// What somebody has removed from a public directory needs nothing more.
    fn unless_removed<T: Default>(&self, outcome: io::Result<T>) -> io::Result<T> {
        match self.is_public {
            true => if_found(outcome).map(Option::unwrap_or_default),
            false => outcome,
        }
    }

    fn with<T>(
        &self,
        action: &'static str,
        name: &str,
        act: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T, StoreError> {
        let path = self.path(name);
        // The names of result files come from jobs, which must not reach outside the directory.
        let is_plain = |part: &str| Path::new(part).file_name().is_some_and(|last| last == part);
        let result = match is_plain(name) || self.is_public && name.split('/').all(is_plain) {
            true => act(&path),
            false => Err(io::Error::other("not a plain file name")),
        };
        result.map_err(|cause| StoreError::io(action, path, cause))
    }
}

/// A new directory survives a power cut only once its parent is synced.
fn create_durably(path: &Path) -> io::Result<File> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|path| !path.exists()).count();
    fs::create_dir_all(&path)?;
    for parent in path.ancestors().skip(1).take(missing) {
        File::open(parent)?.sync_all()?;
    }
    File::open(path)
}

/// The innermost first.
fn folders_of(name: &str) -> impl Iterator<Item = &str> {
    name.rmatch_indices('/').map(|(end, _)| &name[..end])
}

pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Disk for FileDisk {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn list(&mut self) -> Result<Vec<String>, StoreError> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let names = fs::read_dir(&self.path)
            .and_then(|entries| entries.map(|entry| entry.map(name)).collect());
        self.unless_removed(names)
            .map_err(|cause| StoreError::io("list", self.path.clone(), cause))
    }

    fn size(&mut self, name: &str) -> Result<Option<u64>, StoreError> {
        self.with("examine", name, |path| {
            if_found(fs::metadata(path).map(|file| file.len()))
        })
    }

    fn read(&mut self, name: &str, offset: u64, length: usize) -> Result<Vec<u8>, StoreError> {
        self.with("read", name, |path| {
            let Some(file) = if_found(File::open(path))? else {
                return Ok(Vec::new());
            };
            let there = file.metadata()?.len().saturating_sub(offset);
            let mut bytes = vec![0; there.min(length as u64) as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes)
        })
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> Result<(), StoreError> {
        self.change("write", name, |path| {
            self.writable(path)?.write_all_at(bytes, offset)
        })
    }

    fn truncate(&mut self, name: &str, length: u64) -> Result<(), StoreError> {
        self.change("write", name, |path| match &self.fence {
            Some(fence) if length == 0 => fence
                .discard(path)
                .and_then(|()| self.writable(path).map(drop)),
            _ => self.writable(path)?.set_len(length),
        })
    }

    fn sync(&mut self, name: &str) -> Result<(), StoreError> {
        if self.writes == Writes::Temporary {
            return Ok(());
        }
        self.with("sync", name, |path| {
            self.unless_removed(File::open(path).and_then(|file| file.sync_data()))
        })
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<(), StoreError> {
        let from = self.with("rename", from, |path| Ok(path.to_owned()))?;
        self.with("replace", to, |to| {
            self.unless_removed(match &self.fence {
                // Unlike a renaming, a link that comes too late cannot replace the next leader's file.
                Some(fence) => (fence.check())
                    .and_then(|()| fs::hard_link(&from, to))
                    .and_then(|()| fence.discard(&from)),
                None => self.making_folders(to, || fs::rename(&from, to)),
            })
        })
    }

    fn rename_folder(&mut self, from: &str, to: &str) -> Result<(), StoreError> {
        if self.size(to)?.is_some() {
            return Ok(());
        }
        self.with("move aside", from, |from| {
            self.fence.as_ref().map_or(Ok(()), Fence::check)?;
            // If this comes too late it fails, since a folder that has files cannot be replaced.
            if_found(fs::rename(from, self.path(to))).map(drop)
        })
    }

    fn remove(&mut self, name: &str) -> Result<(), StoreError> {
        self.with("remove", name, |path| match &self.fence {
            Some(fence) => fence.discard(path),
            None => if_found(fs::remove_file(path)).map(drop),
        })?;
        // That fails for a folder with anything in it.
        let inner = folders_of(name).take_while(|folder| folder.contains('/'));
        (inner.map(|folder| self.path(folder)))
            .try_for_each(fs::remove_dir)
            .ok();
        Ok(())
    }

    fn sync_folders(&mut self, name: &str) -> Result<(), StoreError> {
        for folder in folders_of(name).filter(|_| self.writes != Writes::Temporary) {
            self.with("sync", folder, |path| {
                self.unless_removed(File::open(path).and_then(|folder| folder.sync_all()))
            })?;
        }
        self.sync_directory()
    }

    fn sync_directory(&mut self) -> Result<(), StoreError> {
        let synced = match self.is_public {
            _ if self.writes == Writes::Temporary => Ok(()),
            true => File::open(&self.path).and_then(|directory| directory.sync_all()),
            false => self.directory.sync_all(),
        };
        self.unless_removed(synced)
            .map_err(|cause| StoreError::io("sync", self.path.clone(), cause))
    }

    fn replace(&mut self, name: &str, contents: &[u8]) -> Result<(), StoreError> {
        let Some(fence) = &self.fence else {
            return replace_by_draft(self, name, contents);
        };
        self.with("replace", name, |path| {
            self.making_folders(path, || {
                fence.swap(path, |draft| fs::write(draft, contents))
            })
        })?;
        self.sync_folders(name)
    }

    fn detach(&mut self, name: &str) -> Result<(), StoreError> {
        let Some(fence) = &self.fence else {
            return Ok(());
        };
        self.with("take over", name, |path| {
            if_found(fence.swap(path, |draft| fs::copy(path, draft).map(drop))).map(drop)
        })?;
        self.sync_folders(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryDisk;

    fn exercise(mut disk: impl Disk) -> Result<(), StoreError> {
        assert_eq!((disk.size("a")?, disk.read("a", 0, 9)?), (None, vec![]));
        disk.write("a", 0, b"hello")?;
        disk.write("a", 4, b" world")?;
        disk.truncate("a", 8)?;
        disk.sync("a")?;
        disk.truncate("b", 0)?;
        disk.rename("a", "b")?;
        disk.remove("a")?;
        disk.sync_directory()?;
        assert_eq!(disk.list()?, ["b"]);
        assert_eq!(disk.read("b", 2, usize::MAX)?, b"ll wor");
        assert_eq!(disk.read("b", 99, 1)?, b"");
        assert!(disk.sync("a").is_err());
        Ok(())
    }

    #[test]
    fn both_disks_behave_alike() {
        let root = tempfile::tempdir().unwrap();
        exercise(FileDisk::open(root.path().join("new/nested")).unwrap()).unwrap();
        exercise(MemoryDisk::new()).unwrap();
    }

    #[test]
    fn a_directory_has_one_owner() {
        let root = tempfile::tempdir().unwrap();
        let _owner = FileDisk::open(&root).unwrap();
        assert!(matches!(FileDisk::open(&root), Err(StoreError::Locked(_))));
        assert!(FileDisk::unlocked(&root).is_ok());
    }

    #[test]
    fn a_name_cannot_leave_the_directory() {
        let root = tempfile::tempdir().unwrap();
        let (out, absolute) = (root.path().join("out"), root.path().join("x"));
        for mut disk in [FileDisk::open(&out), FileDisk::public(&out)].map(Result::unwrap) {
            for name in [
                "../x",
                "a/../../x",
                absolute.to_str().unwrap(),
                "..",
                "",
                "x/",
            ] {
                let error = disk.write(name, 0, b"!").unwrap_err().to_string();
                assert!(error.ends_with("not a plain file name"), "{error}");
            }
        }
        assert!(!absolute.exists());
    }
}

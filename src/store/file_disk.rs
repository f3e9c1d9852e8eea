//! A real directory.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, StoreError};

/// Opens a file for each operation, which costs little beside a sync and notices at once a file
/// that somebody has moved. Clones share the lock.
#[derive(Clone, Debug)]
pub struct FileDisk {
    path: PathBuf,
    directory: Arc<File>,
}

impl FileDisk {
    /// Creates the directory if need be, and locks it until the last clone or the process ends.
    pub fn open(path: impl AsRef<Path>) -> Result<FileDisk, StoreError> {
        let disk = FileDisk::unlocked(path)?;
        // The lock is on the directory itself, so there is no lock file to delete by mistake.
        match disk.directory.try_lock() {
            Ok(()) => Ok(disk),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(disk.path)),
            Err(TryLockError::Error(cause)) => Err(StoreError::io("lock", disk.path, cause)),
        }
    }

    /// For a directory that others may use too.
    pub fn unlocked(path: impl AsRef<Path>) -> Result<FileDisk, StoreError> {
        let path = path.as_ref().to_owned();
        match create_durably(&path) {
            Ok(directory) => Ok(FileDisk {
                path,
                directory: Arc::new(directory),
            }),
            Err(cause) => Err(StoreError::io("use the directory", path, cause)),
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
        let result = match Path::new(name).file_name().is_some_and(|last| last == name) {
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

fn writable(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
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
        fs::read_dir(&self.path)
            .and_then(|entries| entries.map(|entry| entry.map(name)).collect())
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
        self.with("write", name, |path| {
            writable(path)?.write_all_at(bytes, offset)
        })
    }

    fn truncate(&mut self, name: &str, length: u64) -> Result<(), StoreError> {
        self.with("write", name, |path| writable(path)?.set_len(length))
    }

    fn sync(&mut self, name: &str) -> Result<(), StoreError> {
        self.with("sync", name, |path| File::open(path)?.sync_data())
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<(), StoreError> {
        let from = self.with("rename", from, |path| Ok(path.to_owned()))?;
        self.with("replace", to, |to| fs::rename(from, to))
    }

    fn remove(&mut self, name: &str) -> Result<(), StoreError> {
        self.with("remove", name, |path| {
            if_found(fs::remove_file(path)).map(drop)
        })
    }

    fn sync_directory(&mut self) -> Result<(), StoreError> {
        (self.directory.sync_all())
            .map_err(|cause| StoreError::io("sync", self.path.clone(), cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryDisk;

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
        let mut disk = FileDisk::open(root.path().join("out")).unwrap();
        let absolute = root.path().join("x");
        for name in ["../x", absolute.to_str().unwrap(), "..", "", "x/"] {
            let error = disk.write(name, 0, b"!").unwrap_err().to_string();
            assert!(error.ends_with("not a plain file name"), "{error}");
        }
        assert!(!absolute.exists());
    }
}

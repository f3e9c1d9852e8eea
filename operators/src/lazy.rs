//! Batches that are made only when they are read, so that a snapshot need not copy a whole state.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::Batch;
use crate::aggregate::Groups;

/// It gives the same rows whenever it is read, on any thread.
#[derive(Clone)]
pub struct LazyBatch(Arc<dyn Fn() -> Batch + Send + Sync>);

impl LazyBatch {
    pub fn get(&self) -> Batch {
        (self.0)()
    }

    pub(crate) fn map(self, change: impl Fn(Batch) -> Batch + Send + Sync + 'static) -> Self {
        LazyBatch(Arc::new(move || change(self.get())))
    }
}

impl From<Batch> for LazyBatch {
    fn from(batch: Batch) -> Self {
        LazyBatch(Arc::new(move || batch.clone()))
    }
}

impl fmt::Debug for LazyBatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.get().fmt(formatter)
    }
}

impl PartialEq for LazyBatch {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

/// Groups that are copied on write: snapshots share them until they change.
pub(crate) struct SharedGroups(Arc<Mutex<Version>>);

enum Version {
    Current(Groups),
    /// What snapshots are left with when the groups go on to change.
    Past(Batch),
}

impl SharedGroups {
    pub(crate) fn new(groups: Groups) -> Self {
        SharedGroups(Arc::new(Mutex::new(Version::Current(groups))))
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Groups) -> T) -> T {
        read(lock(&self.0).groups())
    }

    pub(crate) fn change<T>(&mut self, change: impl FnOnce(&mut Groups) -> T) -> T {
        if Arc::strong_count(&self.0) > 1 {
            let mut shared = lock(&self.0);
            let past = Version::Past(shared.state());
            let current = std::mem::replace(&mut *shared, past);
            drop(shared);
            self.0 = Arc::new(Mutex::new(current));
        }
        change(lock(&self.0).groups())
    }

    /// The keys and state columns, as they are now.
    pub(crate) fn state(&self) -> LazyBatch {
        let shared = self.0.clone();
        LazyBatch(Arc::new(move || lock(&shared).state()))
    }
}

impl Version {
    fn groups(&mut self) -> &mut Groups {
        match self {
            Version::Current(groups) => groups,
            Version::Past(_) => unreachable!("only snapshots have a past version"),
        }
    }

    fn state(&self) -> Batch {
        match self {
            Version::Current(groups) => Batch::new(groups.state(), groups.len()),
            Version::Past(state) => state.clone(),
        }
    }
}

fn lock(version: &Mutex<Version>) -> MutexGuard<'_, Version> {
    version.lock().expect("no thread has panicked with it")
}

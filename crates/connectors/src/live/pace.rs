//! How long a live source waits before it hands on what it has.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The longest that a read waits for a first message, so that its thread can be stopped.
pub const PATIENCE: Duration = Duration::from_millis(250);
/// The longest that it waits for more, unless the disk is busy.
const BRIEF: Duration = Duration::from_millis(25);

/// Rows go on at once, unless they would only wait for the spool. Clones share one spool.
#[derive(Clone, Debug)]
pub struct Pace {
    /// How long a batch waits for further messages, counted from its first.
    pub(super) linger: Duration,
    /// Counts the starts and ends of syncs, so it is odd during one.
    syncs: Arc<(Mutex<u64>, Condvar)>,
}

impl Default for Pace {
    fn default() -> Self {
        Pace::new(Duration::ZERO)
    }
}

impl Pace {
    /// For a spool that is synced at most once in `sync_interval`.
    pub fn new(sync_interval: Duration) -> Self {
        Pace {
            linger: sync_interval.min(BRIEF),
            syncs: Arc::default(),
        }
    }

    /// Lets batches grow for as long as `sync` runs.
    pub fn while_syncing<T>(&self, sync: impl FnOnce() -> T) -> T {
        *self.count() += 1;
        let outcome = sync();
        *self.count() += 1;
        self.syncs.1.notify_all();
        outcome
    }

    /// The number of the sync that is under way.
    pub(super) fn current_sync(&self) -> Option<u64> {
        Some(*self.count()).filter(|count| count % 2 == 1)
    }

    /// Until that sync has ended, or for `patience`.
    pub(super) fn wait_out(&self, sync: u64, patience: Duration) {
        let ended = &self.syncs.1;
        drop(ended.wait_timeout_while(self.count(), patience, |count| *count == sync));
    }

    fn count(&self) -> MutexGuard<'_, u64> {
        self.syncs.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

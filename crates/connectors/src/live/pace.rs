//! How long a live source waits before it hands on what it has.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fogline_base::lock::lock;

/// The longest that a read waits for a first message, so that its thread can be stopped.
pub const PATIENCE: Duration = Duration::from_millis(250);
/// How long it waits for more when a sync is near. It is also time enough to reach the spool.
const BRIEF: Duration = Duration::from_millis(25);
/// The same when the sync is far off. A record takes some 250 bytes besides its rows, so slow rows
/// that share one are far cheaper to store. An edge that is stopping must outwait this.
const LONG: Duration = Duration::from_millis(500);

/// The least time between two batches of a busy input whose rows only go into aggregates, if its
/// sender keeps a copy meanwhile. Each batch costs a sync and two hops, or as much as a thousand rows.
const SPACING: Duration = Duration::from_millis(100);

/// Rows go on at once, unless they would only wait for the spool or a window. Clones share one spool.
#[derive(Clone, Debug)]
pub struct Pace {
    sync_interval: Duration,
    syncs: Arc<(Mutex<Syncs>, Condvar)>,
}

#[derive(Debug)]
struct Syncs {
    /// Of starts and ends, so it is odd during a sync.
    count: u64,
    last_end: Instant,
    /// Whether a query reads the rows ahead of the spool.
    is_prompt: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Pace::new(Duration::ZERO)
    }
}

impl Pace {
    /// For a spool that is synced at most once in `sync_interval`.
    pub fn new(sync_interval: Duration) -> Self {
        let syncs = Syncs {
            count: 0,
            last_end: Instant::now(),
            is_prompt: false,
        };
        Pace {
            sync_interval,
            syncs: Arc::new((Mutex::new(syncs), Condvar::new())),
        }
    }

    /// How long a batch that begins `now` waits for further messages. It is to be in the spool
    /// before the next sync, and before the batch ahead of it calls for one at `asked_for`: that
    /// call is a guess that the sender has stalled, which this batch withdraws.
    pub(super) fn linger(&self, now: Instant, asked_for: Option<Instant>) -> Duration {
        let since_sync = now.saturating_duration_since(self.syncs().last_end);
        let until_sync = self.sync_interval.saturating_sub(since_sync);
        let until_asked = asked_for.map_or(Duration::MAX, |at| at.saturating_duration_since(now));
        let spare = until_sync.min(until_asked).saturating_sub(BRIEF);
        let longest = if self.syncs().is_prompt { BRIEF } else { LONG };
        spare.clamp(self.sync_interval.min(BRIEF), longest)
    }

    /// The least time between two batches whose rows only go into aggregates.
    pub(super) fn spacing(&self, sender_keeps_copy: bool) -> Duration {
        match sender_keeps_copy && !self.syncs().is_prompt {
            true => SPACING,
            false => BRIEF,
        }
    }

    /// While it is prompt, a batch waits only briefly, even for a sync that is under way.
    pub fn set_prompt(&self, is_prompt: bool) {
        self.syncs().is_prompt = is_prompt;
    }

    /// Whether a batch that `began` then may still wait for a sync.
    pub(super) fn may_wait(&self, began: Instant) -> bool {
        !self.syncs().is_prompt || began.elapsed() < BRIEF
    }

    /// Lets batches grow for as long as `sync` runs.
    pub fn while_syncing<T>(&self, sync: impl FnOnce() -> T) -> T {
        self.syncs().count += 1;
        let outcome = sync();
        let mut syncs = self.syncs();
        (syncs.count, syncs.last_end) = (syncs.count + 1, Instant::now());
        drop(syncs);
        self.syncs.1.notify_all();
        outcome
    }

    /// The number of the sync that is under way.
    pub(super) fn current_sync(&self) -> Option<u64> {
        Some(self.syncs().count).filter(|count| count % 2 == 1)
    }

    /// Until that sync has ended, or for `patience`.
    pub(super) fn wait_out(&self, sync: u64, patience: Duration) {
        let ended = &self.syncs.1;
        drop(ended.wait_timeout_while(self.syncs(), patience, |syncs| syncs.count == sync));
    }

    fn syncs(&self) -> MutexGuard<'_, Syncs> {
        lock(&self.syncs.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// All in milliseconds, and the moments counted from the last sync.
    fn linger(interval: u64, now: u64, asked_for: Option<u64>) -> u128 {
        let pace = Pace::new(Duration::from_millis(interval));
        let at = |millis| pace.syncs().last_end + Duration::from_millis(millis);
        pace.linger(at(now), asked_for.map(at)).as_millis()
    }

    #[test]
    fn a_batch_lingers_only_while_its_rows_would_wait_for_a_sync() {
        assert_eq!(linger(0, 0, Some(900)), 0);
        assert_eq!(linger(5000, 100, None), 500);
        assert_eq!(linger(u64::MAX, 100, None), 500);
        assert_eq!(linger(5000, 4800, None), 175);
        assert_eq!(linger(5000, 60_000, None), 25);
    }

    #[test]
    fn a_batch_arrives_before_its_sender_is_taken_to_have_stalled() {
        assert_eq!(linger(5000, 100, Some(180)), 55);
        assert_eq!(linger(5000, 100, Some(50)), 25);
    }
}

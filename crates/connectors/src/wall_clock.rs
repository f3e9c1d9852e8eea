//! The date, as far as this node has reason to believe it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Instant, SystemTime};

use fogline_base::lock::lock;

/// 2025, in microseconds since 1970. A system clock that says less has not been set.
const EARLIEST: i64 = 1_735_689_600_000_000;

/// The last time heard plus the monotonic time since. A small computer boots in 1970, so the
/// default knows nothing until it is [set](WallClock::set). Clones share one setting.
#[derive(Clone, Debug, Default)]
pub struct WallClock(Arc<Mutex<Settings>>);

#[derive(Debug, Default)]
struct Settings {
    heard: Option<Reading>,
    stored: Option<Reading>,
    stands_alone: bool,
}

#[derive(Clone, Copy, Debug)]
struct Reading(i64, Instant);

impl Reading {
    fn now(self) -> i64 {
        self.0.saturating_add(self.1.elapsed().as_micros() as i64)
    }
}

impl WallClock {
    /// A clock set from this machine's own.
    pub fn local() -> Self {
        let clock = WallClock::default();
        clock.settings().heard = system_time().map(|time| Reading(time, Instant::now()));
        clock
    }

    pub fn set(&self, unix_micros: i64) {
        self.settings().heard = Some(Reading(unix_micros, Instant::now()));
    }

    /// Takes the last time that an earlier process knew.
    pub fn resume(&self, unix_micros: i64) {
        self.settings().stored = Some(Reading(unix_micros, Instant::now()));
    }

    /// Microseconds since 1970.
    pub fn now(&self) -> Option<i64> {
        self.settings().heard.map(Reading::now)
    }

    /// As [`now`](Self::now), but until the time is heard it is the system's, or if that is unset
    /// or behind, the stored time plus the monotonic time since. That is slow by any downtime.
    pub fn estimate(&self) -> Option<i64> {
        self.estimate_with(system_time())
    }

    /// Says that event time must start even if the cloud is never heard.
    pub fn set_stands_alone(&self, stands_alone: bool) {
        self.settings().stands_alone = stands_alone;
    }

    /// The [estimate](Self::estimate), for such a node.
    pub(crate) fn own_guess(&self) -> Option<i64> {
        let stands_alone = self.settings().stands_alone;
        self.estimate().filter(|_| stands_alone)
    }

    fn estimate_with(&self, system: Option<i64>) -> Option<i64> {
        let Settings { heard, stored, .. } = *self.settings();
        let guess = || system.max(stored.map(Reading::now));
        (heard.map(Reading::now)).or_else(|| guess().filter(|&time| time >= EARLIEST))
    }

    /// What `DEFAULT now()` gives: the estimate, unless it was heard from a clock that is not set.
    pub(crate) fn for_rows(&self) -> Option<i64> {
        self.estimate().filter(|&time| time >= EARLIEST)
    }

    fn settings(&self) -> MutexGuard<'_, Settings> {
        lock(&self.0)
    }
}

fn system_time() -> Option<i64> {
    Some(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_micros() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use fogline_operators::DAY;

    #[test]
    fn a_boot_in_1970_goes_on_from_the_stored_time_until_a_better_one_comes() {
        let clock = WallClock::default();
        let day = |system| Some((clock.estimate_with(Some(system))? - EARLIEST) / DAY);
        assert_eq!(day(5_000_000), None);
        clock.resume(EARLIEST + 9 * DAY);
        assert_eq!(day(5_000_000), Some(9));
        assert_eq!(day(EARLIEST + 2 * DAY), Some(9));
        assert_eq!(day(EARLIEST + 12 * DAY), Some(12));
        assert_eq!(clock.now(), None);
        clock.set(EARLIEST + 11 * DAY);
        assert_eq!(day(EARLIEST + 12 * DAY), Some(11));
    }
}

//! The date, as far as this node has reason to believe it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

/// The last time heard plus the monotonic time since. A small computer boots in 1970, so the
/// default knows nothing until it is [set](WallClock::set). Clones share one setting.
#[derive(Clone, Debug, Default)]
pub struct WallClock(Arc<Mutex<Option<(i64, Instant)>>>);

impl WallClock {
    /// A clock set from this machine's own.
    pub fn local() -> Self {
        let clock = WallClock::default();
        if let Ok(since_1970) = SystemTime::UNIX_EPOCH.elapsed() {
            clock.set(since_1970.as_micros() as i64);
        }
        clock
    }

    pub fn set(&self, unix_micros: i64) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((unix_micros, Instant::now()));
    }

    /// Microseconds since 1970.
    pub fn now(&self) -> Option<i64> {
        let (heard, at) = (*self.0.lock().unwrap_or_else(PoisonError::into_inner))?;
        Some(heard.saturating_add(at.elapsed().as_micros() as i64))
    }
}

//! When a message reached this node, which may be before the node knows the date.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::WallClock;

/// Tells this process's monotonic times from those that another has stored.
static PROCESS: LazyLock<(u32, Instant)> = LazyLock::new(|| (fastrand::u32(..), Instant::now()));

/// The default is this moment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Arrival {
    process: u32,
    uptime: Duration,
    /// For a later process, if the system's clock was set.
    unix_micros: Option<i64>,
}

impl Default for Arrival {
    fn default() -> Self {
        let (process, start) = *PROCESS;
        Arrival {
            process,
            uptime: start.elapsed(),
            unix_micros: None,
        }
    }
}

impl Arrival {
    /// Microseconds since 1970, given the present. The clock may have been set or put right since
    /// the arrival, so this process counts back from the present.
    pub(crate) fn time(self, now: i64) -> i64 {
        match self.process == PROCESS.0 {
            true => now - self.age().as_micros() as i64,
            false => self.unix_micros.unwrap_or(now),
        }
    }

    /// In this process.
    pub(crate) fn age(self) -> Duration {
        PROCESS.1.elapsed().saturating_sub(self.uptime)
    }

    /// To be called before it is stored.
    pub(crate) fn record_date(&mut self) {
        self.unix_micros = WallClock::default().estimate().map(|now| self.time(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_process_takes_the_stored_date_and_failing_that_the_present() {
        let mut arrival = Arrival::default();
        let of_another = |arrival: Arrival| Arrival {
            process: !arrival.process,
            ..arrival
        };
        assert_eq!(of_another(arrival).time(i64::MAX), i64::MAX);
        arrival.record_date();
        let now = WallClock::local().now().unwrap();
        assert!((now - of_another(arrival).time(i64::MAX)).abs() < 60_000_000);
        assert!((0..60_000_000).contains(&(i64::MAX - arrival.time(i64::MAX))));
    }
}

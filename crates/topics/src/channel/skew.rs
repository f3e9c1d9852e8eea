//! Relates a peer's monotonic clock to ours, so that no two machines need agree on the time.
//!
//! The quickest packet of late shows the clocks' difference plus the bare delay of the path, which
//! is taken as half the quickest round trip.

use std::time::Duration;

use crate::message::Moment;

/// Short enough that two crystals drift apart by well under a millisecond.
const MEMORY_MICROS: i64 = 5_000_000;

/// The least value in this period and the one before.
#[derive(Default)]
struct RecentLeast {
    since: Moment,
    periods: [Option<i64>; 2],
}

impl RecentLeast {
    fn see(&mut self, now: Moment, value: i64) {
        match (now - self.since) / MEMORY_MICROS {
            0 => {}
            1 => (self.since, self.periods) = (now, [None, self.periods[0]]),
            _ => (self.since, self.periods) = (now, [None, None]),
        }
        self.periods[0] = Some(self.periods[0].map_or(value, |least| least.min(value)));
    }

    fn get(&self) -> i64 {
        self.periods.into_iter().flatten().min().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Skew {
    lag: RecentLeast,
    round_trip: RecentLeast,
}

impl Skew {
    pub fn heard(&mut self, now: Moment, sent: Moment) {
        self.lag.see(now, now.saturating_sub(sent));
    }

    pub(crate) fn echoed(&mut self, now: Moment, ours: Moment) {
        self.round_trip.see(now, now.saturating_sub(ours).max(0));
    }

    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.round_trip.get() as u64 / 2)
    }

    /// What our clock read when the peer's read `theirs`.
    pub fn ours(&self, theirs: Moment) -> Moment {
        theirs
            .saturating_add(self.lag.get())
            .saturating_sub(self.round_trip.get() / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queueing_and_a_clock_an_hour_ahead_do_not_shift_a_moment() {
        let (ahead, delay) = (3_600_000_000, 20_000);
        let mut skew = Skew::default();
        for (sent, queued) in [(0, 90_000), (1_000_000, 0), (6_000_000, 400_000)] {
            skew.heard(sent + delay + queued, sent + ahead);
            skew.echoed(sent + 2 * delay + queued, sent);
        }
        assert_eq!(skew.ours(ahead + 123), 123);
        assert_eq!(skew.delay(), Duration::from_millis(20));
    }
}

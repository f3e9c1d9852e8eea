//! Gives a live input's messages their times of arrival.

use crate::WallClock;
use crate::arrival::Arrival;

/// A step back of up to this many microseconds is noise in reading or setting the clock.
const JITTER: i64 = 1_000_000;

pub struct Stamper {
    clock: WallClock,
    last: i64,
    has_warned: bool,
}

impl Stamper {
    pub fn new(clock: WallClock) -> Self {
        Stamper {
            clock,
            last: 0,
            has_warned: false,
        }
    }

    /// Whether the date is known. Until it is, `input` must not be read.
    pub fn is_ready(&mut self, input: impl FnOnce() -> String) -> bool {
        let is_ready = self.clock.for_rows().is_some();
        if !is_ready && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "{} is held back until the clock is set, for its DEFAULT now()",
                input()
            );
        }
        is_ready
    }

    /// Each message is later than the one before it, whatever the noise, and so is never late.
    pub fn stamp(&mut self, arrival: Arrival) -> i64 {
        let time = self
            .clock
            .for_rows()
            .map_or(self.last, |now| arrival.time(now));
        let is_noise = (self.last.saturating_sub(JITTER)..=self.last).contains(&time);
        self.last = if is_noise { self.last + 1 } else { time };
        self.last
    }

    pub fn last(&self) -> i64 {
        self.last
    }
}

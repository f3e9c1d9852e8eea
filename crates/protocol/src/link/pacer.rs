//! A token bucket that holds a link to its share of the budget.

use std::time::Duration;

use crate::packets::CONNECTION_BYTES;

/// The bucket holds this many seconds of sending, and a frame is no longer unless it would be tiny.
const BURST_SECONDS: f64 = 0.02;

/// Below this, headers would take too much of the share.
const SMALLEST_FRAME: usize = 512;

#[derive(Default)]
pub struct Pacer {
    /// In bytes a second.
    rate: Option<f64>,
    /// Negative while the last frame is being paid for.
    tokens: f64,
    refilled: Duration,
    /// Whether it has been told its rate, or that there is none.
    is_set: bool,
}

impl Pacer {
    pub fn set(&mut self, rate: Option<f64>) {
        self.rate = rate.map(|rate| rate.max(1.0));
        // The handshake went before any pace was known. It holds rows back for a second at most.
        if !std::mem::replace(&mut self.is_set, true) {
            self.tokens = -self.rate.unwrap_or(0.0).min(CONNECTION_BYTES as f64);
        }
    }

    pub fn rate(&self) -> Option<f64> {
        self.rate
    }

    pub fn refill(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(self.refilled).as_secs_f64();
        self.refilled = now;
        let refilled = |rate: f64| (self.tokens + elapsed * rate).min(rate * BURST_SECONDS);
        self.tokens = self.rate.map_or(0.0, refilled);
    }

    pub fn is_open(&self) -> bool {
        self.tokens >= 0.0
    }

    /// When it opens again, if it is closed.
    pub fn opens_at(&self) -> Option<Duration> {
        let seconds = -self.tokens / self.rate?;
        (seconds > 0.0).then(|| self.refilled + Duration::from_secs_f64(seconds))
    }

    pub fn largest_frame(&self) -> usize {
        let paced = |rate: f64| ((rate * BURST_SECONDS) as usize).max(SMALLEST_FRAME);
        self.rate.map_or(usize::MAX, paced)
    }

    /// Answers and heartbeats leave even while it is closed. They add at most a second's debt, or
    /// under a tiny share they would keep it closed for ever.
    pub fn spend(&mut self, bytes: u64) {
        let Some(rate) = self.rate else { return };
        let least = match self.is_open() {
            true => f64::MIN,
            false => self.tokens.min(-rate),
        };
        self.tokens = (self.tokens - bytes as f64).max(least);
    }
}

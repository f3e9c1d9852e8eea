//! A token bucket that holds a link to its share of a hard cap.

use std::time::Duration;

/// The bucket holds this many seconds of sending, and a piece is no longer. Together they let any
/// one second run over by 4% at most.
const BURST_SECONDS: f64 = 0.02;

/// Below this, framing would take most of the share.
const SMALLEST_PIECE: usize = 64;

#[derive(Default)]
pub struct Pacer {
    pace: Option<Pace>,
    /// Negative while the last piece is being paid for.
    tokens: f64,
    refilled: Duration,
}

struct Pace {
    rate: f64,
    framing: fn(usize) -> u64,
}

impl Pacer {
    pub fn set(&mut self, rate: Option<f64>, framing: fn(usize) -> u64) {
        self.pace = rate.map(|rate| Pace {
            rate: rate.max(1.0),
            framing,
        });
    }

    pub fn is_set(&self) -> bool {
        self.pace.is_some()
    }

    pub fn refill(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(self.refilled).as_secs_f64();
        self.refilled = now;
        self.tokens = self.pace.as_ref().map_or(0.0, |pace| {
            // Heartbeats are never held back, so their debt is limited to a second's worth.
            (self.tokens + elapsed * pace.rate)
                .clamp(-pace.rate.max(256.0), pace.rate * BURST_SECONDS)
        });
    }

    pub fn is_open(&self) -> bool {
        self.tokens >= 0.0
    }

    pub fn largest_piece(&self) -> usize {
        let paced = |pace: &Pace| ((pace.rate * BURST_SECONDS) as usize).max(SMALLEST_PIECE);
        self.pace.as_ref().map_or(usize::MAX, paced)
    }

    pub fn spend(&mut self, frame_bytes: usize) {
        if let Some(pace) = &self.pace {
            self.charge(frame_bytes as u64 + (pace.framing)(frame_bytes));
        }
    }

    pub fn charge(&mut self, wire_bytes: u64) {
        self.tokens -= wire_bytes as f64;
    }
}

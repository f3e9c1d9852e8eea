//! When a fog tells the scheduler what it has measured.
//!
//! A report that costs a packet of its own must stand for far more input than that. Otherwise it
//! waits for a frame that leaves anyway.

use std::time::Duration;

use crate::frame::Stream;
use crate::link::Link;
use crate::status::FogCounters;
use fogline_scheduler::{Capacity, HalfSample};

/// So much input, or so much of it missing, is worth a report. So is this much CPU time.
const NOTABLE_BYTES: f64 = 16_000.0;
const NOTABLE_CPU_MICROS: u64 = 50_000;

/// Reports take at most one part in so many of what a link sends, or of its pace.
const RATION: u64 = 10;

/// What a report costs in a packet of its own, besides its bytes.
const PACKET_BYTES: u64 = 100;

/// After a welcome, the wait for the next report doubles with each until it is this many periods.
const LONGEST_PERIODS: u32 = 32;

pub struct Reports {
    pub period: Duration,
    pub next_sample: Duration,
    /// Since the last report.
    pub half: HalfSample,
    pub capacity: Option<Capacity>,
    /// Whether a sample has been taken since the last look.
    has_sampled: bool,
    /// The next frame is to take one along.
    pub is_wanted: bool,
    pub last: Sent,
    /// In periods.
    patience: u32,
    /// About what the scheduler takes the input to be, in bytes a second.
    believed_rate: f64,
}

/// How things stood at a report.
#[derive(Default)]
pub struct Sent {
    pub at: Duration,
    pub counters: FogCounters,
    row_bytes: u64,
    had_backlog: bool,
    size: u64,
}

impl Reports {
    pub fn new(now: Duration, counters: FogCounters) -> Self {
        Reports {
            period: Duration::from_secs(1),
            next_sample: now,
            half: HalfSample::default(),
            capacity: None,
            has_sampled: false,
            is_wanted: true,
            last: Sent {
                at: now,
                counters,
                ..Sent::default()
            },
            patience: 1,
            believed_rate: 0.0,
        }
    }

    pub fn add_sample(&mut self, now: Duration, half: &HalfSample, capacity: Capacity) {
        self.half.merge(half);
        (self.capacity, self.has_sampled) = (Some(capacity), true);
        self.next_sample =
            (self.next_sample.saturating_add(self.period)).max(now + self.period / 2);
    }

    /// Whether one is worth a frame of its own. That is decided once a period.
    pub fn is_due(
        &mut self,
        now: Duration,
        link: &Link,
        counters: &FogCounters,
        has_backlog: bool,
    ) -> bool {
        let elapsed = now.saturating_sub(self.last.at);
        if !std::mem::take(&mut self.has_sampled) || elapsed < self.period / 2 {
            return false;
        }
        let input = (counters.input_bytes - self.last.counters.input_bytes) as f64;
        let cpu: u64 = self.half.ops.iter().map(|op| op.cpu_micros).sum();
        let is_news = input.max(self.believed_rate * elapsed.as_secs_f64()) >= NOTABLE_BYTES
            || cpu >= NOTABLE_CPU_MICROS
            || input > 0.0 && self.patience < LONGEST_PERIODS && self.has_waited(now);
        let cost = (RATION * (self.last.size + PACKET_BYTES)) as f64;
        let can_pay = (link.pace()).is_none_or(|pace| pace * elapsed.as_secs_f64() >= cost);
        is_news && can_pay || has_backlog != self.last.had_backlog
    }

    /// Whether one is worth its bytes in a frame that leaves anyway.
    pub fn may_ride(&self, now: Duration, link: &Link) -> bool {
        let sent = link.sent_bytes(Stream::Rows) - self.last.row_bytes;
        let has_paid = sent >= RATION * self.last.size;
        self.is_wanted
            || now.saturating_sub(self.last.at) >= self.period && has_paid
            || self.has_waited(now)
    }

    fn has_waited(&self, now: Duration) -> bool {
        now.saturating_sub(self.last.at) >= self.period.saturating_mul(self.patience)
    }

    /// One has just been queued.
    pub fn note_sent(
        &mut self,
        now: Duration,
        link: &Link,
        counters: FogCounters,
        had_backlog: bool,
    ) {
        let seconds = now.saturating_sub(self.last.at).as_secs_f64().max(1e-3);
        let input = counters.input_bytes - self.last.counters.input_bytes;
        let kept = 0.5_f64.powf(seconds / self.period.as_secs_f64().max(1e-3));
        self.believed_rate = kept * self.believed_rate + (1.0 - kept) * input as f64 / seconds;
        if input > 0 {
            self.patience = (2 * self.patience).min(LONGEST_PERIODS);
        }
        self.is_wanted = false;
        self.last = Sent {
            at: now,
            counters,
            row_bytes: link.sent_bytes(Stream::Rows),
            had_backlog,
            size: link.queued_bytes(Stream::Control),
        };
    }
}

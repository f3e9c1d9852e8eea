//! The receiving side of byte credit.

use std::time::Duration;

use super::PIECE_BYTES;
use crate::frame::{Body, Reason};

/// The credit that a link starts with.
pub(crate) const SMALLEST: u64 = 32_000;
const LARGEST: u64 = 512_000;

/// The window is what arrived in this long. On a slow link that keeps the backlog in the sender's
/// queue, where a report can overtake it, rather than in the kernel's buffers.
const SPAN: Duration = Duration::from_millis(500);

/// How soon arrivals are confirmed, so that the sender knows its true backlog.
const CONFIRM_WITHIN: Duration = Duration::from_millis(50);

pub struct Window {
    received: u64,
    limit: u64,
    size: u64,
    span_start: (Duration, u64),
    confirmed: (Duration, u64),
}

impl Window {
    pub fn new(now: Duration) -> Self {
        Window {
            received: 0,
            limit: SMALLEST,
            size: SMALLEST,
            span_start: (now, 0),
            confirmed: (now, 0),
        }
    }

    /// Any positive credit permits one piece.
    pub fn take(&mut self, bytes: usize) -> Result<(), Reason> {
        if self.received >= self.limit || bytes > PIECE_BYTES {
            return Err(Reason::violation("more bytes arrived than were granted"));
        }
        self.received += bytes as u64;
        Ok(())
    }

    /// The credit frame to send, if one is worth sending or a `heartbeat` is due.
    pub fn credit(&mut self, now: Duration, accepting: bool, heartbeat: bool) -> Option<Body> {
        self.resize(now);
        let limit = if accepting {
            self.limit.max(self.received + self.size)
        } else {
            self.limit
        };
        let unconfirmed = self.received > self.confirmed.1
            && now.saturating_sub(self.confirmed.0) >= CONFIRM_WITHIN;
        (heartbeat || unconfirmed || limit - self.limit >= self.size / 4).then(|| {
            self.limit = limit;
            self.confirmed = (now, self.received);
            Body::Credit {
                received: self.received,
                limit,
            }
        })
    }

    fn resize(&mut self, now: Duration) {
        let recent = (self.received - self.span_start.1).clamp(SMALLEST, LARGEST);
        self.size = self.size.max(recent);
        if now.saturating_sub(self.span_start.0) >= SPAN {
            self.size = recent;
            self.span_start = (now, self.received);
        }
    }
}

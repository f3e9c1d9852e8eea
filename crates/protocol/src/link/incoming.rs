//! The receiving side of one stream: it grants credit, and puts messages together.

use std::time::Duration;

use bytes::Bytes;

use super::{FRAME_BYTES, MAX_MESSAGE_BYTES};
use crate::frame::Reason;

/// The credit that a stream starts with, and always has while its receiver accepts.
pub(super) const SMALLEST_WINDOW: u64 = 2 * FRAME_BYTES as u64;
const LARGEST_WINDOW: u64 = 512_000;

pub struct Incoming {
    assembling: Vec<u8>,
    pub received: u64,
    limit: u64,
    window: u64,
    /// When the span began that will size the next window, and what had come by then.
    span_start: (Duration, u64),
}

impl Incoming {
    pub fn new(now: Duration) -> Self {
        Incoming {
            assembling: Vec::new(),
            received: 0,
            limit: SMALLEST_WINDOW,
            window: SMALLEST_WINDOW,
            span_start: (now, 0),
        }
    }

    /// Gives the message that this piece completes.
    pub fn take(&mut self, piece: Bytes, is_last: bool) -> Result<Option<Bytes>, Reason> {
        self.received += piece.len() as u64;
        if self.received > self.limit || piece.is_empty() {
            return Err(Reason::violation("more arrived than was granted"));
        }
        if is_last && self.assembling.is_empty() {
            return Ok(Some(piece));
        }
        if self.assembling.len() + piece.len() > MAX_MESSAGE_BYTES {
            return Err(Reason::Violation(format!(
                "a message is over {MAX_MESSAGE_BYTES} bytes"
            )));
        }
        self.assembling.extend_from_slice(&piece);
        Ok(is_last.then(|| std::mem::take(&mut self.assembling).into()))
    }

    /// The window is what arrives in a `span`. On a slow link that keeps the backlog in the sender's
    /// queues, where other streams can overtake it, rather than in the network's.
    pub fn resize(&mut self, now: Duration, span: Duration, most: u64) {
        let recent = (self.received - self.span_start.1).clamp(SMALLEST_WINDOW, LARGEST_WINDOW);
        self.window = self.window.max(recent);
        if now.saturating_sub(self.span_start.0) >= span {
            self.window = recent.max(self.window / 2);
            self.span_start = (now, self.received);
        }
        self.window = self.window.min(most.max(SMALLEST_WINDOW));
    }

    fn owed(&self) -> u64 {
        (self.received + self.window).saturating_sub(self.limit)
    }

    /// Whether the credit that is owed is worth a frame of its own.
    pub fn is_grant_due(&self) -> bool {
        self.owed() >= (self.window / 4).max(FRAME_BYTES as u64)
    }

    /// The new limit, if it is worth a place in a frame that leaves anyway.
    pub fn grant(&mut self) -> Option<u64> {
        (self.owed() >= FRAME_BYTES as u64 / 4).then(|| {
            self.limit = self.received + self.window;
            self.limit
        })
    }
}

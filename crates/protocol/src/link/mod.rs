//! One hop's ordered, flow-controlled stream of messages.
//!
//! ZeroMQ loses messages when a connection breaks and counts its queues in messages, so numbering,
//! liveness and byte credit are done here. A link never repairs itself: any fault ends it, and the
//! edges replay over a new one.

mod dialing;
mod listening;
#[cfg(test)]
mod tests;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

pub use dialing::{DialEffect, Dialing};
pub use listening::{Arrival, Listening, PeerId, is_valid_name};

use self::window::Window;
use super::frame::{Body, Frame, Reason};
use fogline_base::encoding;
use fogline_base::pacer::Pacer;

/// Messages travel in pieces, so a large one neither hides a live peer nor bursts past a pace.
const PIECE_BYTES: usize = 4096;

/// The largest message that a link reassembles.
pub const MAX_MESSAGE_BYTES: usize = 32_000_000;

/// Heartbeats in one link timeout.
const HEARTBEATS: u32 = 5;

pub struct Link {
    id: u32,
    timeout: Duration,
    frames_sent: u64,
    frames_received: u64,
    last_sent: Duration,
    last_heard: Duration,

    /// The rest of the message that is being sent.
    sending: Bytes,
    urgent: VecDeque<Bytes>,
    queue: VecDeque<Bytes>,
    queued_bytes: u64,
    bytes_sent: u64,
    bytes_delivered: u64,
    send_limit: u64,
    pacer: Pacer,

    assembling: Vec<u8>,
    window: Window,
}

impl Link {
    fn new(id: u32, now: Duration, timeout: Duration) -> Self {
        Link {
            id,
            timeout,
            frames_sent: 0,
            frames_received: 0,
            last_sent: now,
            last_heard: now,
            sending: Bytes::new(),
            urgent: VecDeque::new(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            bytes_sent: 0,
            bytes_delivered: 0,
            send_limit: window::SMALLEST,
            pacer: Pacer::default(),
            assembling: Vec::new(),
            window: Window::new(now),
        }
    }

    /// Queues a message behind all earlier ones.
    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = Bytes::from(encoding::encode(message));
        self.queued_bytes += bytes.len() as u64;
        self.queue.push_back(bytes);
    }

    /// Sends a message ahead of the queue. Callers bound these, as they count towards no backlog.
    pub(crate) fn send_urgent(&mut self, message: &impl Serialize) {
        self.urgent.push_back(encoding::encode(message).into());
    }

    pub(crate) fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn queued_bytes(&self) -> u64 {
        self.queued_bytes + self.sending.len() as u64
    }

    /// Bytes that are queued, or sent and not yet known to have arrived.
    pub fn backlog_bytes(&self) -> u64 {
        self.queued_bytes() + (self.bytes_sent - self.bytes_delivered)
    }

    /// Whether a message queued now would start to leave at once.
    pub(crate) fn has_credit(&self) -> bool {
        self.bytes_sent + self.queued_bytes() < self.send_limit
    }

    /// Limits this direction to `rate` bytes a second on the wire.
    pub fn set_pace(&mut self, rate: Option<f64>, framing: fn(usize) -> u64) {
        self.pacer.set(rate, framing);
    }

    /// Counts bytes that went on another connection against the pace.
    pub fn charge(&mut self, wire_bytes: u64) {
        self.pacer.charge(wire_bytes);
    }

    pub fn is_paced(&self) -> bool {
        self.pacer.is_set()
    }

    fn is_silent(&self, now: Duration) -> bool {
        now.saturating_sub(self.last_heard) > self.timeout
    }

    /// Takes a frame of this link, and gives the message that it completes.
    fn receive(&mut self, now: Duration, frame: Frame) -> Result<Option<Bytes>, Reason> {
        if let Body::Close(reason) = frame.body {
            return Err(reason);
        }
        if frame.counter != self.frames_received {
            return Err(Reason::Hole);
        }
        self.frames_received += 1;
        self.last_heard = now;
        match frame.body {
            Body::Part(piece) => self.assemble(&piece).map(|()| None),
            Body::Last(piece) if self.assembling.is_empty() => {
                self.window.take(piece.len()).map(|()| Some(piece))
            }
            Body::Last(piece) => {
                self.assemble(&piece)?;
                Ok(Some(std::mem::take(&mut self.assembling).into()))
            }
            Body::Credit { received, limit } => {
                self.bytes_delivered = received.min(self.bytes_sent);
                self.send_limit = limit;
                Ok(None)
            }
            Body::Open(_) | Body::Close(_) => Err(Reason::violation("a link was opened twice")),
        }
    }

    fn assemble(&mut self, piece: &[u8]) -> Result<(), Reason> {
        self.window.take(piece.len())?;
        if self.assembling.len() + piece.len() > MAX_MESSAGE_BYTES {
            return Err(Reason::Violation(format!(
                "a message is over {MAX_MESSAGE_BYTES} bytes"
            )));
        }
        self.assembling.extend_from_slice(piece);
        Ok(())
    }

    /// Emits every frame that may leave now. While not `accepting`, the peer gets no new credit.
    fn transmit(&mut self, now: Duration, accepting: bool, mut emit: impl FnMut(Bytes)) {
        self.pacer.refill(now);
        while self.bytes_sent < self.send_limit && self.pacer.is_open() {
            let Some(body) = self.next_piece() else { break };
            emit(self.frame(now, body));
        }
        let heartbeat = self.frames_sent == 0
            || now.saturating_sub(self.last_sent) >= self.timeout / HEARTBEATS;
        if let Some(credit) = self.window.credit(now, accepting, heartbeat) {
            emit(self.frame(now, credit));
        }
    }

    fn next_piece(&mut self) -> Option<Body> {
        if self.sending.is_empty() {
            self.sending = self.urgent.pop_front().or_else(|| {
                self.queue
                    .pop_front()
                    .inspect(|next| self.queued_bytes -= next.len() as u64)
            })?;
        }
        let size = self
            .pacer
            .largest_piece()
            .min(PIECE_BYTES)
            .min(self.sending.len());
        let piece = self.sending.split_to(size);
        self.bytes_sent += size as u64;
        Some(if self.sending.is_empty() {
            Body::Last(piece)
        } else {
            Body::Part(piece)
        })
    }

    fn frame(&mut self, now: Duration, body: Body) -> Bytes {
        let bytes = Frame {
            link: self.id,
            counter: self.frames_sent,
            body,
        }
        .encode();
        self.frames_sent += 1;
        self.last_sent = now;
        self.pacer.spend(bytes.len());
        bytes
    }
}

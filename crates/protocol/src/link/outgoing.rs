//! The sending side of one stream: its queue and its credit.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::incoming::SMALLEST_WINDOW;

pub struct Outgoing {
    /// The rest of the message that has begun to leave.
    sending: Bytes,
    queue: VecDeque<Bytes>,
    /// Of both.
    pub queued_bytes: u64,
    pub sent_bytes: u64,
    pub limit: u64,
    /// Until then the queue waits for a frame that leaves anyway.
    due: Duration,
    wants_answer: bool,
}

impl Default for Outgoing {
    fn default() -> Self {
        Outgoing {
            sending: Bytes::new(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            sent_bytes: 0,
            limit: SMALLEST_WINDOW,
            due: Duration::MAX,
            wants_answer: false,
        }
    }
}

impl Outgoing {
    /// Without a time at which it is `due`, it leaves at once and wants an answer.
    pub fn push(&mut self, message: Bytes, due: Option<Duration>) {
        self.queued_bytes += message.len() as u64;
        self.queue.push_back(message);
        self.due = self.due.min(due.unwrap_or_default());
        self.wants_answer |= due.is_none();
    }

    /// Drops the messages that have not begun to leave.
    pub fn clear(&mut self) {
        self.queue.clear();
        self.queued_bytes = self.sending.len() as u64;
    }

    pub fn credit(&self) -> u64 {
        self.limit.saturating_sub(self.sent_bytes)
    }

    /// Whether it has a message that was to leave at once, and so must be answered.
    pub fn is_urgent(&self) -> bool {
        self.queued_bytes > 0 && self.wants_answer
    }

    pub fn is_due(&self, now: Duration) -> bool {
        self.queued_bytes > 0 && self.credit() > 0 && self.due <= now
    }

    /// At most `room` bytes of one message, and whether they are its last.
    pub fn next_piece(&mut self, room: usize) -> Option<(Bytes, bool)> {
        let room = self.credit().min(room as u64) as usize;
        if room == 0 {
            return None;
        }
        if self.sending.is_empty() {
            self.sending = self.queue.pop_front()?;
        }
        let piece = self.sending.split_to(room.min(self.sending.len()));
        self.sent_bytes += piece.len() as u64;
        self.queued_bytes -= piece.len() as u64;
        if self.queued_bytes == 0 {
            (self.due, self.wants_answer) = (Duration::MAX, false);
        } else if !self.sending.is_empty() {
            // What has begun to leave does not wait for another ride.
            self.due = Duration::ZERO;
        }
        Some((piece, self.sending.is_empty()))
    }
}

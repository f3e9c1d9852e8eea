//! When to answer, when to send a heartbeat, and when to give up on the peer.
//!
//! A link that waits for nothing costs nothing but a heartbeat each keepalive. One that waits gives
//! up a timeout after it last heard anything.

use std::collections::VecDeque;
use std::time::Duration;

use super::FRAME_BYTES;
use fogline_base::timer::TICK;

/// A peer that grants credit and confirms nothing must not make the list of frames grow for ever.
const MAX_UNCONFIRMED: usize = 1_024;

/// An answer waits this long for something to ride on. The rest of the timeout is for the way there and back.
pub fn answer_delay(timeout: Duration) -> Duration {
    timeout * 3 / 10
}

struct Unconfirmed {
    counter: u64,
    sent: Duration,
    /// Of the rows stream, through this frame.
    row_bytes: u64,
}

pub struct Liveness {
    timeout: Duration,
    keepalive: Duration,
    /// When the peer was last heard, or the keepalive was changed.
    quiet_since: Duration,
    last_sent: Duration,
    pub last_heard: Duration,
    /// The frames that want an answer.
    unconfirmed: VecDeque<Unconfirmed>,
    /// When the first of those left, or else when the peer was last heard.
    waiting_since: Duration,
    answer_due: Duration,
    unanswered_bytes: usize,
    /// The bytes of the rows stream that are known to have arrived.
    pub row_bytes: u64,
    /// The quickest so far.
    pub round_trip: Option<Duration>,
}

impl Liveness {
    pub fn new(now: Duration, timeout: Duration) -> Self {
        Liveness {
            timeout,
            keepalive: answer_delay(timeout),
            quiet_since: now,
            last_sent: now,
            last_heard: now,
            unconfirmed: VecDeque::new(),
            waiting_since: now,
            answer_due: Duration::MAX,
            unanswered_bytes: 0,
            row_bytes: 0,
            round_trip: None,
        }
    }

    pub fn keepalive(&self) -> Duration {
        self.keepalive
    }

    pub fn set_keepalive(&mut self, now: Duration, keepalive: Duration) {
        (self.keepalive, self.quiet_since) = (keepalive, now);
    }

    pub fn note_sent(&mut self, now: Duration) {
        (self.last_sent, self.answer_due, self.unanswered_bytes) = (now, Duration::MAX, 0);
    }

    /// More than a frame of rows is confirmed soon, so that their sender knows its true backlog.
    pub fn note_rows(&mut self, now: Duration, bytes: usize) {
        self.unanswered_bytes += bytes;
        if self.unanswered_bytes > FRAME_BYTES {
            self.answer_by(now + TICK);
        }
    }

    pub fn await_answer(&mut self, now: Duration, counter: u64, row_bytes: u64) {
        match self.unconfirmed.len() {
            0 => self.waiting_since = now,
            MAX_UNCONFIRMED => drop(self.unconfirmed.pop_front()),
            _ => {}
        }
        self.unconfirmed.push_back(Unconfirmed {
            counter,
            sent: now,
            row_bytes,
        });
    }

    /// The peer has had `received` frames, the last of them `delay` before it said so.
    pub fn note_heard(&mut self, now: Duration, received: u64, delay: Duration) {
        (self.last_heard, self.waiting_since, self.quiet_since) = (now, now, now);
        while let Some(frame) = (self.unconfirmed).pop_front_if(|frame| frame.counter < received) {
            self.row_bytes = frame.row_bytes;
            if frame.counter + 1 == received {
                let sample = now.saturating_sub(frame.sent).saturating_sub(delay);
                self.round_trip = Some(self.round_trip.map_or(sample, |least| least.min(sample)));
            }
        }
    }

    pub fn owe_answer(&mut self, now: Duration) {
        self.answer_by(now + answer_delay(self.timeout));
    }

    pub fn answer_by(&mut self, due: Duration) {
        self.answer_due = self.answer_due.min(due);
    }

    pub fn is_answer_due(&self, now: Duration) -> bool {
        now >= self.answer_due
    }

    /// A sender that `is_blocked` by its credit has rows at stake, and so asks often.
    pub fn is_heartbeat_due(&self, now: Duration, is_blocked: bool) -> bool {
        let interval = match is_blocked {
            true => self.keepalive.min(answer_delay(self.timeout)),
            false => self.keepalive,
        };
        let quiet = now.saturating_sub(self.last_sent.min(self.last_heard));
        self.unconfirmed.is_empty() && quiet >= interval
    }

    pub fn is_silent(&self, now: Duration) -> bool {
        let longest = (self.keepalive).saturating_add(self.timeout - answer_delay(self.timeout));
        now.saturating_sub(self.quiet_since) > longest.max(self.timeout)
            || !self.unconfirmed.is_empty() && now.saturating_sub(self.waiting_since) > self.timeout
    }
}

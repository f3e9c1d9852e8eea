//! When to answer, when to send a heartbeat, and when to give up on the peer.
//!
//! A link that waits for nothing costs nothing but a heartbeat each keepalive. One that waits gives
//! up a timeout after it last heard anything. A listener also waits for a peer that was busy.

use std::collections::VecDeque;
use std::time::Duration;

use super::FRAME_BYTES;
use fogline_base::timer::TICK;

/// A peer that grants credit and confirms nothing must not make the list of frames grow for ever.
const MAX_UNCONFIRMED: usize = 1_024;

/// A peer is busy once so many frames in a row have brought messages, each soon after the last.
const BUSY_FRAMES: u32 = 3;

/// An answer waits this long for something to ride on. The rest of the timeout is for the way there and back.
/// A long timeout does not lengthen it, since the peer may have the default.
pub fn answer_delay(timeout: Duration) -> Duration {
    (timeout / 10 * 3).min(Duration::from_millis(1_500))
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
    close_frames: u32,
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
            close_frames: 0,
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
            0 if self.has_paused(now) => {
                self.waiting_since = self
                    .waiting_since
                    .max(now.saturating_sub(answer_delay(self.timeout)))
            }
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

    pub fn note_pace(&mut self, now: Duration, has_messages: bool) {
        let is_close = now.saturating_sub(self.last_heard) < answer_delay(self.timeout) * 4 / 3;
        self.close_frames =
            u32::from(is_close && has_messages) * BUSY_FRAMES.min(self.close_frames + 1);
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

    /// Whether a peer that was busy has stopped, so that it is either idle now or dead.
    pub fn has_paused(&self, now: Duration) -> bool {
        self.close_frames == BUSY_FRAMES
            && now.saturating_sub(self.last_heard) >= answer_delay(self.timeout)
    }

    pub fn is_waiting(&self) -> bool {
        !self.unconfirmed.is_empty()
    }

    /// This node has not been running, so the silence may be its own.
    pub fn forgive(&mut self, now: Duration) {
        (self.waiting_since, self.quiet_since) = (now, now);
    }

    pub fn is_silent(&self, now: Duration) -> bool {
        let longest = (self.keepalive).saturating_add(self.timeout - answer_delay(self.timeout));
        now.saturating_sub(self.quiet_since) > longest.max(self.timeout)
            || !self.unconfirmed.is_empty() && now.saturating_sub(self.waiting_since) > self.timeout
    }
}

//! One hop's ordered, flow-controlled streams of messages.
//!
//! ZeroMQ loses messages when a connection breaks and counts its queues in messages, so numbering,
//! liveness and byte credit are done here. A link never repairs itself: any fault ends it, and the
//! edges replay over a new one.
//!
//! On a metered link a packet costs more than most messages. So a frame leaves only for something
//! that is due, and then takes along all that waits.

mod dialing;
mod incoming;
mod listening;
mod liveness;
mod outgoing;
mod pacer;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

pub use dialing::{DialEffect, Dialing};
pub(crate) use listening::CLOCK_STEP_MICROS;
pub use listening::{Arrival, Listening, PeerId, is_valid_name};
pub(crate) use liveness::answer_delay;

use self::incoming::Incoming;
use self::liveness::Liveness;
use self::outgoing::Outgoing;
use self::pacer::Pacer;
use super::frame::{Body, Chunk, Data, Frame, Reason, Stream};
use super::packets::{Framing, Packets};
use fogline_base::encoding;
use fogline_topics::message::TopicFrame;

/// Messages travel in pieces, so a large one neither hides a live peer nor holds up another stream.
/// With what goes around them, they fill three packets.
pub(crate) const FRAME_BYTES: usize = 3_950;

/// The tag, stream and length of a piece.
const CHUNK_BYTES: usize = 5;

/// The largest message that a link reassembles.
pub const MAX_MESSAGE_BYTES: usize = 32_000_000;

/// A stream may have this much queued in the network, beyond what a round trip needs.
const QUEUEING: Duration = Duration::from_millis(100);

/// Stands in for the round trip until one has been timed.
const FIRST_ROUND_TRIP: Duration = Duration::from_millis(200);

/// The time rides along this often, since clocks drift by up to a millisecond meanwhile.
const CLOCK_INTERVAL: Duration = Duration::from_secs(10);

/// For a message that leaves only in a frame that leaves anyway.
pub const WHENEVER: Duration = Duration::MAX;

pub struct Link {
    id: u32,
    is_dialler: bool,
    framing: Framing,
    frames_sent: u64,
    frames_received: u64,
    liveness: Liveness,
    outgoing: [Outgoing; Stream::ALL.len()],
    incoming: [Incoming; Stream::ALL.len()],
    /// Whether the peer gets new credit for rows.
    is_accepting: bool,
    /// The stream that went first in the last frame, control aside.
    turn: usize,
    pacer: Pacer,
    /// What a carrier would bill for both directions, and past which no message is sent.
    billed: u64,
    bill_limit: u64,
    /// Whether a frame that wants an answer is due, and whether it is to carry the keepalive.
    is_probing: bool,
    is_keepalive_new: bool,
    /// The cloud's clock less ours in microseconds, and when the peer is next to be told it.
    clock: Option<(i64, Duration)>,
    heard_time: Option<i64>,
    messages: VecDeque<(Stream, Bytes)>,
}

impl Link {
    fn new(id: u32, now: Duration, timeout: Duration, framing: Framing, is_dialler: bool) -> Self {
        Link {
            id,
            is_dialler,
            framing,
            frames_sent: 0,
            frames_received: 0,
            liveness: Liveness::new(now, timeout),
            outgoing: Default::default(),
            incoming: Stream::ALL.map(|_| Incoming::new(now)),
            is_accepting: true,
            turn: 0,
            pacer: Pacer::default(),
            billed: 0,
            bill_limit: u64::MAX,
            is_probing: false,
            is_keepalive_new: false,
            clock: None,
            heard_time: None,
            messages: VecDeque::new(),
        }
    }

    /// Sends a message as soon as its stream's earlier ones have left. The peer must answer.
    pub fn send(&mut self, stream: Stream, message: &impl Serialize) {
        self.outgoing[stream as usize].push(encoding::encode(message).into(), None);
    }

    /// Sends a message in a frame that leaves anyway, or else at `due`. It wants no answer.
    pub fn send_by(&mut self, stream: Stream, message: &impl Serialize, due: Duration) {
        self.outgoing[stream as usize].push(encoding::encode(message).into(), Some(due));
    }

    /// As [`send`](Self::send), for what a broker or the topic controller has encoded.
    pub(crate) fn forward(&mut self, frame: TopicFrame) {
        let (stream, message) = match frame {
            TopicFrame::Control(message) => (Stream::Topics, message),
            TopicFrame::Relayed(message) => (Stream::Relay, message),
        };
        self.outgoing[stream as usize].push(message, None);
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    pub(crate) fn received_bytes(&self, stream: Stream) -> u64 {
        self.incoming[stream as usize].received
    }

    /// Drops a stream's messages that have not begun to leave.
    pub(crate) fn clear(&mut self, stream: Stream) {
        self.outgoing[stream as usize].clear();
    }

    pub fn queued_bytes(&self, stream: Stream) -> u64 {
        self.outgoing[stream as usize].queued_bytes
    }

    pub(crate) fn sent_bytes(&self, stream: Stream) -> u64 {
        self.outgoing[stream as usize].sent_bytes
    }

    /// Rows that are queued, or on their way beyond the frame that the peer may be slow to confirm.
    pub fn backlog_bytes(&self) -> u64 {
        let on_their_way = self.sent_bytes(Stream::Rows) - self.liveness.row_bytes;
        self.queued_bytes(Stream::Rows) + on_their_way.saturating_sub(FRAME_BYTES as u64)
    }

    /// Whether a message queued now would have credit to leave on.
    pub(crate) fn has_credit(&self, stream: Stream) -> bool {
        self.queued_bytes(stream) < self.outgoing[stream as usize].credit()
    }

    /// Whether it would also be the next of its stream, and the pace would let it go.
    pub(crate) fn is_clear(&self, stream: Stream) -> bool {
        let queue = &self.outgoing[stream as usize];
        !queue.is_urgent() && self.has_credit(stream) && self.is_open()
    }

    fn is_open(&self) -> bool {
        self.pacer.is_open() && self.billed < self.bill_limit
    }

    /// Limits this direction to `rate` bytes a second, headers included.
    pub(crate) fn set_pace(&mut self, rate: Option<f64>) {
        self.pacer.set(rate);
    }

    pub(crate) fn pace(&self) -> Option<f64> {
        self.pacer.rate()
    }

    /// When the pace lets the next frame go, if it holds any back.
    pub(crate) fn paced_until(&self) -> Option<Duration> {
        self.pacer.opens_at()
    }

    /// From now on the dialler may be silent for this long.
    pub(crate) fn set_keepalive(&mut self, now: Duration, keepalive: Duration) {
        if self.frames_received > 0 && self.liveness.keepalive() != keepalive {
            self.liveness.set_keepalive(now, keepalive);
            (self.is_probing, self.is_keepalive_new) = (true, true);
        }
    }

    /// The cloud's clock, if it has been heard since the last call.
    pub(crate) fn take_time(&mut self) -> Option<i64> {
        self.heard_time.take()
    }

    pub(crate) fn round_trip(&self) -> Option<Duration> {
        self.liveness.round_trip
    }

    /// The next whole message that has come.
    pub fn next_message(&mut self) -> Option<(Stream, Bytes)> {
        self.messages.pop_front()
    }

    /// Takes a frame of this link.
    fn receive(&mut self, now: Duration, frame: Frame) -> Result<(), Reason> {
        let data = match frame.body {
            Body::Close(reason) => return Err(reason),
            _ if frame.counter != self.frames_received => return Err(Reason::Hole),
            Body::Open(_) => return Err(Reason::violation("a link was opened twice")),
            Body::Data(data) => data,
        };
        self.frames_received += 1;
        let delay = Duration::from_micros(data.delay.into());
        let has_piece = |chunk: &Chunk| matches!(chunk, Chunk::Part(..) | Chunk::Last(..));
        (self.liveness).note_pace(now, data.chunks.iter().any(has_piece));
        self.liveness.note_heard(now, data.received, delay);
        if data.wants_answer {
            self.liveness.owe_answer(now);
        }
        for chunk in data.chunks {
            let (stream, piece, is_last) = match chunk {
                Chunk::Part(stream, piece) => (stream, piece, false),
                Chunk::Last(stream, piece) => (stream, piece, true),
                Chunk::Credit(stream, limit) => {
                    self.outgoing[stream as usize].limit = limit;
                    continue;
                }
                Chunk::Time(time) => {
                    self.heard_time = Some(time);
                    continue;
                }
                Chunk::Keepalive(keepalive) => {
                    self.liveness.set_keepalive(now, keepalive);
                    continue;
                }
            };
            if stream == Stream::Rows {
                self.liveness.note_rows(now, piece.len());
            }
            let message = self.incoming[stream as usize].take(piece, is_last)?;
            self.messages.extend(message.map(|bytes| (stream, bytes)));
        }
        Ok(())
    }

    /// Brings the pace and the windows up to `now`. It comes before the questions below.
    pub(crate) fn advance(&mut self, now: Duration) {
        self.pacer.refill(now);
        let span = 2 * self.round_trip().unwrap_or(FIRST_ROUND_TRIP) + QUEUEING;
        // What the peer sends is billed too.
        let most = self.bill_limit.saturating_sub(self.billed) / 2;
        (self.incoming.iter_mut()).for_each(|stream| stream.resize(now, span, most));
    }

    /// The streams on which the peer may get credit.
    fn accepted(&self) -> impl Iterator<Item = Stream> + use<> {
        let is_accepting = self.is_accepting;
        (Stream::ALL.into_iter()).filter(move |&stream| is_accepting || stream != Stream::Rows)
    }

    fn is_heartbeat_due(&self, now: Duration) -> bool {
        let mut queues = self.outgoing.iter();
        let is_blocked = queues.any(|queue| queue.is_urgent() && queue.credit() == 0);
        self.is_probing
            || !self.is_dialler && self.liveness.has_paused(now) && !self.liveness.is_waiting()
            || (self.is_dialler || is_blocked) && self.liveness.is_heartbeat_due(now, is_blocked)
    }

    /// Whether a frame is about to leave.
    pub(crate) fn is_sending(&self, now: Duration) -> bool {
        self.is_open() && self.outgoing.iter().any(|queue| queue.is_due(now))
            || self.liveness.is_answer_due(now)
            || self.is_heartbeat_due(now)
            || (self.accepted()).any(|stream| self.incoming[stream as usize].is_grant_due())
    }

    /// Emits every frame that may leave now.
    fn transmit(&mut self, now: Duration, mut emit: impl FnMut(Bytes)) {
        self.advance(now);
        while self.is_sending(now) {
            let data = self.next_data(now);
            if data.wants_answer {
                let row_bytes = self.sent_bytes(Stream::Rows);
                self.liveness.await_answer(now, self.frames_sent, row_bytes);
            }
            emit(self.frame(now, Body::Data(data)));
        }
    }

    fn next_data(&mut self, now: Duration) -> Data {
        let delay = now.saturating_sub(self.liveness.last_heard).as_micros();
        let mut data = Data {
            received: self.frames_received,
            delay: u32::try_from(delay).unwrap_or(u32::MAX),
            wants_answer: self.is_heartbeat_due(now),
            chunks: Vec::new(),
        };
        self.is_probing = false;
        if std::mem::take(&mut self.is_keepalive_new) {
            data.chunks
                .push(Chunk::Keepalive(self.liveness.keepalive()));
        }
        if let Some((offset, due)) = self.clock.as_mut().filter(|(_, due)| now >= *due) {
            let time = offset.saturating_add(now.as_micros() as i64);
            data.chunks.push(Chunk::Time(time));
            *due = now + CLOCK_INTERVAL;
        }
        for stream in self.accepted() {
            let limit = self.incoming[stream as usize].grant();
            data.chunks
                .extend(limit.map(|limit| Chunk::Credit(stream, limit)));
        }
        if self.is_open() {
            self.add_pieces(&mut data);
        }
        data
    }

    fn add_pieces(&mut self, data: &mut Data) {
        let mut room = self.pacer.largest_frame().min(FRAME_BYTES);
        let others = Stream::ALL.len() - 1;
        let (mut order, mut is_first) = (Stream::ALL, true);
        order[1..].rotate_left(self.turn % others);
        for stream in order {
            let queue = &mut self.outgoing[stream as usize];
            let is_urgent = queue.is_urgent();
            while let Some((piece, is_last)) = queue.next_piece(room.saturating_sub(CHUNK_BYTES)) {
                room -= piece.len() + CHUNK_BYTES;
                data.wants_answer |= is_urgent;
                data.chunks.push(match is_last {
                    true => Chunk::Last(stream, piece),
                    false => Chunk::Part(stream, piece),
                });
                if stream != Stream::Control && std::mem::take(&mut is_first) {
                    self.turn = stream as usize;
                }
            }
        }
    }

    fn frame(&mut self, now: Duration, body: Body) -> Bytes {
        let bytes = Frame {
            link: self.id,
            counter: self.frames_sent,
            body,
        }
        .encode();
        self.frames_sent += 1;
        self.liveness.note_sent(now);
        let packets = Packets::of(bytes.len(), self.framing);
        self.pacer.spend(packets.bytes());
        self.billed += packets.billed();
        bytes
    }
}

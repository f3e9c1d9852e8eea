//! Carries messages of any size between two brokers, each once and in order.
//!
//! Its packets may be lost, and may change between a direct connection and the cloud's relay at
//! any time. Nothing is sent again on a timer, which would flood a slow uplink: a sender that
//! hears nothing polls, and goes back only when the answer to a later packet shows a hole.

mod packet;
mod skew;

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::packet::{Body, Packet};
use self::skew::Skew;
use super::message::{Moment, moment};
use fogline_base::encoding::{self, DecodeError};

const SEGMENT_BYTES: usize = 16_000;
const WINDOW_BYTES: u64 = 1_000_000;
/// Well under what a socket queues before it drops.
const WINDOW_SEGMENTS: usize = 512;
const POLL_MICROS: i64 = 500_000;
/// The wait doubles this often while nothing is acknowledged, since polls queue behind the data.
const MAX_POLL_DOUBLINGS: u32 = 3;
/// A handoff is the largest, and the bounds on its queue and its state keep it well under this.
const MAX_MESSAGE_BYTES: usize = 256_000_000;

struct Segment {
    offset: u64,
    bytes: Bytes,
    sent: Moment,
}

#[derive(Default)]
pub struct Channel {
    /// A broker that drops a peer and then hears of it again starts from nothing. The peer must too.
    incarnations: (u32, Option<u32>),
    unsent: BytesMut,
    unacknowledged: VecDeque<Segment>,
    /// How many of those are believed to be on their way.
    in_flight: usize,
    written: u64,
    acknowledged: u64,
    last_sent: Moment,
    unanswered_polls: u32,
    incoming: BytesMut,
    received: u64,
    /// The stamp of the latest packet that is still to be answered.
    owed: Option<Moment>,
    pub skew: Skew,
}

impl Channel {
    pub fn new(incarnation: u32) -> Self {
        Channel {
            incarnations: (incarnation, None),
            ..Channel::default()
        }
    }

    pub fn incarnation(&self) -> u32 {
        self.incarnations.0
    }

    /// Whether the peer has started afresh, so that another channel must take this one's place.
    pub fn is_outdated_by(&self, packet: &Packet) -> bool {
        (self.incarnations.1).is_some_and(|known| known < packet.incarnations.0)
    }

    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = encoding::encode(message);
        let length = (bytes.len() as u32).to_le_bytes();
        self.unsent.extend_from_slice(&length);
        self.unsent.extend_from_slice(&bytes);
        self.written += (length.len() + bytes.len()) as u64;
    }

    /// A mark after everything sent so far, for [`Channel::has_reached`].
    pub fn mark(&self) -> u64 {
        self.written
    }

    pub(crate) fn has_reached(&self, mark: u64) -> bool {
        self.acknowledged >= mark
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// Bytes that the other side is not known to have.
    pub fn backlog(&self) -> usize {
        (self.written - self.acknowledged) as usize
    }

    pub fn receive(&mut self, now: Duration, packet: Packet) {
        let (theirs, ours) = packet.incarnations;
        if *self.incarnations.1.get_or_insert(theirs) != theirs {
            return;
        }
        self.skew.heard(moment(now), packet.sent);
        match packet.body {
            _ if ours.is_some_and(|ours| ours != self.incarnation()) => {
                self.owed = Some(packet.sent)
            }
            Body::Segment { offset, bytes } => {
                if offset == self.received && self.incoming.len() <= MAX_MESSAGE_BYTES {
                    self.received += bytes.len() as u64;
                    self.incoming.extend_from_slice(&bytes);
                }
                self.owed = Some(packet.sent);
            }
            Body::Poll => self.owed = Some(packet.sent),
            Body::Ack { received, echo } => {
                self.unanswered_polls = 0;
                self.skew.echoed(moment(now), echo);
                self.acknowledge(received, echo);
            }
        }
    }

    fn acknowledge(&mut self, received: u64, echo: Moment) {
        if received < self.acknowledged {
            return;
        }
        while let Some(segment) = self
            .unacknowledged
            .pop_front_if(|segment| segment.offset < received)
        {
            self.acknowledged = segment.offset + segment.bytes.len() as u64;
            self.in_flight = self.in_flight.saturating_sub(1);
        }
        if self
            .unacknowledged
            .front()
            .is_some_and(|oldest| oldest.sent < echo)
        {
            self.in_flight = 0;
        }
    }

    /// The next whole message that has come.
    pub fn next_message<M: DeserializeOwned>(&mut self) -> Option<Result<M, DecodeError>> {
        let (length, rest) = self.incoming.split_first_chunk()?;
        let bytes = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let (message, used) = (encoding::decode(bytes), length.len() + bytes.len());
        self.incoming.advance(used);
        if used > WINDOW_BYTES as usize {
            // Or one handoff would leave its buffer behind for good.
            self.incoming = self.incoming[..].into();
        }
        Some(message)
    }

    fn next_body(&mut self, now: Duration) -> Option<Body> {
        let now = moment(now);
        if let Some(echo) = self.owed.take() {
            return Some(Body::Ack {
                received: self.received,
                echo,
            });
        }
        let offset = self.written - self.unsent.len() as u64;
        let has_room =
            offset - self.acknowledged < WINDOW_BYTES && self.in_flight < WINDOW_SEGMENTS;
        if self.in_flight == self.unacknowledged.len() && has_room && !self.unsent.is_empty() {
            let bytes = self
                .unsent
                .split_to(self.unsent.len().min(SEGMENT_BYTES))
                .freeze();
            if self.unsent.is_empty() && self.unsent.capacity() > SEGMENT_BYTES {
                self.unsent = BytesMut::new();
            }
            self.unacknowledged.push_back(Segment {
                offset,
                bytes,
                sent: now,
            });
        }
        let body = match self.unacknowledged.get_mut(self.in_flight) {
            Some(segment) => {
                self.in_flight += 1;
                segment.sent = now;
                Body::Segment {
                    offset: segment.offset,
                    bytes: segment.bytes.clone(),
                }
            }
            None if self.in_flight > 0
                && now - self.last_sent >= POLL_MICROS << self.unanswered_polls =>
            {
                self.unanswered_polls = (self.unanswered_polls + 1).min(MAX_POLL_DOUBLINGS);
                Body::Poll
            }
            None => return None,
        };
        self.last_sent = now;
        Some(body)
    }

    /// The next thing to put on the wire.
    pub fn next_frame(&mut self, now: Duration, from: u64, to: u64) -> Option<Bytes> {
        let body = self.next_body(now)?;
        Some(self.frame(now, from, to, body))
    }

    pub fn frame(&self, now: Duration, from: u64, to: u64, body: Body) -> Bytes {
        let packet = Packet {
            from,
            to,
            incarnations: self.incarnations,
            sent: moment(now),
            body,
        };
        packet.encode()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_come_once_and_in_order_through_loss_and_reordering() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let sent: Vec<Bytes> = (0..40)
                .map(|n| vec![n; rng.usize(..70_000)].into())
                .collect();
            let mut ends = [Channel::default(), Channel::default()];
            sent.iter().for_each(|message| ends[0].send(message));
            let (mut wire, mut got, mut lost) = (Vec::new(), Vec::<Bytes>::new(), 0);
            for now in (0..20_000).map(|step| Duration::from_millis(20 * step)) {
                for (end, other) in [(0, 1), (1, 0)] {
                    wire.extend(std::iter::from_fn(|| ends[end].next_frame(now, 0, other)));
                }
                for _ in 0..wire.len().min(4) {
                    let index = if rng.u8(..20) == 0 {
                        rng.usize(..wire.len())
                    } else {
                        0
                    };
                    let packet = Packet::decode(&wire.remove(index)).unwrap();
                    if rng.u8(..10) == 0 {
                        lost += 1;
                    } else {
                        ends[packet.to as usize].receive(now, packet);
                    }
                }
                got.extend(
                    std::iter::from_fn(|| ends[1].next_message::<Bytes>()).map(Result::unwrap),
                );
            }
            assert!(lost > 0, "seed {seed}: nothing was lost");
            assert!(got == sent && ends[0].backlog() == 0, "seed {seed}");
        }
    }
}

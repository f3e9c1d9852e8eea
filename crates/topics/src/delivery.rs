//! Numbered blocks, as brokers hand them to subscribers.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Block, HashMap};

/// Names one numbering of a topic's messages. It survives a move, but not a broker's crash.
pub type StreamId = u64;

/// Streams that one party keeps numbers for. Beyond this it starts afresh.
pub(super) const MAX_STREAMS: usize = 65_536;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub topic: Bytes,
    pub stream: StreamId,
    /// The number of the block's first message. A stream counts from 0.
    pub first: u64,
    pub block: Block,
}

/// How a subscriber wants its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// One at a time, as topic and payload.
    Plain,
    /// In blocks, with their numbers.
    Numbered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Client {
    pub connection: u64,
    pub form: Form,
}

/// How a delivery follows the last one of its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuity {
    First,
    /// The first of a stream whose topic has had another.
    Restart,
    Next,
    /// This many messages were skipped.
    Gap(u64),
    /// Later messages have already come.
    Stale,
}

/// The next number due on each stream.
#[derive(Default)]
pub struct Sequences {
    due: HashMap<StreamId, u64>,
    topics: BTreeSet<Bytes>,
}

impl Sequences {
    pub fn follow(&mut self, delivery: &Delivery) -> Continuity {
        let continuity = match self.due.get(&delivery.stream) {
            Some(&due) if delivery.first < due => return Continuity::Stale,
            Some(&due) if delivery.first > due => Continuity::Gap(delivery.first - due),
            Some(_) => Continuity::Next,
            None if self.due.len() >= MAX_STREAMS => {
                *self = Sequences::default();
                Continuity::First
            }
            None if self.topics.insert(delivery.topic.clone()) => Continuity::First,
            None => Continuity::Restart,
        };
        self.due.insert(
            delivery.stream,
            delivery.first.saturating_add(delivery.block.count()),
        );
        continuity
    }
}

#[cfg(test)]
mod tests {
    use super::Continuity::*;
    use super::*;

    #[test]
    fn gaps_and_repeats_are_told_apart_stream_by_stream() {
        let mut sequences = Sequences::default();
        let seen = [(1, 5), (2, 0), (1, 7), (1, 7), (1, 12), (2, 2)].map(|(stream, first)| {
            sequences.follow(&Delivery {
                topic: "t".into(),
                stream,
                first,
                block: Block::from_iter(["a", "b"]),
            })
        });
        assert_eq!(seen, [First, Restart, Next, Stale, Gap(3), Next]);
    }
}

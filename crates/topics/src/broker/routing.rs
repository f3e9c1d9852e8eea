//! The way of a block from a publisher to its topic's home, and from there to subscribers.

use std::time::Duration;

use bytes::Bytes;

use super::home::Home;
use super::{Broker, Effect, PATIENCE, QUEUE_BYTES};
use crate::delivery::MAX_STREAMS;
use crate::message::{Moment, PeerMessage, SequencedPublish, moment};
use crate::{Block, Continuity, Delivery, StreamId};

impl Broker {
    pub fn publish(&mut self, now: Duration, name: Bytes, block: Block) {
        self.publish_since(now, now, name, block);
    }

    /// For a block that has waited since it `came`, while its topic was congested.
    pub fn publish_since(&mut self, now: Duration, came: Duration, name: Bytes, block: Block) {
        self.counters.published += block.count();
        let me = self.session();
        let Some(topic) = self
            .streams
            .get(&name)
            .and_then(|stream| self.topics.get_mut(stream))
        else {
            return self.publish_unlisted(now, moment(came), name, block);
        };
        topic.counters.published += block.count();
        let (stream, is_far) = (topic.assignment.stream, topic.assignment.home != me);
        if is_far {
            topic.credit.sent += block.weight() as u64;
        }
        self.send_home(now, stream, moment(came), block, None);
        if is_far {
            self.ask_for_credit(now, stream);
        }
    }

    pub(super) fn send_home(
        &mut self,
        now: Duration,
        stream: StreamId,
        born: Moment,
        block: Block,
        sent: Option<u64>,
    ) {
        let me = self.session();
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        let publish = SequencedPublish {
            assignment: topic.assignment,
            origin: (me, topic.publishes),
            born,
            block,
            sent,
        };
        topic.publishes += 1;
        self.route(now, publish);
    }

    fn publish_unlisted(&mut self, now: Duration, born: Moment, topic: Bytes, block: Block) {
        if self.unlisted.len() >= MAX_STREAMS && !self.unlisted.contains_key(&topic) {
            self.unlisted.clear();
        }
        let (stream, next) = self
            .unlisted
            .entry(topic.clone())
            .or_insert_with(|| (self.rng.u64(..), 0));
        let delivery = Delivery {
            topic,
            stream: *stream,
            first: *next,
            block,
        };
        *next += delivery.block.count();
        self.fan_out(now, born, delivery);
    }

    pub(super) fn handle(&mut self, now: Duration, message: PeerMessage) {
        self.handle_since(now, now, message);
    }

    pub(super) fn handle_since(&mut self, now: Duration, came: Duration, message: PeerMessage) {
        match message {
            PeerMessage::Deliver { born, delivery } => self.deliver(now, born, delivery, false),
            PeerMessage::Credit { stream, through } => self.take_credit(now, stream, through),
            PeerMessage::Publish(publish)
                if self.topics.contains_key(&publish.assignment.stream) =>
            {
                self.route(now, publish)
            }
            PeerMessage::Handoff(handoff)
                if self.topics.contains_key(&handoff.assignment.stream) =>
            {
                self.take_over(now, handoff)
            }
            stray if self.stray_bytes > QUEUE_BYTES => {
                self.counters.dropped_in_transit += load(&stray).0
            }
            stray => {
                self.stray_bytes += load(&stray).1;
                self.strays.push((came, stray));
            }
        }
    }

    /// Passes a publish towards the latest home that either it or this broker knows of.
    pub(super) fn route(&mut self, now: Duration, mut publish: SequencedPublish) {
        let (me, stream) = (self.session(), publish.assignment.stream);
        self.reassign(now, publish.assignment);
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        if topic.home.is_none() && topic.assignment.home != me {
            publish.assignment = topic.assignment;
            return self
                .peers
                .send(topic.assignment.home, &PeerMessage::Publish(publish));
        }
        if topic.early_bytes > QUEUE_BYTES + 2 * self.limits.queues {
            // Its number still counts.
            self.counters.dropped_at_home += std::mem::take(&mut publish.block).count();
        }
        topic.early_bytes += publish.block.weight();
        if let Some((_, repeat)) = topic.early.insert(publish.origin, (now, publish)) {
            topic.early_bytes -= repeat.block.weight();
        }
        self.admit(now, stream);
    }

    pub(super) fn fan_out(&mut self, now: Duration, born: Moment, delivery: Delivery) {
        for peer in self.peers.interest.matching(&delivery.topic) {
            if self.peers.has_stalled(peer) && self.peers.is_overfull(peer, self.limits.transit) {
                self.counters.dropped_in_transit += delivery.block.count();
            } else {
                self.peers.send(
                    peer,
                    &PeerMessage::Deliver {
                        born,
                        delivery: delivery.clone(),
                    },
                );
            }
        }
        self.deliver(now, born, delivery, true);
    }

    /// A topic's home measures it even with no subscriber there, so that it always has a p90.
    fn deliver(&mut self, now: Duration, born: Moment, delivery: Delivery, is_home: bool) {
        let count = delivery.block.count();
        if self.delivered.follow(&delivery) == Continuity::Stale {
            self.counters.dropped_in_transit += count;
            return;
        }
        let clients = self.clients.matching(&delivery.topic);
        if let Some(topic) = self
            .topics
            .get_mut(&delivery.stream)
            .filter(|_| is_home || !clients.is_empty())
        {
            topic
                .counters
                .latency
                .record(moment(now).saturating_sub(born).max(0) as u64, count);
            topic.counters.delivered += if clients.is_empty() { 0 } else { count };
        }
        if !clients.is_empty() {
            self.effects.push(Effect::Deliver(clients, delivery));
        }
    }

    /// Stops waiting for tables, publishes and credit that a crash must have taken.
    pub(super) fn give_up_waiting(&mut self, now: Duration) {
        for (_, stray) in self
            .strays
            .extract_if(.., |(came, _)| now - *came > PATIENCE)
        {
            let (count, bytes) = load(&stray);
            self.counters.dropped_in_transit += count;
            self.stray_bytes -= bytes;
        }
        let waiting = self.topics.iter().filter(|(_, topic)| {
            let is_asked = |home: &Home| !home.credit_requests.is_empty();
            !topic.early.is_empty()
                || topic.credit.is_awaited()
                || topic.home.as_ref().is_some_and(is_asked)
        });
        for stream in Vec::from_iter(waiting.map(|(&stream, _)| stream)) {
            self.admit(now, stream);
            self.ask_for_credit(now, stream);
        }
    }
}

/// The messages in it, and their weight.
fn load(message: &PeerMessage) -> (u64, usize) {
    let blocks: Vec<&Block> = match message {
        PeerMessage::Publish(publish) => vec![&publish.block],
        PeerMessage::Handoff(handoff) => handoff.queue.iter().map(|(_, block)| block).collect(),
        _ => Vec::new(),
    };
    (
        blocks.iter().map(|block| block.count()).sum(),
        blocks.iter().map(|block| block.weight()).sum(),
    )
}

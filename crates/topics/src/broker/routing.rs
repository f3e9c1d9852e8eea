//! The way of a block from a publisher to its topic's home, and from there to subscribers.

use std::time::Duration;

use bytes::Bytes;

use super::{Broker, CONGESTED_BYTES, Effect, PATIENCE, QUEUE_BYTES};
use crate::delivery::MAX_STREAMS;
use crate::message::{Moment, PeerMessage, SequencedPublish, moment};
use crate::{Block, Continuity, Delivery, StreamId};

impl Broker {
    pub fn publish(&mut self, now: Duration, name: Bytes, block: Block) {
        self.counters.published += block.count();
        let (me, born) = (self.session(), moment(now));
        let Some(topic) = self
            .streams
            .get(&name)
            .and_then(|stream| self.topics.get_mut(stream))
        else {
            return self.publish_unlisted(now, name, block);
        };
        topic.counters.published += block.count();
        // Dropped before it is numbered, or the home would wait for it.
        if self.peers.backlog(topic.assignment.home) > QUEUE_BYTES {
            self.counters.dropped_in_transit += block.count();
            return;
        }
        let publish = SequencedPublish {
            assignment: topic.assignment,
            origin: (me, topic.publishes),
            born,
            block,
        };
        topic.publishes += 1;
        self.route(now, publish);
    }

    fn publish_unlisted(&mut self, now: Duration, topic: Bytes, block: Block) {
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
        self.fan_out(now, moment(now), delivery);
    }

    /// Whether publishers of this topic should wait.
    pub fn is_congested(&self, name: &[u8]) -> bool {
        let Some(topic) = self
            .streams
            .get(name)
            .and_then(|stream| self.topics.get(stream))
        else {
            return false;
        };
        let queued = topic.home.as_ref().map_or(0, |home| home.queued_bytes);
        queued + topic.early_bytes + self.peers.backlog(topic.assignment.home) > CONGESTED_BYTES
    }

    pub(super) fn handle(&mut self, now: Duration, message: PeerMessage) {
        self.handle_since(now, now, message);
    }

    pub(super) fn handle_since(&mut self, now: Duration, came: Duration, message: PeerMessage) {
        match message {
            PeerMessage::Deliver { born, delivery } => self.deliver(now, born, delivery, false),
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
        if topic.early_bytes > QUEUE_BYTES {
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
            if self.peers.backlog(peer) > QUEUE_BYTES {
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

    /// Stops waiting for tables and publishes that a crash must have taken.
    pub(super) fn give_up_waiting(&mut self, now: Duration) {
        for (_, stray) in self
            .strays
            .extract_if(.., |(came, _)| now - *came > PATIENCE)
        {
            let (count, bytes) = load(&stray);
            self.counters.dropped_in_transit += count;
            self.stray_bytes -= bytes;
        }
        let waiting = self
            .topics
            .iter()
            .filter(|(_, topic)| !topic.early.is_empty());
        for stream in waiting
            .map(|(&stream, _)| stream)
            .collect::<Vec<StreamId>>()
        {
            self.admit(now, stream);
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

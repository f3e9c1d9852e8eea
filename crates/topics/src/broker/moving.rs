//! Moves a topic with no gap, duplicate or reordering.
//!
//! The old home finishes the block in hand, waits until every broker has what it delivered, and
//! hands over its numbers, its queue and its processor's state. So nothing that the new home
//! delivers can overtake. Publishes that still reach the old home are forwarded, and the new home
//! puts them back in order by their numbers.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::home::Home;
use super::{Broker, Effect, PATIENCE, Topic};
use crate::message::{Assignment, Handoff, PeerMessage, Session, Up};
use crate::{Processing, StreamId};

pub(super) enum Departure {
    /// Waiting for the processor, which answers a stop only after the block in hand.
    Stopping,
    Draining {
        state: Bytes,
        marks: BTreeMap<Session, u64>,
        since: Duration,
    },
}

impl Broker {
    /// Acts on news of where a topic lives, from the cloud or from a broker that heard it sooner.
    pub(super) fn reassign(&mut self, now: Duration, assignment: Assignment) {
        let me = self.session();
        let Some(topic) = self.topics.get_mut(&assignment.stream) else {
            return;
        };
        if assignment.epoch > topic.assignment.epoch {
            topic.assignment = assignment;
        }
        let (assignment, stream) = (topic.assignment, assignment.stream);
        match &mut topic.home {
            None if assignment.home == me && assignment.epoch == 0 => {
                self.settle(now, stream, Home::default(), Bytes::new())
            }
            Some(home) if assignment.home != me && home.departure.is_none() => {
                home.departure = Some(Departure::Stopping);
                self.leaving.push(stream);
                if topic.processing == Processing::None {
                    self.handle_stopped(now, stream, Bytes::new());
                } else {
                    self.effects.push(Effect::Stop(stream));
                }
            }
            _ => {}
        }
    }

    fn settle(&mut self, now: Duration, stream: StreamId, home: Home, state: Bytes) {
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        self.homed += 1;
        self.queued_bytes += home.queued_bytes;
        topic.home = Some(home);
        if topic.processing != Processing::None {
            self.effects.push(Effect::Start {
                stream,
                processing: topic.processing.clone(),
                state,
            });
        }
        self.admit(now, stream);
    }

    pub fn handle_stopped(&mut self, now: Duration, stream: StreamId, state: Bytes) {
        let home = self
            .topics
            .get_mut(&stream)
            .and_then(|topic| topic.home.as_mut());
        if let Some(departure) = home.and_then(|home| home.departure.as_mut()) {
            *departure = Departure::Draining {
                state,
                marks: self.peers.marks(),
                since: now,
            };
        }
    }

    pub(super) fn continue_handoffs(&mut self, now: Duration) {
        for stream in std::mem::take(&mut self.leaving) {
            let Some(topic) = self.topics.get_mut(&stream) else {
                continue;
            };
            let Some(home) = &mut topic.home else {
                continue;
            };
            let state = match &mut home.departure {
                Some(Departure::Draining {
                    state,
                    marks,
                    since,
                }) if self.peers.have_reached(marks) || now - *since > PATIENCE => {
                    std::mem::take(state)
                }
                _ => {
                    self.leaving.push(stream);
                    continue;
                }
            };
            let handoff = Handoff {
                assignment: topic.assignment,
                next_number: home.next_number,
                next_publishes: std::mem::take(&mut home.next_publishes),
                credit_requests: std::mem::take(&mut home.credit_requests),
                queue: home.queue.drain(..).collect(),
                state,
            };
            self.homed -= 1;
            self.queued_bytes -= home.queued_bytes;
            (topic.home, topic.early_bytes) = (None, 0);
            self.peers
                .send(topic.assignment.home, &PeerMessage::Handoff(handoff));
            for (_, publish) in std::mem::take(&mut topic.early).into_values() {
                self.route(now, publish);
            }
        }
    }

    pub(super) fn take_over(&mut self, now: Duration, handoff: Handoff) {
        let Handoff {
            assignment,
            next_number,
            next_publishes,
            credit_requests,
            queue,
            state,
        } = handoff;
        let me = self.session();
        let Some(topic) = self.topics.get_mut(&assignment.stream) else {
            return;
        };
        if topic.home.is_some()
            || assignment.home != me
            || assignment.epoch < topic.assignment.epoch
        {
            self.counters.refusals += 1;
            return;
        }
        topic.assignment = assignment;
        let mut home = Home {
            epoch: assignment.epoch,
            next_number,
            next_publishes,
            credit_requests,
            ..Home::default()
        };
        queue
            .into_iter()
            .for_each(|(born, block)| home.enqueue(born, block));
        self.settle(now, assignment.stream, home, state);
        self.confirm_homes([assignment.stream]);
    }

    /// Tells the cloud which of these have come to live here.
    pub(super) fn confirm_homes(&mut self, streams: impl IntoIterator<Item = StreamId>) {
        let held = Vec::from_iter(streams.into_iter().filter_map(|stream| {
            let home = self.home_mut(stream).filter(|home| !home.is_confirmed)?;
            home.is_confirmed = true;
            Some((stream, home.epoch))
        }));
        if !held.is_empty() {
            self.uplink.send(&Up::Holding(held));
        }
    }

    /// The cloud has started the topic afresh, or no longer lists it.
    pub(super) fn abandon(&mut self, topic: Topic) {
        let early = topic
            .early
            .values()
            .map(|(_, publish)| publish.block.count());
        self.counters.dropped_at_home += early.sum::<u64>();
        self.totals.add(&topic.name, &topic.counters);
        if let Some(home) = topic.home {
            self.homed -= 1;
            self.queued_bytes -= home.queued_bytes;
            self.counters.dropped_at_home += home.queued;
            if topic.processing != Processing::None && home.departure.is_none() {
                self.effects.push(Effect::Stop(topic.assignment.stream));
            }
        }
    }
}

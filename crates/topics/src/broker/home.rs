//! What a topic's home does: put publishes in order, have them processed, and number the output.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::moving::Departure;
use super::{Broker, Effect, PATIENCE, Processed};
use crate::message::{Moment, Session};
use crate::{Block, Delivery, Processing, StreamId};

#[derive(Default)]
pub(super) struct Home {
    pub epoch: u64,
    pub next_number: u64,
    pub next_publishes: BTreeMap<Session, u64>,
    /// The brokers that wait for credit, and the bytes that each had sent when it asked.
    pub credit_requests: BTreeMap<Session, u64>,
    pub queue: VecDeque<(Moment, Block)>,
    pub queued: u64,
    pub queued_bytes: usize,
    /// When the block that the processor has was born, and its count.
    pub in_hand: Option<(Moment, u64)>,
    pub departure: Option<Departure>,
    pub is_paused: bool,
    pub is_stopped: bool,
    /// Whether the cloud has been told, on this link, that the topic is here.
    pub is_confirmed: bool,
}

impl Home {
    fn can_work(&self) -> bool {
        !(self.queue.is_empty()
            || self.in_hand.is_some()
            || self.departure.is_some()
            || self.is_paused)
    }

    pub(crate) fn enqueue(&mut self, born: Moment, block: Block) {
        self.queued += block.count();
        self.queued_bytes += block.weight();
        self.queue.push_back((born, block));
    }

    /// Work is handed over a message at a time, so that each leaves as soon as it is done.
    fn dequeue(&mut self, processing: &Processing) -> Option<(Moment, Block)> {
        let (born, mut block) = self.queue.pop_front()?;
        self.queued -= block.count();
        self.queued_bytes -= block.weight();
        if !matches!(processing, Processing::Work(_)) || block.count() <= 1 {
            return Some((born, block));
        }
        let first = block.take_first();
        self.enqueue(born, block);
        self.queue.rotate_right(1);
        Some((born, first))
    }
}

impl Broker {
    /// Queues the publishes whose turn has come, and those that have waited too long for it.
    pub(super) fn admit(&mut self, now: Duration, stream: StreamId) {
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        let Some(home) = &mut topic.home else { return };
        let mut from = (0, 0);
        while let Some((&(origin, number), &(came, _))) = topic.early.range(from..).next() {
            let due = home.next_publishes.entry(origin).or_default();
            if number > *due && now - came <= PATIENCE {
                let Some(next_origin) = origin.checked_add(1) else {
                    break;
                };
                from = (next_origin, 0);
                continue;
            }
            let Some((_, publish)) = topic.early.remove(&(origin, number)) else {
                break;
            };
            topic.early_bytes -= publish.block.weight();
            topic.counters.arrived += publish.block.count();
            let is_in_order = number >= *due;
            *due = number.saturating_add(1).max(*due);
            home.credit_requests
                .extend(publish.sent.map(|sent| (origin, sent)));
            if !is_in_order {
                self.counters.dropped_at_home += publish.block.count();
            } else if !publish.block.is_empty() {
                self.queued_bytes += publish.block.weight();
                home.enqueue(publish.born, publish.block);
            }
        }
        self.work(now, stream);
    }

    pub(super) fn home_mut(&mut self, stream: StreamId) -> Option<&mut Home> {
        self.topics.get_mut(&stream)?.home.as_mut()
    }

    pub(super) fn work(&mut self, now: Duration, stream: StreamId) {
        while let Some(topic) = self.topics.get(&stream)
            && topic.home.as_ref().is_some_and(Home::can_work)
            && let blocking = self.blocking_peer(&topic.name)
            && let Some(topic) = self.topics.get_mut(&stream)
            && let Some(home) = &mut topic.home
        {
            if let Some(peer) = blocking {
                home.is_paused = true;
                self.paused.entry(peer).or_default().push_back(stream);
                break;
            }
            let before = home.queued_bytes;
            let Some((born, block)) = home.dequeue(&topic.processing) else {
                break;
            };
            self.queued_bytes -= before - home.queued_bytes;
            if topic.processing == Processing::None {
                topic.counters.processed += block.count();
                self.emit(now, stream, born, block);
            } else {
                home.in_hand = Some((born, block.count()));
                self.effects.push(Effect::Process(stream, block));
            }
        }
        self.grant_credit(now, stream);
    }

    pub fn handle_processed(&mut self, now: Duration, stream: StreamId, processed: Processed) {
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        let Some(home) = &mut topic.home else { return };
        let Some((born, count)) = home.in_hand.take() else {
            return;
        };
        home.is_stopped = processed.is_stopped;
        topic.counters.processed += count;
        topic.counters.rejected += processed.rejected;
        topic.counters.cpu_micros += processed.cpu.as_micros() as u64;
        for block in processed.output {
            self.emit(now, stream, born, block);
        }
        self.work(now, stream);
    }

    fn emit(&mut self, now: Duration, stream: StreamId, born: Moment, block: Block) {
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        let Some(home) = &mut topic.home else { return };
        let first = home.next_number;
        home.next_number = first.saturating_add(block.count());
        let delivery = Delivery {
            topic: topic.name.clone(),
            stream,
            first,
            block,
        };
        self.fan_out(now, born, delivery);
    }
}

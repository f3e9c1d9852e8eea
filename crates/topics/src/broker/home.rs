//! What a topic's home does: put publishes in order, have them processed, and number the output.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::moving::Departure;
use super::{Broker, Effect, PATIENCE, Processed, QUEUE_BYTES};
use crate::message::{Moment, Session};
use crate::{Block, Delivery, Processing, StreamId};

#[derive(Default)]
pub(super) struct Home {
    pub epoch: u64,
    pub next_number: u64,
    pub next_publishes: BTreeMap<Session, u64>,
    pub queue: VecDeque<(Moment, Block)>,
    pub queued: u64,
    pub queued_bytes: usize,
    /// When the block that the processor has was born, and its count.
    pub in_hand: Option<(Moment, u64)>,
    pub departure: Option<Departure>,
}

impl Home {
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
            if !is_in_order || home.queued_bytes > QUEUE_BYTES {
                self.counters.dropped_at_home += publish.block.count();
            } else if !publish.block.is_empty() {
                home.enqueue(publish.born, publish.block);
            }
        }
        self.work(now, stream);
    }

    fn work(&mut self, now: Duration, stream: StreamId) {
        while let Some(topic) = self.topics.get_mut(&stream)
            && let Some(home) = topic
                .home
                .as_mut()
                .filter(|home| home.in_hand.is_none() && home.departure.is_none())
            && let Some((born, block)) = home.dequeue(&topic.processing)
        {
            if topic.processing == Processing::None {
                topic.counters.processed += block.count();
                self.emit(now, stream, born, block);
            } else {
                home.in_hand = Some((born, block.count()));
                self.effects.push(Effect::Process(stream, block));
            }
        }
    }

    pub fn handle_processed(&mut self, now: Duration, stream: StreamId, processed: Processed) {
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        let Some((born, count)) = topic.home.as_mut().and_then(|home| home.in_hand.take()) else {
            return;
        };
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

//! A cloud and its brokers in virtual time, each with its own clock, on a network that loses packets.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::fog::Fog;
use crate::broker::Path;
use crate::channel::Packet;
use crate::controller::{PlacementSnapshot, TopicController};
use crate::model::Models;
use crate::status::TopicSummary;
use crate::{Block, Client, Config, Form};

pub const STEP: Duration = Duration::from_millis(2);
const STEPS_IN_TICK: u32 = 125;

/// A frame, after the fogs that it goes from and to. The cloud is `None`.
type Flight = (Option<usize>, Option<usize>, Bytes);

pub struct World {
    pub now: Duration,
    pub controller: Option<TopicController>,
    /// The cloud's data directory.
    pub snapshot: Option<PlacementSnapshot>,
    pub fogs: Vec<Fog>,
    pub rng: fastrand::Rng,
    /// Of a thousand packets.
    pub loss: u32,
    pub lost: u64,
    /// For each fog and topic: messages a second, and how many it has published.
    pub publishers: BTreeMap<(usize, &'static str), (f64, u64)>,
    config: Config,
    controller_start: Duration,
    /// By arrival.
    wire: BTreeMap<(Duration, u64), Flight>,
    sent: u64,
}

impl World {
    /// `direct` says which fogs advertise an address.
    pub fn new(seed: u64, topics: &str, direct: &[bool]) -> World {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fogs = (0..direct.len()).map(|index| Fog::new(index, direct[index], &mut rng));
        let (fogs, config) = (fogs.collect(), Config::parse(topics).unwrap());
        let mut world = World {
            now: Duration::ZERO,
            controller: None,
            snapshot: None,
            fogs,
            rng,
            loss: 0,
            lost: 0,
            publishers: BTreeMap::new(),
            config,
            controller_start: Duration::ZERO,
            wire: BTreeMap::new(),
            sent: 0,
        };
        world.start_cloud();
        world
    }

    pub(crate) fn start_cloud(&mut self) {
        let (config, timeout) = (self.config.clone(), Duration::from_secs(5));
        let controller = self.controller.insert(TopicController::new(
            config,
            Models::new(None),
            timeout,
            self.rng.u64(..),
        ));
        self.snapshot
            .iter()
            .for_each(|snapshot| controller.restore(snapshot.clone()));
        self.controller_start = self.now;
        self.wire
            .retain(|_, (from, to, _)| from.is_some() && to.is_some());
        self.fogs
            .iter_mut()
            .for_each(|fog| fog.broker.handle_cloud_close());
    }

    pub fn subscribe(&mut self, fog: usize, prefix: &'static str) {
        self.fogs[fog].broker.subscribe(
            Client {
                connection: 0,
                form: Form::Numbered,
            },
            prefix.into(),
        );
    }

    pub(crate) fn set_rate(&mut self, fog: usize, topic: &'static str, rate: f64) {
        self.publishers.entry((fog, topic)).or_default().0 = rate;
    }

    pub fn pin(&mut self, topic: &str, fog: Option<usize>) {
        self.controller
            .as_mut()
            .unwrap()
            .pin(
                self.now - self.controller_start,
                topic,
                fog.map(|fog| format!("fog-{fog}")),
            )
            .unwrap();
    }

    pub fn topics(&self) -> Vec<TopicSummary> {
        self.controller.as_ref().unwrap().status().topics
    }

    pub fn home(&self, topic: usize) -> usize {
        self.topics()[topic].broker.as_ref().unwrap()["fog-".len()..]
            .parse()
            .unwrap()
    }

    pub fn moves(&self) -> u64 {
        self.controller.as_ref().unwrap().status().moves
    }

    pub fn run(&mut self, seconds: f64) {
        (0..(seconds / STEP.as_secs_f64()) as u32).for_each(|_| self.step());
    }

    fn step(&mut self) {
        self.now += STEP;
        let is_tick =
            (self.now.as_millis() / STEP.as_millis()).is_multiple_of(STEPS_IN_TICK.into());
        while let Some(packet) = self
            .wire
            .first_entry()
            .filter(|packet| packet.key().0 <= self.now)
        {
            let (from, to, frame) = packet.remove();
            self.arrive(from, to, frame);
        }
        for (&(index, topic), (rate, count)) in &mut self.publishers {
            if self.rng.f64() < *rate * STEP.as_secs_f64() {
                let fog = &mut self.fogs[index];
                fog.broker.publish(
                    self.now + fog.clock,
                    topic.into(),
                    Block::from_iter([format!("{index} {count}")]),
                );
                *count += 1;
            }
        }
        if let Some(controller) = &mut self.controller {
            is_tick.then(|| controller.handle_timeout(self.now - self.controller_start));
            self.snapshot = controller.snapshot().or(self.snapshot.take());
            for (peer, frame) in controller.poll_effects(self.now - self.controller_start) {
                self.send(None, Some(peer as usize), frame);
            }
        }
        for index in 0..self.fogs.len() {
            let fog = &mut self.fogs[index];
            if fog.is_up {
                for (to, frame) in fog.step(self.now + fog.clock, is_tick) {
                    self.send(Some(index), to, frame);
                }
            }
        }
    }

    fn send(&mut self, from: Option<usize>, to: Option<usize>, frame: Bytes) {
        let delay = from
            .into_iter()
            .chain(to)
            .map(|fog| self.fogs[fog].delay)
            .max()
            .unwrap();
        self.sent += 1;
        if self.rng.u32(..1_000) < self.loss {
            self.lost += 1;
        } else {
            self.wire
                .insert((self.now + delay, self.sent), (from, to, frame));
        }
    }

    fn arrive(&mut self, from: Option<usize>, to: Option<usize>, frame: Bytes) {
        match (from, to.map(|to| &mut self.fogs[to]), &mut self.controller) {
            (Some(from), None, Some(controller)) => controller.handle_frame(
                self.now - self.controller_start,
                from as u64,
                None,
                frame,
                0,
            ),
            (_, Some(fog), _) if fog.is_up => {
                let session = Packet::decode(&frame).unwrap().from;
                let direct = |from| {
                    if fog.dials.contains_key(&session) {
                        Path::Dialed(session)
                    } else {
                        Path::Accepted(from as u64)
                    }
                };
                fog.broker.handle_frame(
                    self.now + fog.clock,
                    from.map_or(Path::Cloud, direct),
                    None,
                    &frame,
                );
            }
            _ => {}
        }
    }
}

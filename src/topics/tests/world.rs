//! A cloud and its brokers in virtual time, each with its own clock, on a network that loses packets.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use crate::topics::broker::{Broker, Effect, Path, Processed};
use crate::topics::channel::Packet;
use crate::topics::hub::Hub;
use crate::topics::message::{Member, Session};
use crate::topics::model::Models;
use crate::topics::status::TopicSummary;
use crate::topics::{Block, Client, Config, Delivery, Form, Processing, StreamId};

pub const STEP: Duration = Duration::from_millis(2);
const STEPS_IN_TICK: u32 = 125;

/// A frame, after the fogs that it goes from and to. The cloud is `None`.
type Flight = (Option<usize>, Option<usize>, Bytes);

#[derive(Default)]
struct Processor {
    work: Duration,
    /// A block, and the CPU time that it still needs.
    job: Option<(Block, Duration)>,
    is_stopping: bool,
}

pub struct Fog {
    pub broker: Broker,
    pub is_up: bool,
    /// The share of its core that it really gets, which it does not report.
    pub speed: f64,
    /// One way, to any other node.
    pub delay: Duration,
    pub received: Vec<Delivery>,
    clock: Duration,
    dials: BTreeMap<Session, usize>,
    processors: BTreeMap<StreamId, Processor>,
}

pub struct World {
    pub now: Duration,
    pub hub: Option<Hub>,
    pub fogs: Vec<Fog>,
    pub rng: fastrand::Rng,
    /// Of a thousand packets.
    pub loss: u32,
    pub lost: u64,
    /// For each fog and topic: messages a second, and how many it has published.
    pub publishers: BTreeMap<(usize, &'static str), (f64, u64)>,
    config: Config,
    hub_start: Duration,
    /// By arrival.
    wire: BTreeMap<(Duration, u64), Flight>,
    sent: u64,
}

impl World {
    /// `direct` says which fogs advertise an address.
    pub fn new(seed: u64, topics: &str, direct: &[bool]) -> World {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fogs = direct.iter().enumerate().map(|(index, direct)| Fog {
            broker: Broker::new(
                Member {
                    name: format!("fog-{index}"),
                    advertise: direct.then(|| index.to_string()),
                    cores: 1.0,
                    hardware: "virtual".into(),
                },
                rng.u64(..),
            ),
            is_up: true,
            speed: 1.0,
            delay: STEP,
            received: Vec::new(),
            clock: Duration::from_secs(rng.u64(..100_000)),
            dials: BTreeMap::new(),
            processors: BTreeMap::new(),
        });
        let (fogs, config) = (fogs.collect(), Config::parse(topics).unwrap());
        let mut world = World {
            now: Duration::ZERO,
            hub: None,
            fogs,
            rng,
            loss: 0,
            lost: 0,
            publishers: BTreeMap::new(),
            config,
            hub_start: Duration::ZERO,
            wire: BTreeMap::new(),
            sent: 0,
        };
        world.start_cloud();
        world
    }

    pub fn start_cloud(&mut self) {
        self.hub = Some(Hub::new(
            self.config.clone(),
            Models::new(None),
            Duration::from_secs(5),
            self.rng.u64(..),
        ));
        self.hub_start = self.now;
        self.wire
            .retain(|_, (from, to, _)| from.is_some() && to.is_some());
        self.fogs.iter_mut().for_each(|fog| fog.broker.cloud_gone());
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

    pub fn set_rate(&mut self, fog: usize, topic: &'static str, rate: f64) {
        self.publishers.entry((fog, topic)).or_default().0 = rate;
    }

    pub fn pin(&mut self, topic: &str, fog: Option<usize>) {
        self.hub
            .as_mut()
            .unwrap()
            .pin(
                self.now - self.hub_start,
                topic,
                fog.map(|fog| format!("fog-{fog}")),
            )
            .unwrap();
    }

    pub fn topics(&self) -> Vec<TopicSummary> {
        self.hub.as_ref().unwrap().status().topics
    }

    pub fn home(&self, topic: usize) -> usize {
        self.topics()[topic].broker.as_ref().unwrap()["fog-".len()..]
            .parse()
            .unwrap()
    }

    pub fn moves(&self) -> u64 {
        self.hub.as_ref().unwrap().status().moves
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
        if let Some(hub) = &mut self.hub {
            is_tick.then(|| hub.tick(self.now - self.hub_start));
            for (peer, frame) in hub.take_frames(self.now - self.hub_start) {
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
        match (from, to.map(|to| &mut self.fogs[to]), &mut self.hub) {
            (Some(from), None, Some(hub)) => {
                hub.receive(self.now - self.hub_start, from as u64, None, frame, 0)
            }
            (_, Some(fog), _) if fog.is_up => {
                let session = Packet::decode(&frame).unwrap().from;
                let direct = |from| {
                    if fog.dials.contains_key(&session) {
                        Path::Dialed(session)
                    } else {
                        Path::Accepted(from as u64)
                    }
                };
                fog.broker.receive(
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

impl Fog {
    /// Returns what it sends, and to which fog.
    fn step(&mut self, now: Duration, is_tick: bool) -> Vec<(Option<usize>, Bytes)> {
        self.compute(now);
        is_tick.then(|| self.broker.tick(now));
        let mut frames = Vec::new();
        for effect in self.broker.take_effects(now) {
            match effect {
                Effect::Send(Path::Cloud, frame) => frames.push((None, frame)),
                Effect::Send(Path::Accepted(fog), frame) => {
                    frames.push((Some(fog as usize), frame))
                }
                Effect::Send(Path::Dialed(session), frame) => {
                    frames.extend(self.dials.get(&session).map(|&fog| (Some(fog), frame)))
                }
                Effect::Dial(dials) => {
                    self.dials = dials
                        .into_iter()
                        .map(|(session, fog)| (session, fog.parse().unwrap()))
                        .collect()
                }
                Effect::Deliver(_, delivery) => self.received.push(delivery),
                Effect::Start {
                    stream,
                    processing: Processing::Work(work),
                    ..
                } => drop(self.processors.insert(
                    stream,
                    Processor {
                        work,
                        ..Processor::default()
                    },
                )),
                Effect::Start { .. } => unreachable!("these topics only work"),
                Effect::Process(stream, block) => {
                    let processor = self.processors.get_mut(&stream).unwrap();
                    assert!(processor.job.replace((block, processor.work)).is_none());
                }
                Effect::Stop(stream) => {
                    self.processors.get_mut(&stream).unwrap().is_stopping = true
                }
            }
        }
        frames
    }

    /// Busy processors share the core equally.
    fn compute(&mut self, now: Duration) {
        let busy = self
            .processors
            .values()
            .filter(|processor| processor.job.is_some())
            .count();
        let share = STEP.mul_f64(self.speed / busy.max(1) as f64);
        self.processors.retain(|&stream, processor| {
            if let Some((block, _)) = processor.job.take_if(|(_, left)| {
                *left = left.saturating_sub(share);
                left.is_zero()
            }) {
                self.broker.processed(
                    now,
                    stream,
                    Processed {
                        output: vec![block],
                        rejected: 0,
                        cpu: processor.work,
                    },
                );
            }
            let has_stopped = processor.is_stopping && processor.job.is_none();
            has_stopped.then(|| self.broker.stopped(now, stream, Bytes::new()));
            !has_stopped
        });
    }
}

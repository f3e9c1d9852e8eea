//! A cloud and its brokers in virtual time, each with its own clock, on a network that loses packets.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::fog::Fog;
use crate::broker::Path;
use crate::channel::Packet;
use crate::controller::{PlacementSnapshot, TopicController};
use crate::message::{LinkEvent, TopicFrame, UplinkEvent};
use crate::model::Models;
use crate::status::TopicSummary;
use crate::{Block, Client, Config, Form};

pub const STEP: Duration = Duration::from_millis(2);
const STEPS_IN_TICK: u32 = 125;

const LINK_TIMEOUT: Duration = Duration::from_secs(5);

/// A frame, after its fogs or after its fog and that one's link.
pub enum Flight {
    Direct(usize, usize, Bytes),
    Up(usize, u32, TopicFrame),
    Down(usize, u32, TopicFrame),
}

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
    /// Spaces at the end of each message.
    pub padding: usize,
    /// What brokers have told the cloud, besides what it relays.
    pub control_bytes: usize,
    config: Config,
    controller_start: Duration,
    /// By arrival.
    wire: BTreeMap<(Duration, u64), Flight>,
    sent: u64,
    links: u32,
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
            padding: 0,
            control_bytes: 0,
            config,
            controller_start: Duration::ZERO,
            wire: BTreeMap::new(),
            sent: 0,
            links: 0,
        };
        world.start_cloud();
        world
    }

    pub(crate) fn start_cloud(&mut self) {
        let (config, timeout) = (self.config.clone(), LINK_TIMEOUT);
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
        self.fogs.iter_mut().for_each(|fog| fog.link = None);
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
            let flight = packet.remove();
            self.arrive(flight);
        }
        (0..self.fogs.len()).for_each(|fog| self.keep_link(fog));
        for (&(index, topic), (rate, count)) in &mut self.publishers {
            let fog = &mut self.fogs[index];
            if self.rng.f64() < *rate * STEP.as_secs_f64()
                && !fog.broker.is_congested(topic.as_bytes())
            {
                fog.broker.publish(
                    self.now + fog.clock,
                    topic.into(),
                    Block::from_iter([format!("{index} {count}") + &" ".repeat(self.padding)]),
                );
                *count += 1;
            }
        }
        if let Some(controller) = &mut self.controller {
            is_tick.then(|| controller.handle_timeout(self.now - self.controller_start));
            self.snapshot = controller.snapshot().or(self.snapshot.take());
            for (peer, frame) in controller.poll_effects(self.now - self.controller_start) {
                let has_it = |fog: &Fog| fog.link.is_some_and(|(id, _)| u64::from(id) == peer);
                if let Some(fog) = self.fogs.iter().position(has_it) {
                    self.send(Flight::Down(fog, peer as u32, frame));
                }
            }
        }
        for index in 0..self.fogs.len() {
            let fog = &mut self.fogs[index];
            if fog.is_up {
                for flight in fog.step(index, self.now + fog.clock, is_tick) {
                    self.send(flight);
                }
            }
        }
    }

    /// Does what the fog and the cloud do for a broker.
    fn keep_link(&mut self, index: usize) {
        let (fog, time) = (&mut self.fogs[index], self.now - self.controller_start);
        let (now, Some(controller)) = (self.now + fog.clock, &mut self.controller) else {
            return;
        };
        match (&mut fog.link, fog.is_up) {
            (None, true) => {
                self.links += 1;
                (fog.link, fog.relayed) = (Some((self.links, Duration::ZERO)), (0, 0.0));
                for event in [
                    LinkEvent::Joined(format!("fog-{index}")),
                    LinkEvent::Delay(fog.delay),
                ] {
                    controller.handle_link(time, self.links.into(), event);
                }
                fog.broker
                    .handle_uplink(now, UplinkEvent::Opened(self.links));
            }
            (Some(_), true) => {
                let carried = fog.relayed.1 + fog.relay_rate * STEP.as_secs_f64();
                fog.relayed.1 = carried.min(fog.relayed.0 as f64);
                fog.broker
                    .handle_uplink(now, UplinkEvent::Relayed(fog.relayed.1 as u64));
            }
            (Some((id, down)), false) if *down >= LINK_TIMEOUT => {
                controller.handle_link(time, (*id).into(), LinkEvent::Gone);
                fog.link = None;
            }
            (Some((_, down)), false) => *down += STEP,
            (None, false) => {}
        }
    }

    /// A link loses nothing, but the cloud may drop what it relays.
    fn send(&mut self, flight: Flight) {
        let (delay, may_be_lost) = match &flight {
            Flight::Direct(from, to, _) => (self.fogs[*from].delay.max(self.fogs[*to].delay), true),
            Flight::Up(fog, _, TopicFrame::Relayed(frame)) => {
                let fog = &mut self.fogs[*fog];
                fog.relayed.0 += frame.len() as u64;
                let queued = (fog.relayed.0 as f64 - fog.relayed.1) / fog.relay_rate;
                (
                    fog.delay + Duration::from_millis((queued * 1e3) as u64),
                    true,
                )
            }
            Flight::Up(fog, _, TopicFrame::Control(frame)) => {
                self.control_bytes += frame.len();
                (self.fogs[*fog].delay, false)
            }
            Flight::Down(fog, ..) => (self.fogs[*fog].delay, false),
        };
        self.sent += 1;
        if may_be_lost && self.rng.u32(..1_000) < self.loss {
            self.lost += 1;
        } else {
            self.wire.insert((self.now + delay, self.sent), flight);
        }
    }

    fn arrive(&mut self, flight: Flight) {
        let has_link = |fog: &Fog, link| fog.link.is_some_and(|(id, _)| id == link);
        match (flight, &mut self.controller) {
            (Flight::Up(fog, link, frame), Some(controller)) if has_link(&self.fogs[fog], link) => {
                let now = self.now - self.controller_start;
                controller.handle_link(now, link.into(), LinkEvent::Frame(frame))
            }
            (Flight::Down(fog, link, frame), _) if has_link(&self.fogs[fog], link) => {
                let fog = &mut self.fogs[fog];
                if fog.is_up {
                    (fog.broker).handle_uplink(self.now + fog.clock, UplinkEvent::Frame(frame));
                }
            }
            (Flight::Direct(from, to, frame), _) if self.fogs[to].is_up => {
                let (fog, session) = (&mut self.fogs[to], Packet::decode(&frame).unwrap().from);
                let path = match fog.dials.contains_key(&session) {
                    true => Path::Dialed(session),
                    false => Path::Accepted(from as u64),
                };
                (fog.broker).handle_frame(self.now + fog.clock, path, None, &frame);
            }
            _ => {}
        }
    }
}

//! The real controller and brokers in virtual time, each broker on a simulated core of its own.
//!
//! Busy topics share a core equally, and publishers follow their topic from broker to broker.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use fogline_topics::broker::{Broker, Effect, Processed};
use fogline_topics::controller::TopicController;
use fogline_topics::message::{LinkEvent, Member, TopicFrame, UplinkEffect, UplinkEvent};
use fogline_topics::model::Models;
use fogline_topics::{Block, Config, Processing, StreamId};

/// Frames cross the network so often in a second.
const HOPS: u32 = 100;
const HOPS_IN_TICK: u32 = 25;
/// For the brokers to join and the topics to be placed, and at the end for the queues to drain.
const PAUSE_SECONDS: u32 = 10;

/// A message in hand, with the CPU seconds that it still needs.
struct Task {
    stream: StreamId,
    block: Block,
    left: f64,
}

struct Core {
    index: usize,
    broker: Broker,
    now: f64,
    /// The work of each topic that lives here, and whether it is to stop.
    processors: BTreeMap<StreamId, (Duration, bool)>,
    tasks: Vec<Task>,
    outbox: Vec<TopicFrame>,
    relayed: u64,
}

/// What became of the messages.
struct Ledger {
    targets: Vec<f64>,
    homes: Vec<usize>,
    /// For each topic and each minute, how many were published in it, and how many of those were in time.
    minutes: Vec<Vec<(u32, u32)>>,
    processed: u64,
}

fn minute(seconds: f64) -> usize {
    (seconds - f64::from(PAUSE_SECONDS)) as usize / 60
}

impl Core {
    fn time(&self) -> Duration {
        Duration::from_secs_f64(self.now)
    }

    fn run_until(&mut self, until: f64, ledger: &mut Ledger) {
        loop {
            let busy = self.tasks.len() as f64;
            let lefts = self.tasks.iter().map(|task| task.left).enumerate();
            let next = lefts.min_by(|a, b| a.1.total_cmp(&b.1));
            let next = next.filter(|(_, left)| self.now + left * busy <= until);
            let span = next.map_or(until - self.now, |(_, left)| left.max(0.0) * busy);
            (self.tasks.iter_mut()).for_each(|task| task.left -= span / busy);
            self.now += span;
            match next {
                Some((index, _)) => self.finish(index, ledger),
                None => return,
            }
        }
    }

    fn finish(&mut self, index: usize, ledger: &mut Ledger) {
        let Task { stream, block, .. } = self.tasks.swap_remove(index);
        let (topic, due) = block.messages().next().unwrap().split_at(8);
        let topic = u64::from_le_bytes(topic.try_into().unwrap()) as usize;
        let due = f64::from_le_bytes(due.try_into().unwrap());
        ledger.minutes[topic][minute(due)].1 += u32::from(self.now - due <= ledger.targets[topic]);
        (ledger.homes[topic], ledger.processed) = (self.index, ledger.processed + 1);
        let (cpu, is_stopping) = self.processors[&stream];
        let processed = Processed {
            output: vec![block],
            cpu,
            ..Processed::default()
        };
        self.broker.handle_processed(self.time(), stream, processed);
        if is_stopping {
            self.stop(stream);
        }
        self.apply_effects();
    }

    fn stop(&mut self, stream: StreamId) {
        self.processors.remove(&stream);
        (self.broker).handle_stopped(self.time(), stream, Bytes::new());
    }

    fn apply_effects(&mut self) {
        for effect in self.broker.poll_effects(self.time()) {
            match effect {
                Effect::Uplink(UplinkEffect::Send(_, frame) | UplinkEffect::Report(_, frame)) => {
                    self.outbox.push(frame)
                }
                Effect::Start {
                    stream,
                    processing: Processing::Work(work),
                    ..
                } => drop(self.processors.insert(stream, (work, false))),
                Effect::Process(stream, block) => self.tasks.push(Task {
                    stream,
                    block,
                    left: self.processors[&stream].0.as_secs_f64(),
                }),
                Effect::Stop(stream) if self.tasks.iter().any(|task| task.stream == stream) => {
                    self.processors.get_mut(&stream).unwrap().1 = true
                }
                Effect::Stop(stream) => {
                    self.stop(stream);
                    self.apply_effects();
                }
                _ => {}
            }
        }
    }
}

pub struct Fleet {
    controller: TopicController,
    cores: Vec<Core>,
    names: Vec<Bytes>,
    ledger: Ledger,
    second: u32,
    rng: fastrand::Rng,
}

#[derive(Debug)]
pub struct Outcome {
    /// The share of topic-minutes with a message whose p90 was within the target.
    pub met: f64,
    /// For each minute, the mean number of brokers that had a topic.
    pub brokers: Vec<f64>,
    pub moves: u64,
    pub headroom: f64,
    pub messages: u64,
}

impl Outcome {
    pub fn broker_hours(&self) -> f64 {
        self.brokers.iter().sum::<f64>() / 60.0
    }
}

impl Fleet {
    /// With so many brokers of one core. `pins` has the topics that are held on each, if any are.
    pub fn new(config: Config, brokers: usize, pins: &[Vec<usize>], seed: u64) -> Fleet {
        let names = Vec::from_iter(config.topics.iter().map(|topic| topic.name.clone()));
        let targets = config.topics.iter().map(|own| own.target.as_secs_f64());
        let ledger = Ledger {
            targets: targets.collect(),
            homes: vec![0; names.len()],
            minutes: vec![Vec::new(); names.len()],
            processed: 0,
        };
        let timeout = Duration::from_secs(5);
        let mut controller = TopicController::new(config, Models::new(None), timeout, seed);
        let cores = (0..brokers).map(|index| {
            let member = Member {
                name: format!("fog-{index}"),
                advertise: None,
                cores: 1.0,
                hardware: "simulated".into(),
            };
            let delay = LinkEvent::Delay(Duration::from_secs(1) / HOPS / 2);
            for event in [LinkEvent::Joined(member.name.clone()), delay] {
                controller.handle_link(Duration::ZERO, index as u64, event);
            }
            let mut broker = Broker::new(member, true, seed + index as u64);
            broker.handle_uplink(Duration::ZERO, UplinkEvent::Opened(0));
            Core {
                index,
                broker,
                now: 0.0,
                processors: BTreeMap::new(),
                tasks: Vec::new(),
                outbox: Vec::new(),
                relayed: 0,
            }
        });
        let mut fleet = Fleet {
            cores: cores.collect(),
            controller,
            names: names.iter().map(|name| name.clone().into()).collect(),
            ledger,
            second: 0,
            rng: fastrand::Rng::with_seed(seed),
        };
        fleet.run_a_second(&|_| 0.0);
        for (fog, set) in pins.iter().enumerate() {
            for &topic in set {
                let (now, fog) = (Duration::from_secs(1), Some(format!("fog-{fog}")));
                fleet.controller.pin(now, &names[topic], fog).unwrap();
            }
        }
        (1..PAUSE_SECONDS).for_each(|_| fleet.run_a_second(&|_| 0.0));
        fleet
    }

    /// With Poisson arrivals. `rate` is given a topic and a second.
    pub fn run(mut self, minutes: usize, rate: impl Fn(usize, usize) -> f64) -> Outcome {
        (self.ledger.minutes.iter_mut()).for_each(|own| own.resize(minutes, (0, 0)));
        let (mut brokers, before) = (vec![0.0; minutes], self.controller.status().moves);
        for second in 0..60 * minutes {
            self.run_a_second(&|topic| rate(topic, second));
            let used = self.cores.iter().filter(|own| !own.processors.is_empty());
            brokers[second / 60] += used.count() as f64 / 60.0;
        }
        let status = self.controller.status();
        let published = |ledger: &Ledger| {
            let minutes = ledger.minutes.iter().flatten();
            minutes.map(|own| u64::from(own.0)).sum::<u64>()
        };
        (0..6 * PAUSE_SECONDS).for_each(|_| self.run_a_second(&|_| 0.0));
        assert_eq!(self.ledger.processed, published(&self.ledger));
        let minutes = self.ledger.minutes.iter().flatten().filter(|own| own.0 > 0);
        let met = (minutes.clone()).filter(|(all, in_time)| 10 * in_time >= 9 * all);
        Outcome {
            met: met.count() as f64 / minutes.count() as f64,
            brokers,
            moves: status.moves - before,
            headroom: status.headroom,
            messages: self.ledger.processed,
        }
    }

    fn run_a_second(&mut self, rate: &dyn Fn(usize) -> f64) {
        let (start, mut arrivals) = (f64::from(self.second), Vec::new());
        for topic in 0..self.names.len() {
            let (rate, rng) = (rate(topic), &mut self.rng);
            let times = (0..).scan(0.0, |time, _| {
                *time -= (1.0 - rng.f64()).ln() / rate;
                (*time < 1.0).then_some((start + *time, topic))
            });
            arrivals.extend(times);
        }
        arrivals.sort_by(|a, b| b.0.total_cmp(&a.0));
        for hop in 1..=HOPS {
            let end = start + f64::from(hop) / f64::from(HOPS);
            while let Some((due, topic)) = arrivals.pop_if(|(due, _)| *due <= end) {
                self.publish(due, topic);
            }
            self.exchange(end, hop % HOPS_IN_TICK == 0);
        }
        self.second += 1;
    }

    fn publish(&mut self, due: f64, topic: usize) {
        let core = &mut self.cores[self.ledger.homes[topic]];
        core.run_until(due, &mut self.ledger);
        self.ledger.minutes[topic][minute(due)].0 += 1;
        let message = [(topic as u64).to_le_bytes(), due.to_le_bytes()];
        let block = Block::from_iter([message.as_flattened()]);
        (core.broker).publish(core.time(), self.names[topic].clone(), block);
        core.apply_effects();
    }

    fn exchange(&mut self, seconds: f64, is_tick: bool) {
        let now = Duration::from_secs_f64(seconds);
        for core in &mut self.cores {
            core.run_until(seconds, &mut self.ledger);
            core.now = seconds;
            if is_tick {
                core.broker.handle_timeout(now);
                core.apply_effects();
            }
            for frame in core.outbox.drain(..) {
                if let TopicFrame::Relayed(packet) = &frame {
                    core.relayed += packet.len() as u64;
                    (core.broker).handle_uplink(now, UplinkEvent::Relayed(core.relayed));
                }
                (self.controller).handle_link(now, core.index as u64, LinkEvent::Frame(frame));
            }
        }
        if is_tick {
            self.controller.handle_timeout(now);
        }
        for (link, frame) in self.controller.poll_effects(now) {
            let core = &mut self.cores[link as usize];
            core.broker.handle_uplink(now, UplinkEvent::Frame(frame));
            core.apply_effects();
        }
    }
}

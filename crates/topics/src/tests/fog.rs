//! A broker with its own clock, and processors that share one core.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::world::{Flight, STEP};
use crate::broker::{Broker, Effect, Path, Processed};
use crate::message::{Member, Session, UplinkEffect};
use crate::{Block, Delivery, Processing, StreamId};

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
    /// The id of its link to the cloud, and for how long it has been down while it had that.
    pub link: Option<(u32, Duration)>,
    /// The relayed bytes a second that its link carries, and how many it has been given and has carried.
    pub relay_rate: f64,
    pub relayed: (u64, f64),
    /// The share of its core that it really gets, which it does not report.
    pub speed: f64,
    /// One way, to any other node.
    pub delay: Duration,
    pub received: Vec<Delivery>,
    /// What a processor stops with, and what the last one was started with.
    pub state: Bytes,
    pub clock: Duration,
    pub dials: BTreeMap<Session, usize>,
    processors: BTreeMap<StreamId, Processor>,
}

impl Fog {
    pub fn new(index: usize, is_direct: bool, rng: &mut fastrand::Rng) -> Fog {
        let member = Member {
            name: format!("fog-{index}"),
            advertise: is_direct.then(|| index.to_string()),
            cores: 1.0,
            hardware: "virtual".into(),
        };
        Fog {
            broker: Broker::new(member, true, rng.u64(..)),
            is_up: true,
            link: None,
            relay_rate: 1e9,
            relayed: (0, 0.0),
            speed: 1.0,
            delay: STEP,
            received: Vec::new(),
            state: Bytes::new(),
            clock: Duration::from_secs(rng.u64(..100_000)),
            dials: BTreeMap::new(),
            processors: BTreeMap::new(),
        }
    }

    /// Returns what it sends, as the fog with this index.
    pub fn step(&mut self, me: usize, now: Duration, is_tick: bool) -> Vec<Flight> {
        self.compute(now);
        is_tick.then(|| self.broker.handle_timeout(now));
        let mut frames = Vec::new();
        for effect in self.broker.poll_effects(now) {
            match effect {
                Effect::Uplink(
                    UplinkEffect::Send(link, frame) | UplinkEffect::Report(link, frame),
                ) => frames.push(Flight::Up(me, link, frame)),
                Effect::Uplink(_) | Effect::Send(Path::Cloud, _) => {}
                Effect::Send(Path::Accepted(fog), frame) => {
                    frames.push(Flight::Direct(me, fog as usize, frame))
                }
                Effect::Send(Path::Dialed(session), frame) => frames.extend(
                    self.dials
                        .get(&session)
                        .map(|&fog| Flight::Direct(me, fog, frame)),
                ),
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
                    state,
                } => {
                    let processor = Processor {
                        work,
                        ..Processor::default()
                    };
                    self.processors.insert(stream, processor);
                    self.state = state;
                }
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
                self.broker.handle_processed(
                    now,
                    stream,
                    Processed {
                        output: vec![block],
                        cpu: processor.work,
                        ..Processed::default()
                    },
                );
            }
            let has_stopped = processor.is_stopping && processor.job.is_none();
            has_stopped.then(|| self.broker.handle_stopped(now, stream, self.state.clone()));
            !has_stopped
        });
    }
}

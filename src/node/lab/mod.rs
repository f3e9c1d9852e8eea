//! Measures a real broker on this machine: one pinned core, real sockets and real CPU work.
//!
//! Clients run in the same process on another core, so one clock times a message from end to end.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use core_affinity::CoreId;

use super::broker::{ALONE, Authority, Handle, Options, SUBSCRIBER_QUEUE_BYTES, spin};
use crate::topics::message::{Entry, Seat};
use crate::topics::profile::{Outcome, Trial};
use crate::topics::{Block, Processing};
use crate::transport::Security;
use crate::transport::topic::{Publisher, Subscriber};

const ANY_PORT: &str = "tcp://127.0.0.1:0";
const MESSAGE_BYTES: usize = 4_000;
/// The share of a run that is discarded while the queues fill.
const WARM_UP: f64 = 0.2;
const BACKGROUND_SLICE: Duration = Duration::from_millis(10);
/// Subscribers that take longer to connect, or to be sent their backlog, have failed.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Lab {
    broker_core: Option<CoreId>,
    client_core: Option<CoreId>,
}

/// When a message of which topic is due.
type Arrival = (Duration, usize);

impl Lab {
    /// The broker takes the last core that this process may use, and the clients the first.
    pub fn new() -> Self {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        if cores.len() < 2 {
            tracing::warn!(
                "the broker and its clients cannot have a core each, which adds to every latency"
            );
        }
        Lab {
            broker_core: cores.last().copied(),
            client_core: cores.first().copied(),
        }
    }

    /// One outcome for each of the trial's topics. The seed fixes the Poisson arrivals.
    pub fn run(&self, trial: &Trial, length: Duration, seed: u64) -> anyhow::Result<Vec<Outcome>> {
        let broker = self.start_broker(trial)?;
        let publish = broker
            .endpoints
            .publish
            .clone()
            .context("the broker has no publish port")?;
        let subscribe = broker
            .endpoints
            .subscribe
            .clone()
            .context("the broker has no subscribe port")?;
        let arrivals = arrivals(trial, length, seed);
        let run = Run {
            trial,
            start: Instant::now(),
            listening: AtomicUsize::new(0),
            is_over: AtomicBool::new(false),
        };
        let latencies = thread::scope(|scope| {
            let run = &run;
            let listeners: Vec<_> = (0..trial.subscribers)
                .map(|_| {
                    scope.spawn(|| {
                        on_core(self.client_core, || {
                            run.listen(&subscribe, arrivals.len(), length)
                        })
                    })
                })
                .collect();
            scope.spawn(|| on_core(self.broker_core, || run.load_core()));
            let published = scope
                .spawn(|| {
                    on_core(self.client_core, || {
                        run.publish(&publish, &arrivals, length)
                    })
                })
                .join();
            run.is_over
                .fetch_or(!matches!(published, Ok(Ok(()))), Ordering::Relaxed);
            let heard: Vec<_> = listeners
                .into_iter()
                .map(|listener| listener.join())
                .collect();
            run.is_over.store(true, Ordering::Relaxed);
            published.ok().context("the publisher failed")??;
            heard
                .into_iter()
                .map(|heard| heard.ok().context("a subscriber failed")?)
                .collect::<anyhow::Result<Vec<_>>>()
        });
        broker.stop();
        let latencies = latencies?.concat();
        let of_topic = |topic| {
            latencies
                .iter()
                .filter(|sample| sample.0 == topic)
                .map(|sample| sample.1)
                .collect()
        };
        Ok((0..trial.topics.len())
            .map(|topic| Outcome::of(of_topic(topic)))
            .collect())
    }

    fn start_broker(&self, trial: &Trial) -> anyhow::Result<Handle> {
        let entries = trial.topics.iter().zip(0..).map(|(load, stream)| Entry {
            name: stream.to_string(),
            processing: Processing::Work(Duration::from_secs_f64(load.work)),
            seat: Seat {
                stream,
                epoch: 0,
                home: ALONE,
            },
        });
        Handle::start(Options {
            name: "lab".into(),
            authority: Authority::Fixed(entries.collect()),
            publish_listen: Some(ANY_PORT.into()),
            subscribe_listen: Some(ANY_PORT.into()),
            advertise: None,
            broker_listen: None,
            subscriber_queue_bytes: SUBSCRIBER_QUEUE_BYTES as usize,
            cpu_budget: None,
            core: self.broker_core,
            security: Security::default(),
        })
    }
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

fn on_core<T>(core: Option<CoreId>, work: impl FnOnce() -> T) -> T {
    core.map(core_affinity::set_for_current);
    work()
}

fn arrivals(trial: &Trial, length: Duration, seed: u64) -> Vec<Arrival> {
    let (mut rng, mut arrivals) = (fastrand::Rng::with_seed(seed), Vec::new());
    for (topic, load) in trial.topics.iter().enumerate() {
        let times = (0..).scan(0.0, |time, _| {
            *time -= (1.0 - rng.f64()).ln() / load.rate;
            (*time < length.as_secs_f64()).then_some(*time)
        });
        arrivals.extend(times.map(|time| (Duration::from_secs_f64(time), topic)));
    }
    arrivals.sort();
    arrivals
}

struct Run<'a> {
    trial: &'a Trial,
    start: Instant,
    listening: AtomicUsize,
    is_over: AtomicBool,
}

impl Run<'_> {
    /// A payload begins with when it was due, or zero while warming up. So a publisher that is
    /// held back adds to the latency, rather than hiding it.
    fn publish(
        &self,
        endpoint: &str,
        arrivals: &[Arrival],
        length: Duration,
    ) -> anyhow::Result<()> {
        let publishers =
            (0..self.trial.publishers).map(|_| Publisher::new(endpoint, &Security::default()));
        let mut publishers = publishers.collect::<Result<Vec<_>, _>>()?;
        publishers.iter_mut().for_each(Publisher::connect);
        while self.listening.load(Ordering::Relaxed) < self.trial.subscribers {
            ensure!(
                self.start.elapsed() < PATIENCE,
                "the subscribers did not connect"
            );
            thread::sleep(Duration::from_millis(1));
        }
        let (begin, mut payload) = (self.start.elapsed(), [0; MESSAGE_BYTES]);
        for (index, &(due, topic)) in arrivals.iter().enumerate() {
            thread::sleep((begin + due).saturating_sub(self.start.elapsed()));
            let stamp = if due < length.mul_f64(WARM_UP) {
                0.0
            } else {
                (begin + due).as_secs_f64()
            };
            payload[..8].copy_from_slice(&stamp.to_le_bytes());
            publishers[index % self.trial.publishers]
                .send([(topic.to_string().as_bytes(), &Block::from_iter([&payload]))]);
        }
        let lost: u64 = publishers.into_iter().map(Publisher::finish).sum();
        ensure!(lost == 0, "the broker did not take {lost} messages");
        Ok(())
    }

    /// The topic and the latency of each message after the warm-up.
    fn listen(
        &self,
        endpoint: &str,
        mut expected: usize,
        length: Duration,
    ) -> anyhow::Result<Vec<(usize, f64)>> {
        let mut subscriber = Subscriber::new(
            endpoint,
            &Security::default(),
            "".into(),
            Duration::from_millis(100),
        )?;
        let (mut latencies, mut is_listening) = (Vec::new(), false);
        while (expected > 0 || !is_listening) && !self.is_over.load(Ordering::Relaxed) {
            let delivery = subscriber.recv();
            let now = self.start.elapsed();
            ensure!(
                now < PATIENCE + 4 * length,
                "a subscriber still lacks {expected} messages"
            );
            let Some(delivery) = delivery else { continue };
            if !std::mem::replace(&mut is_listening, true) {
                self.listening.fetch_add(1, Ordering::Relaxed);
            }
            expected = expected.saturating_sub(delivery.block.count() as usize);
            let stamps = delivery
                .block
                .messages()
                .filter_map(|payload| payload.first_chunk().copied().map(f64::from_le_bytes));
            latencies.extend(
                stamps
                    .filter(|&due| due > 0.0)
                    .map(|due| (delivery.stream as usize, now.as_secs_f64() - due)),
            );
        }
        Ok(latencies)
    }

    /// Stands for another program on the broker's core.
    fn load_core(&self) {
        while self.trial.background > 0.0 && !self.is_over.load(Ordering::Relaxed) {
            let slice = Instant::now();
            spin(BACKGROUND_SLICE.mul_f64(self.trial.background));
            thread::sleep(BACKGROUND_SLICE.saturating_sub(slice.elapsed()));
        }
    }
}

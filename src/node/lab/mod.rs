//! Measures a real broker on this machine: one pinned core, real sockets and real CPU work.
//!
//! Clients run in the same process on another core, so one clock times a message from end to end.

mod steal;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use core_affinity::CoreId;

use self::steal::Steal;
use super::broker::{ALONE, Authority, Handle, Options, SUBSCRIBER_QUEUE_BYTES, spin};
use super::budget::Budget;
use fogline_topics::message::{Assignment, Entry};
use fogline_topics::profile::{Measured, Outcome, Planned, Trial, WARM_UP};
use fogline_topics::{Block, Processing};
use fogline_transport::Security;
use fogline_transport::topic::{Publisher, Subscriber};

const ANY_PORT: &str = "tcp://127.0.0.1:0";
const MESSAGE_BYTES: usize = 4_000;
/// For how long a run is started again, before the machine is taken to be always so disturbed.
const PERSISTENCE: Duration = Duration::from_secs(120);
const STEAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const BACKGROUND_SLICE: Duration = Duration::from_millis(10);
/// Subscribers that take longer to connect, or to be sent their backlog, have failed.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Lab {
    broker_core: Option<CoreId>,
    client_core: Option<CoreId>,
    most_stolen: Option<f64>,
}

/// When a message of which topic is due.
type Arrival = (Duration, usize);

impl Lab {
    /// The broker takes the last core that this process may use, and the clients the first.
    /// A run starts again if the hypervisor takes more than the share `most_stolen` of the broker's.
    pub fn new(most_stolen: Option<f64>) -> Self {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        if cores.len() < 2 {
            tracing::warn!(
                "the broker and its clients cannot have a core each, which adds to every latency"
            );
        }
        Lab {
            broker_core: cores.last().copied(),
            client_core: cores.first().copied(),
            most_stolen,
        }
    }

    /// The run's id fixes its Poisson arrivals, so starting again cannot pick easier ones.
    pub fn measure(&self, run: Planned, length: Duration) -> anyhow::Result<Measured> {
        let arrivals = arrivals(
            &run.trial,
            length,
            crc32fast::hash(run.id.as_bytes()).into(),
        );
        let until = Instant::now() + PERSISTENCE + 4 * length;
        while Instant::now() < until {
            let (steal, start) = (Steal::on(self.broker_core), Instant::now());
            let is_disturbed = || {
                self.most_stolen
                    .is_some_and(|most| steal.so_far() > length.mul_f64(most))
            };
            let outcomes = self.attempt(&run.trial, &arrivals, length, is_disturbed);
            if let Some(outcomes) = outcomes.with_context(|| format!("run {}", run.id))? {
                let stolen = steal.so_far().div_duration_f64(start.elapsed());
                return Ok(Measured {
                    run,
                    length,
                    stolen,
                    outcomes,
                });
            }
            tracing::info!(
                "the hypervisor disturbed run {}, which starts again",
                run.id
            );
        }
        bail!(
            "the hypervisor took too much of the broker's core for minutes on end; \
             try later, or raise --max-steal"
        )
    }

    /// One outcome for each of the trial's topics, unless it was disturbed.
    fn attempt(
        &self,
        trial: &Trial,
        arrivals: &[Arrival],
        length: Duration,
        is_disturbed: impl Fn() -> bool,
    ) -> anyhow::Result<Option<Vec<Outcome>>> {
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
        let mut is_abandoned = false;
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
            let ((running, ended), publish) = (mpsc::channel::<()>(), &publish);
            let publisher = scope.spawn(move || {
                let _running = running;
                on_core(self.client_core, || run.publish(publish, arrivals, length))
            });
            while !is_abandoned && ended.recv_timeout(STEAL_CHECK_INTERVAL) == Err(Timeout) {
                is_abandoned = is_disturbed();
            }
            run.is_over.store(is_abandoned, Ordering::Relaxed);
            let published = publisher.join();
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
        let outcomes = (0..trial.topics.len()).map(|topic| Outcome::of(of_topic(topic)));
        Ok((!is_abandoned).then(|| outcomes.collect()))
    }

    fn start_broker(&self, trial: &Trial) -> anyhow::Result<Handle> {
        let entries = trial.topics.iter().zip(0..).map(|(load, stream)| Entry {
            name: stream.to_string(),
            processing: Processing::Work(Duration::from_secs_f64(load.work)),
            target: Duration::MAX,
            assignment: Assignment {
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
            shares: Budget::default().topic_shares(u64::MAX),
            budget: Default::default(),
            core: self.broker_core,
            security: Security::default(),
        })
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
        let goes_on = || !self.is_over.load(Ordering::Relaxed);
        while self.listening.load(Ordering::Relaxed) < self.trial.subscribers && goes_on() {
            ensure!(
                self.start.elapsed() < PATIENCE,
                "the subscribers did not connect"
            );
            thread::sleep(Duration::from_millis(1));
        }
        let (begin, mut payload) = (self.start.elapsed(), [0; MESSAGE_BYTES]);
        for (index, &(due, topic)) in arrivals.iter().enumerate().take_while(|_| goes_on()) {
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
            Duration::from_millis(20),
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

//! Measures a real broker on this machine: one pinned core, real sockets and real CPU work.
//!
//! Clients run in the same process on another core, so one clock times a message from end to end.

mod clients;
mod steal;

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use core_affinity::CoreId;

use self::clients::Run;
use self::steal::Steal;
use super::broker::{ALONE, Authority, Handle, Options, SUBSCRIBER_QUEUE_BYTES};
use super::budget::Budget;
use fogline_topics::Processing;
use fogline_topics::message::{Assignment, Entry};
use fogline_topics::model::Load;
use fogline_topics::profile::{Measured, Outcome, Planned, Trial};
use fogline_transport::Security;

const ANY_PORT: &str = "tcp://127.0.0.1:0";
/// For how long a run is started again, before the machine is taken to be always so disturbed.
const PERSISTENCE: Duration = Duration::from_secs(120);
const STEAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct Lab {
    broker_core: Option<CoreId>,
    client_core: Option<CoreId>,
    most_stolen: Option<f64>,
}

/// When each message of one topic is due.
type Arrivals = Vec<Duration>;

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
        arrivals: &[Arrivals],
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
        let run = Run::new(trial, length);
        let latencies = thread::scope(|scope| {
            let (run, subscribe) = (&run, &subscribe);
            let expected = arrivals.iter().map(Vec::len).sum();
            let listen = move || on_core(self.client_core, || run.listen(subscribe, expected));
            let listeners = Vec::from_iter((0..trial.subscribers).map(|_| scope.spawn(listen)));
            scope.spawn(|| on_core(self.broker_core, || run.load_core()));
            let ((running, ended), publish) = (mpsc::channel::<()>(), &publish);
            let publishers = arrivals.iter().enumerate().map(move |(topic, arrivals)| {
                let running = running.clone();
                scope.spawn(move || {
                    let _running = running;
                    on_core(self.client_core, || run.publish(publish, topic, arrivals))
                })
            });
            let publishers = Vec::from_iter(publishers);
            while !is_abandoned && ended.recv_timeout(STEAL_CHECK_INTERVAL) == Err(Timeout) {
                is_abandoned = is_disturbed();
            }
            run.is_over.store(is_abandoned, Ordering::Relaxed);
            let published = Vec::from_iter(publishers.into_iter().map(|thread| thread.join()));
            let published = (published.into_iter())
                .try_for_each(|result| result.ok().context("a publisher failed")?);
            (run.is_over).fetch_or(published.is_err(), Ordering::Relaxed);
            let heard: Vec<_> = listeners
                .into_iter()
                .map(|listener| listener.join())
                .collect();
            run.is_over.store(true, Ordering::Relaxed);
            published?;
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

fn arrivals(trial: &Trial, length: Duration, seed: u64) -> Vec<Arrivals> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let poisson = |load: &Load| {
        let times = (0..).scan(0.0, |time, _| {
            *time -= (1.0 - rng.f64()).ln() / load.rate;
            (*time < length.as_secs_f64()).then_some(*time)
        });
        times.map(Duration::from_secs_f64).collect()
    };
    trial.topics.iter().map(poisson).collect()
}

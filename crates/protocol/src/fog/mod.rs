//! The fog's side of the protocol. It keeps nothing that the edges cannot send again.

mod edges;
mod pipeline;
mod quota;
mod reports;
mod scrapes;
mod sending;
mod topics;
mod uplink;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use self::edges::LinkedEdge;
pub use self::edges::MAX_EDGES;
pub use self::quota::{Quota, QuotaRule, Usage};
use self::scrapes::Scrapes;
use self::topics::BrokerLink;
use self::uplink::Uplink;
use super::cores::Cores;
use super::frame::{Reason, Stream};
use super::half::{Stopwatch, time_slice};
use super::link::{DialEffect, Dialing, Link, Listening, PeerId};
use super::message::{FogHello, Hello, Slot};
use super::meters::OperatorMeters;
use super::packets::Framing;
use super::shipped_job::JobParts;
use super::status::{FogCounters, FogStatus};
use fogline_base::timer::IdleTimer;
use fogline_scheduler::Capacity;

/// Edges get no more credit while this much waits for the uplink.
const MAX_QUEUED_BYTES: u64 = 256_000;

pub struct FogConfig {
    pub name: String,
    /// How many clouds it may dial.
    pub clouds: usize,
    pub link_timeout: Duration,
    /// The longest that a link with nothing to do stays silent.
    pub keepalive: Duration,
    /// Random for each process.
    pub process: u64,
    pub stopwatch: Stopwatch,
    pub cores: Cores,
    pub framing: Framing,
}

pub struct FogEffects {
    pub to_cloud: Vec<DialEffect>,
    pub to_edges: Vec<(PeerId, Bytes)>,
}

pub struct Fog {
    config: FogConfig,
    dialing: Dialing,
    /// Set from the cloud's welcome until the link ends.
    uplink: Option<Uplink>,
    /// The last job, so that no link need carry it again.
    job: JobParts,
    next_slot: Slot,
    scrapes: Scrapes,
    broker: BrokerLink,
    pub quota: Option<Quota>,
    is_stopping: bool,
    /// The latest term of any cloud, and when its link was last up.
    term: (u64, Duration),
    listening: Listening,
    edges: BTreeMap<PeerId, LinkedEdge>,
    last_trouble: Option<Reason>,
    counters: FogCounters,
    meters: OperatorMeters,
    idle: IdleTimer,
}

impl Fog {
    pub fn new(config: FogConfig, quota: Option<Quota>) -> Self {
        let (timeout, framing) = (config.link_timeout, config.framing);
        Fog {
            dialing: Dialing::new(
                config.clouds,
                timeout,
                config.keepalive / 4,
                framing,
                config.process,
            ),
            uplink: None,
            term: (0, Duration::ZERO),
            job: JobParts::default(),
            next_slot: 0,
            scrapes: Scrapes::default(),
            broker: BrokerLink::default(),
            quota,
            is_stopping: false,
            listening: Listening::new(timeout, framing),
            edges: BTreeMap::new(),
            last_trouble: None,
            counters: FogCounters::default(),
            meters: OperatorMeters::default(),
            idle: IdleTimer::new(timeout),
            config,
        }
    }

    /// Runs the batches that have come. `capacity` is asked only once a period.
    pub fn handle_timeout(&mut self, now: Duration, capacity: impl FnOnce() -> Capacity) {
        self.idle.note_timeout(now);
        if let Some(uplink) = &mut self.uplink {
            let slice = time_slice(self.config.link_timeout, now, self.broker.last_relayed);
            uplink.pipeline.tick(slice, &mut self.counters);
            uplink.pipeline.set_timers(now);
            uplink.arrivals.bursts += u64::from(std::mem::take(&mut uplink.has_new_rows));
            if now >= uplink.reports.next_sample {
                let capacity = capacity();
                let half = uplink.pipeline.take_sample(now, capacity.memory_bytes);
                self.meters.add_samples([&half], capacity.speed);
                uplink.reports.add_sample(now, &half, capacity);
            }
        }
        self.count_quota(now);
        let may_dial = self.quota.as_ref().is_none_or(|quota| quota.may_dial(now));
        let hello = || {
            may_dial.then(|| {
                Hello::Fog(FogHello {
                    name: self.config.name.clone(),
                    process: self.config.process,
                    parts: self.job.digests.clone(),
                })
            })
        };
        if let Err(reason) = self.dialing.keep_up(now, hello) {
            self.handle_cloud_close(now, reason);
        }
        self.drop_stale_edges(now);
        self.fetch_statuses(now);
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self, now: Duration) -> Duration {
        let Some(uplink) = &self.uplink else {
            return self.idle.deadline(now, self.dialing.next_step(now));
        };
        if self.is_behind() {
            return now;
        }
        let paced = self.dialing.link().and_then(Link::paced_until);
        // A flush that is overdue waits for the link.
        let flush = uplink.pipeline.next_flush().filter(|due| *due > now);
        let timers = [
            flush,
            paced.map(|due| due.max(now + Duration::from_micros(1))),
        ];
        let due = (timers.into_iter().flatten()).fold(uplink.reports.next_sample, Duration::min);
        self.idle.deadline(now, due)
    }

    /// Whether batches are waiting for the next timeout, because time ran out.
    pub fn is_behind(&self) -> bool {
        self.uplink
            .as_ref()
            .is_some_and(|uplink| uplink.pipeline.is_behind())
    }

    /// Hands over what the partials hold, and sends the edges away. The link stays for the broker.
    pub fn stop(&mut self, now: Duration) {
        self.is_stopping = true;
        self.close_edges_where(now, &Reason::Leaving, |_| true);
        (self.uplink.iter_mut()).for_each(|uplink| uplink.reports.is_wanted = true);
    }

    /// Stops, and tells the cloud that this process is about to end.
    pub fn leave(&mut self, now: Duration) -> FogEffects {
        self.stop(now);
        let mut effects = self.poll_effects(now);
        self.dialing.close(now, &Reason::Leaving);
        effects.to_cloud.extend(self.dialing.take_effects(now));
        self.count_quota(now);
        effects
    }

    pub fn poll_effects(&mut self, now: Duration) -> FogEffects {
        let to_cloud = self.transmit(now);
        let queued = self
            .dialing
            .link()
            .map(|link| link.queued_bytes(Stream::Rows));
        let pending = (self.uplink.as_ref()).map(|uplink| uplink.pipeline.pending_bytes());
        let accepting =
            queued.unwrap_or(0) + pending.unwrap_or(0) < MAX_QUEUED_BYTES && !self.is_behind();
        FogEffects {
            to_cloud,
            to_edges: self.listening.take_frames(now, accepting),
        }
    }

    pub fn status(&self, now: Duration) -> FogStatus {
        let pipeline = self.uplink.as_ref().map(|uplink| &uplink.pipeline);
        FogStatus {
            broker: Default::default(),
            edge: None,
            connected: pipeline.is_some(),
            operators: pipeline.map_or(0, |pipeline| pipeline.cut().len()),
            edges: self.edges.len(),
            backlog_bytes: self.backlog_bytes(now),
            state_bytes: pipeline.map_or(0, |pipeline| pipeline.state_bytes() as u64),
            counters: FogCounters {
                billed_bytes: self.dialing.billed(),
                ..self.counters
            },
            quota: self.quota.as_ref().map(Quota::status),
            operator_totals: self.meters.totals().to_vec(),
        }
    }
}

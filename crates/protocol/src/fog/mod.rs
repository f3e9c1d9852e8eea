//! The fog's side of the protocol. It keeps nothing that the edges cannot send again.

mod edges;
mod pipeline;
mod scrapes;
mod uplink;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use self::edges::LinkedEdge;
use self::uplink::Uplink;
use super::cores::Cores;
use super::frame::Reason;
use super::half::{Stopwatch, time_slice};
use super::link::{DialEffect, Dialing, Link, Listening, PeerId};
use super::message::{FogHello, Hello};
use super::meters::OperatorMeters;
use super::status::{FogCounters, FogStatus};
use fogline_base::timer::{IdleTimer, PACING_TICK, TICK};
use fogline_scheduler::Capacity;

/// Edges get no more credit while this much waits for the uplink.
const MAX_QUEUED_BYTES: u64 = 256_000;

pub struct FogConfig {
    pub name: String,
    /// How many clouds it may dial.
    pub clouds: usize,
    pub link_timeout: Duration,
    /// Random for each process.
    pub process: u64,
    pub stopwatch: Stopwatch,
    pub cores: Cores,
    /// The bytes that the transport puts around a frame of a given length.
    pub framing: fn(usize) -> u64,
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
    /// Its share of a hard cap. It outlasts the link, as the broker's connection may.
    limit: Option<f64>,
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
    pub fn new(config: FogConfig) -> Self {
        Fog {
            dialing: Dialing::new(config.clouds, config.link_timeout, config.process),
            uplink: None,
            term: (0, Duration::ZERO),
            limit: None,
            listening: Listening::new(config.link_timeout),
            edges: BTreeMap::new(),
            last_trouble: None,
            counters: FogCounters::default(),
            meters: OperatorMeters::default(),
            idle: IdleTimer::new(config.link_timeout),
            config,
        }
    }

    /// Runs the batches that have come. `capacity` is asked only when a report is due.
    pub fn handle_timeout(&mut self, now: Duration, capacity: impl FnOnce() -> Capacity) {
        self.idle.note_timeout(now);
        if let Some(uplink) = &mut self.uplink {
            let slice = time_slice(self.config.link_timeout);
            uplink.pipeline.tick(slice, &mut self.counters);
            uplink.pipeline.flush_overdue(now, &mut self.counters);
        }
        let FogConfig { name, process, .. } = &self.config;
        let hello = || {
            Hello::Fog(FogHello {
                name: name.clone(),
                process: *process,
            })
        };
        if let Err(reason) = self.dialing.keep_up(now, hello) {
            self.handle_cloud_close(now, reason);
        }
        self.drop_stale_edges(now);
        self.report(now, capacity);
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self, now: Duration) -> Duration {
        let next_flush = self
            .uplink
            .as_ref()
            .and_then(|uplink| uplink.pipeline.next_flush());
        match self.next_report().into_iter().chain(next_flush).min() {
            _ if self.is_pacing() => now + PACING_TICK,
            // Under a hard cap, the broker's allowance is renewed on every tick.
            Some(due) if !self.is_behind() && self.limit.is_none() => self.idle.deadline(now, due),
            _ => now + TICK,
        }
    }

    /// Whether batches are waiting for the next timeout, because time ran out.
    pub fn is_behind(&self) -> bool {
        self.uplink
            .as_ref()
            .is_some_and(|uplink| uplink.pipeline.is_behind())
    }

    /// Whether frames are waiting on the pace, and so on the clock alone.
    fn is_pacing(&self) -> bool {
        self.dialing
            .link()
            .is_some_and(|link| link.is_paced() && (link.queued_bytes() > 0 || link.has_urgent()))
    }

    /// The bytes a second that its broker may send: half of the share while rows wait too, and
    /// never all of it, since reports need room.
    pub fn broker_limit(&self) -> Option<f64> {
        let part = if self.is_pacing() { 0.5 } else { 0.9 };
        self.limit.map(|limit| part * limit)
    }

    /// The stream makes do with what the broker leaves.
    pub fn pay_for_broker(&mut self, wire_bytes: u64) {
        if let Some(link) = self.dialing.link_mut() {
            link.charge(wire_bytes);
        }
    }

    /// Hands over what the partials hold, and tells every peer that this process is stopping.
    pub fn leave(&mut self, now: Duration) -> FogEffects {
        for peer in self.edges.keys().copied().collect::<Vec<_>>() {
            self.handle_edge_close(now, peer, Reason::Leaving);
        }
        let mut effects = self.poll_effects(now);
        self.dialing.close(now, &Reason::Leaving);
        effects.to_cloud.extend(self.dialing.take_effects(now));
        effects
    }

    pub fn poll_effects(&mut self, now: Duration) -> FogEffects {
        if let (Some(uplink), Some(link)) = (&mut self.uplink, self.dialing.link_mut()) {
            uplink
                .pipeline
                .take_messages()
                .iter()
                .for_each(|message| link.send(message));
        }
        let to_cloud = self.dialing.take_effects(now);
        let accepting = self.dialing.link().map_or(0, Link::queued_bytes) < MAX_QUEUED_BYTES
            && !self.is_behind();
        FogEffects {
            to_cloud,
            to_edges: self.listening.take_frames(now, accepting),
        }
    }

    pub fn status(&self) -> FogStatus {
        let pipeline = self.uplink.as_ref().map(|uplink| &uplink.pipeline);
        FogStatus {
            broker: Default::default(),
            connected: pipeline.is_some(),
            operators: pipeline.map_or(0, |pipeline| pipeline.cut().len()),
            edges: self.edges.len(),
            backlog_bytes: self.dialing.link().map_or(0, Link::backlog_bytes),
            state_bytes: pipeline.map_or(0, |pipeline| pipeline.state_bytes() as u64),
            counters: self.counters,
            operator_totals: self.meters.totals().to_vec(),
        }
    }
}

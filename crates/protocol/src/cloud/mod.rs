//! The cloud's side of the protocol: the other half of every fog's copy, the global part, the
//! scheduler and checkpoints.

mod commands;
mod copy;
mod edge_registry;
mod fogs;
mod history;
mod ledger;
mod placement;
mod queries;
mod replanning;
mod saving;
mod scrapes;
mod summary;
mod working;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use fogline_base::timer::{IdleTimer, TICK};
use fogline_operators::Batch;

pub use self::copy::LaneBatches;
use self::edge_registry::EdgeRegistry;
use self::fogs::{FogTotals, Session};
use self::history::History;
pub use self::history::Past;
use self::ledger::Ledger;
use self::placement::Placement;
use self::queries::QueryMeter;
use self::replanning::NextJob;
use self::saving::Covered;
pub use self::scrapes::{ScrapeError, Scraped};
use self::working::Work;
use super::checkpoint::{self, Checkpoint};
use super::cores::Cores;
use super::frame::Reason;
use super::half::Stopwatch;
use super::link::{Listening, MAX_MESSAGE_BYTES, PeerId};
use super::loaded_job::LoadedJob;
use super::message::{CloudToFog, JobText};
use super::meters::OperatorMeters;
use super::status::{CloudCounters, Moves};
use fogline_base::encoding::DecodeError;
use fogline_base::units::ByteSize;
use fogline_plan::engine::{EngineError, Global};
use fogline_plan::graph::Job;
use fogline_scheduler::{Scheduler, Settings};

/// Edges are told the time again when the cloud's clock has moved this far from what they heard.
const CLOCK_STEP_MICROS: u64 = 1_000_000;

/// And this often, since their own clocks drift by up to a millisecond in that time.
const CLOCK_INTERVAL: Duration = Duration::from_secs(10);

/// The most that a job's encoded lookup tables may take.
pub const MAX_LOOKUP_BYTES: usize = MAX_MESSAGE_BYTES / 2;

#[derive(Clone)]
pub struct CloudConfig {
    pub settings: Settings,
    pub expected_edges: usize,
    pub max_wait: Option<Duration>,
    pub link_timeout: Duration,
    pub checkpoint_interval: Duration,
    /// For the global part.
    pub state_limit: ByteSize,
    /// Whether the lanes go to another engine, in place of the global part.
    pub hands_off: bool,
    /// Set if clouds take turns.
    pub term: Option<u64>,
    pub stopwatch: Stopwatch,
    pub cores: Cores,
    /// The bytes that the transport puts around a frame of a given length.
    pub framing: fn(usize) -> u64,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the checkpoint's state is damaged: {0}")]
    Damaged(#[from] DecodeError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error("the lookup tables take {0} bytes when encoded, and the limit is {MAX_LOOKUP_BYTES}")]
    LookupsTooLarge(usize),
}

/// What has become final.
pub enum Finalized<'a> {
    /// Each batch with the index of its query.
    Rows(Vec<(usize, Batch)>),
    /// In a hand-off, what has come down the lanes, and their watermarks after it.
    Lanes(LaneBatches, &'a [i64]),
}

pub struct Cloud {
    config: CloudConfig,
    loaded: LoadedJob,
    job_text: JobText,
    ledger: Ledger,
    placement: Placement,
    listening: Listening,
    sessions: BTreeMap<PeerId, Session>,
    work: Work,
    fog_totals: BTreeMap<String, FogTotals>,
    queries: Vec<QueryMeter>,
    /// Of the halves that run here.
    replica_meters: OperatorMeters,
    /// The wall clock minus the monotonic one, in microseconds.
    clock_offset: Option<i64>,
    clock_told: Duration,
    idle: IdleTimer,
    checkpoint_asked: bool,
    next_checkpoint: Duration,
    saving: Option<Covered>,
    next_job: Option<NextJob>,
    done_since: Option<Duration>,
}

impl Cloud {
    /// `saved` may be of another job: what the two share keeps its state, and the rest is dropped.
    pub fn new(
        now: Duration,
        config: CloudConfig,
        loaded: LoadedJob,
        saved: Option<Checkpoint>,
    ) -> Result<Self, StartError> {
        let job = loaded.job.clone();
        let job_text = loaded.to_text();
        let lookup_bytes = job_text.lookups.iter().map(|(_, rows)| rows.len()).sum();
        if lookup_bytes > MAX_LOOKUP_BYTES {
            return Err(StartError::LookupsTooLarge(lookup_bytes));
        }
        let settings = saved
            .as_ref()
            .map_or(config.settings, |saved| saved.settings(config.settings));
        let mut scheduler = Scheduler::new(job.replicable().clone(), settings);
        let of_this_job = saved.iter().filter(|saved| saved.job.sql == job_text.sql);
        let cuts = of_this_job.flat_map(|saved| saved.cuts.iter().cloned());
        let carried = cuts
            .filter(|(_, cut)| job.replicable().is_cut(cut))
            .collect();
        let mut fog_totals = BTreeMap::new();
        let (mut global, edges, latest_watermark) = match saved {
            None => (
                Global::new(job.clone(), &loaded.lookups)?,
                Vec::new(),
                i64::MIN,
            ),
            Some(saved) => {
                for (fog, pin) in saved.pins {
                    scheduler.pin(&fog, pin);
                    fog_totals.insert(fog, FogTotals::default());
                }
                let state = checkpoint::load_operators(saved.operators)?;
                let seen = latest_trusted_time(&job, saved.latest_watermark);
                (
                    Global::restore(job.clone(), &loaded.lookups, state, seen)?,
                    saved.edges,
                    saved.latest_watermark,
                )
            }
        };
        global.limit_state(config.state_limit);
        global.meter(config.stopwatch.cpu_time);
        let mut replica_meters = OperatorMeters::default();
        replica_meters.follow(&job);
        Ok(Cloud {
            ledger: Ledger {
                global,
                edge_registry: EdgeRegistry::new(
                    now,
                    &job,
                    edges,
                    config.expected_edges,
                    config.max_wait,
                ),
                latest_watermark,
                watermarks: vec![i64::MIN; job.lanes().len()],
                causes: vec![None; job.lanes().len()],
                handed: config.hands_off.then(Vec::new),
                dirty: true,
                counters: CloudCounters::default(),
                job: job.clone(),
            },
            placement: Placement {
                scheduler,
                carried,
                moves: Moves::default(),
                decisions: VecDeque::new(),
                history: History::default(),
                next_round: now,
            },
            listening: Listening::new(config.link_timeout),
            sessions: BTreeMap::new(),
            work: Work::default(),
            fog_totals,
            queries: vec![QueryMeter::new(now); job.queries().len()],
            replica_meters,
            clock_offset: None,
            clock_told: now,
            idle: IdleTimer::new(config.link_timeout),
            checkpoint_asked: false,
            next_checkpoint: now,
            saving: None,
            next_job: None,
            done_since: None,
            job_text,
            loaded,
            config,
        })
    }

    pub fn loaded_job(&self) -> &LoadedJob {
        &self.loaded
    }

    /// `wall` is the time of day in microseconds since 1970. No timer depends on it.
    pub fn handle_timeout(&mut self, now: Duration, wall: i64) {
        self.idle.note_timeout(now);
        self.catch_up(now);
        let has_jumped = self
            .wall_time(now)
            .is_none_or(|told| told.abs_diff(wall) > CLOCK_STEP_MICROS);
        if has_jumped || now.saturating_sub(self.clock_told) >= CLOCK_INTERVAL {
            self.clock_told = now;
            self.clock_offset = Some(wall.saturating_sub(now.as_micros() as i64));
            for &peer in self.sessions.keys() {
                self.listening.send(peer, &CloudToFog::Time(wall));
            }
        }
        for peer in self.listening.stalled(now) {
            self.handle_close(now, peer, Reason::Silent);
        }
        self.schedule(now);
    }

    /// Whether batches are waiting for the next timeout, because time ran out.
    pub fn is_behind(&self) -> bool {
        self.work.is_behind()
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self, now: Duration) -> Duration {
        if self.is_behind() {
            return now + TICK;
        }
        let may_save = self.ledger.dirty && self.saving.is_none();
        let checkpoint = if may_save {
            self.next_checkpoint
        } else {
            Duration::MAX
        };
        self.idle.deadline(now, self.next_round().min(checkpoint))
    }

    fn wall_time(&self, now: Duration) -> Option<i64> {
        self.clock_offset
            .map(|offset| offset.saturating_add(now.as_micros() as i64))
    }

    pub fn poll_results(&mut self, now: Duration) -> Finalized<'_> {
        self.settle_steps();
        self.ledger.advance(now);
        let mut results = self.ledger.global.take_results();
        self.meter_queries(now, &results);
        self.follow_next_job(now, &mut results);
        let finished = self.ledger.edge_registry.all_finished();
        if finished && self.is_saved() {
            self.done_since.get_or_insert(now);
        } else {
            self.done_since = None;
            self.checkpoint_asked |= finished;
        }
        match &mut self.ledger.handed {
            Some(batches) => Finalized::Lanes(std::mem::take(batches), &self.ledger.watermarks),
            None => Finalized::Rows(results),
        }
    }

    /// While not `accepting`, fogs get no new credit, which pushes back as far as the sources.
    pub fn poll_effects(&mut self, now: Duration, accepting: bool) -> Vec<(PeerId, Bytes)> {
        self.listening
            .take_frames(now, accepting && !self.work.is_behind())
    }

    /// Whether every window is written, and the edges know it or have had time to learn it.
    pub fn may_exit(&self, now: Duration) -> bool {
        self.done_since.is_some_and(|since| {
            self.ledger.edge_registry.all_said_goodbye()
                || now.saturating_sub(since) > self.config.link_timeout * 2
        })
    }

    /// Ends every link, because this process is stopping.
    pub fn leave(&mut self, now: Duration) {
        for peer in std::mem::take(&mut self.sessions).into_keys() {
            self.listening.close(now, peer, Reason::Leaving);
        }
    }
}

/// A watermark trails its edge's trusted time by the table's `max_delay`.
fn latest_trusted_time(job: &Job, watermark: i64) -> i64 {
    let delay = job
        .tables()
        .iter()
        .map(|table| table.max_delay)
        .max()
        .unwrap_or_default();
    match watermark {
        i64::MIN => i64::MIN,
        _ => watermark.saturating_add(delay.as_micros().try_into().unwrap_or(i64::MAX)),
    }
}

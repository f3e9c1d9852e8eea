//! The cloud's side of the protocol: the other half of every fog's copy, the global part, the
//! scheduler and checkpoints.

mod commands;
mod copy;
mod edge_queries;
mod edge_registry;
mod fogs;
mod history;
mod late;
mod ledger;
mod placement;
mod queries;
mod replanning;
mod roster;
mod samples;
mod saving;
mod scrapes;
mod sessions;
mod summary;
mod topics;
mod waits;
mod working;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use fogline_base::timer::{IdleTimer, TICK};

pub use self::copy::LaneBatches;
use self::history::History;
pub use self::history::Past;
use self::ledger::Ledger;
use self::placement::Placement;
use self::queries::QueryMeter;
use self::replanning::NextJob;
use self::samples::Samples;
pub use self::samples::TableSample;
pub use self::saving::DueCheckpoint;
use self::saving::{Covered, Journaling};
pub use self::scrapes::{ScrapeError, Scraped};
pub use self::sessions::MAX_FOG_NAMES;
use self::sessions::{FogTotals, Session};
use self::working::Work;
use super::checkpoint::Checkpoint;
use super::cores::Cores;
use super::frame::Reason;
use super::half::Stopwatch;
use super::link::{CLOCK_STEP_MICROS, Listening, MAX_MESSAGE_BYTES, PeerId};
use super::loaded_job::LoadedJob;
use super::meters::OperatorMeters;
use super::packets::Framing;
use super::shipped_job::JobParts;
use super::status::{JobChangeSummary, Moves};
use fogline_base::units::ByteSize;
use fogline_plan::engine::{Change, EngineError, Global, Retention};
use fogline_scheduler::Settings;
use fogline_topics::message::LinkEvent;

/// The time of day is read again this often, and whenever it has jumped.
const CLOCK_INTERVAL: Duration = Duration::from_secs(10);

/// The most that a job's encoded lookup tables may take.
pub const MAX_LOOKUP_BYTES: usize = MAX_MESSAGE_BYTES / 2;

#[derive(Clone)]
pub struct CloudConfig {
    pub settings: Settings,
    pub expected_edges: usize,
    /// How long a window waits for other edges once one has passed it. `None` is for ever.
    pub max_wait: Option<Duration>,
    pub retention: Retention,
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
    pub framing: Framing,
    /// How many may be connected at once.
    pub max_fogs: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error("the lookup tables take {0} bytes when encoded, and the limit is {MAX_LOOKUP_BYTES}")]
    LookupsTooLarge(usize),
}

/// What has become final.
pub enum Finalized<'a> {
    /// Each with the index of its query, and the global part that they are from.
    Changes(Vec<(usize, Change)>, &'a mut Global),
    /// In a hand-off, what has come down the lanes, and their watermarks after it.
    Lanes(LaneBatches, &'a [i64]),
}

pub struct Cloud {
    config: CloudConfig,
    loaded: LoadedJob,
    job_parts: JobParts,
    ledger: Ledger,
    placement: Placement,
    listening: Listening,
    sessions: BTreeMap<PeerId, Session>,
    work: Work,
    fog_totals: BTreeMap<String, FogTotals>,
    queries: Vec<QueryMeter>,
    samples: Samples,
    /// The latest, oldest first.
    job_changes: VecDeque<JobChangeSummary>,
    /// Of the halves that run here.
    replica_meters: OperatorMeters,
    /// The wall clock minus the monotonic one, in microseconds.
    clock_offset: Option<i64>,
    clock_set: Duration,
    topic_events: Vec<(PeerId, LinkEvent)>,
    idle: IdleTimer,
    checkpoint_asked: bool,
    next_checkpoint: Duration,
    saving: Option<Covered>,
    journaling: Journaling,
    next_late_rows: Duration,
    next_job: Option<NextJob>,
    done_since: Option<Duration>,
    is_stopping: bool,
}

impl Cloud {
    /// `global` is that of `loaded`. `saved` may be of another job, and the edges' progress is kept
    /// for the lanes that the two share.
    pub fn new(
        now: Duration,
        config: CloudConfig,
        loaded: LoadedJob,
        global: Global,
        saved: Option<Checkpoint>,
    ) -> Result<Self, StartError> {
        let (job, job_parts) = (loaded.job.clone(), checked_parts(&loaded)?);
        let scheduler = placement::resume(&job, config.settings, saved.as_ref());
        let saved = saved.unwrap_or_default();
        let pinned = saved.pins.into_iter();
        let fog_totals = pinned.map(|(fog, _)| (fog, FogTotals::default())).collect();
        let mut replica_meters = OperatorMeters::default();
        replica_meters.follow(&job);
        let mut cloud = Cloud {
            samples: Samples::default(),
            job_changes: VecDeque::new(),
            ledger: Ledger::new(now, &config, global, saved.edges, saved.progress),
            journaling: Journaling::new(now),
            next_late_rows: now,
            placement: Placement {
                scheduler,
                moves: Moves::default(),
                decisions: VecDeque::new(),
                history: History::default(),
                next_round: now,
                has_newcomers: false,
                next_newcomers: now,
            },
            listening: Listening::new(config.link_timeout, config.framing),
            sessions: BTreeMap::new(),
            work: Work::default(),
            fog_totals,
            queries: vec![QueryMeter::new(now); job.queries().len()],
            replica_meters,
            clock_offset: None,
            clock_set: now,
            topic_events: Vec::new(),
            idle: IdleTimer::new(config.link_timeout),
            checkpoint_asked: false,
            next_checkpoint: now,
            saving: None,
            next_job: None,
            done_since: None,
            is_stopping: false,
            job_parts,
            loaded,
            config,
        };
        cloud.restore_roster(saved.fogs);
        Ok(cloud)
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
        if has_jumped || now.saturating_sub(self.clock_set) >= CLOCK_INTERVAL {
            self.clock_set = now;
            self.clock_offset = Some(wall.saturating_sub(now.as_micros() as i64));
            self.listening.set_time(now, wall);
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
        if self.can_work_at_once() {
            return now;
        }
        if self.is_behind() {
            return now + TICK;
        }
        let may_save = self.ledger.dirty && self.saving.is_none();
        let checkpoint = if may_save {
            self.next_checkpoint
        } else {
            Duration::MAX
        };
        self.idle.deadline(
            now,
            [checkpoint, self.next_repair(), self.ledger.next_refresh]
                .into_iter()
                .fold(self.next_round(), Ord::min),
        )
    }

    fn wall_time(&self, now: Duration) -> Option<i64> {
        self.clock_offset
            .map(|offset| offset.saturating_add(now.as_micros() as i64))
    }

    /// Windows close only while the caller `has_room` for more results.
    pub fn poll_results(&mut self, now: Duration, has_room: bool) -> Finalized<'_> {
        self.follow_next_job(now);
        self.settle_steps();
        if now >= self.next_late_rows {
            self.next_late_rows = now + late::INTERVAL;
            self.fetch_late_rows();
        }
        if has_room {
            self.ledger.advance(now, self.wall_time(now));
            self.ledger.dirty |= self.ledger.global.check_state_limit();
        }
        let mut changes = self.ledger.global.take_changes();
        // The next job makes them again, from the checkpoint that is being saved.
        if self.next_job.is_some() {
            changes.clear();
            self.ledger.global.take_set_aside();
        }
        self.meter_queries(now, &changes);
        let is_settled = has_room && !self.owes_results();
        let finished = self.ledger.edge_registry.all_finished() && is_settled;
        if finished && self.is_saved() {
            self.done_since.get_or_insert(now);
        } else {
            self.done_since = None;
            self.checkpoint_asked |= finished;
        }
        match &mut self.ledger.handed {
            Some(batches) => Finalized::Lanes(std::mem::take(batches), &self.ledger.watermarks),
            None => Finalized::Changes(changes, &mut self.ledger.global),
        }
    }

    /// While not `accepting`, fogs get no new credit, which pushes back as far as the sources.
    pub fn poll_effects(&mut self, now: Duration, accepting: bool) -> Vec<(PeerId, Bytes)> {
        let is_behind = self.work.is_behind() || self.ledger.global.is_closing();
        self.listening
            .take_frames(now, accepting && !is_behind && !self.is_stopping)
    }

    /// Whether every window is written, and the edges know it or have had time to learn it.
    pub fn may_exit(&self, now: Duration) -> bool {
        self.done_since.is_some_and(|since| {
            self.ledger.edge_registry.all_said_goodbye()
                || now.saturating_sub(since) > self.config.link_timeout * 2
        })
    }

    /// Takes no more rows, because this process is stopping. The links stay for the brokers.
    pub fn stop(&mut self) {
        self.flush_own_halves();
        self.is_stopping = true;
    }

    /// Ends every link.
    pub fn leave(&mut self, now: Duration) {
        for peer in std::mem::take(&mut self.sessions).into_keys() {
            self.listening.close(now, peer, Reason::Leaving);
        }
    }

    /// Moves what its halves of the partials hold into the global part, where a checkpoint finds it.
    pub fn flush_own_halves(&mut self) {
        self.settle_steps();
        for session in self.sessions.values_mut() {
            session.copy.flush_own_half(&mut self.ledger);
        }
    }
}

/// The job as it is shipped, unless it is too large for that.
fn checked_parts(loaded: &LoadedJob) -> Result<JobParts, StartError> {
    let text = loaded.to_text();
    match text.lookups.iter().map(|(_, rows)| rows.len()).sum() {
        bytes if bytes > MAX_LOOKUP_BYTES => Err(StartError::LookupsTooLarge(bytes)),
        _ => Ok(JobParts::new(text)),
    }
}

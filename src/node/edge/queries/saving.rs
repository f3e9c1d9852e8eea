//! When an edge's queries are checkpointed and repaired.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tracing::error;

use super::engine::Engine;
use super::{Synced, synced_through};
use crate::node::cloud::checkpoint_store::PendingCheckpoint;
use crate::node::cloud::writer::{RepairOutput, Saved};
use crate::node::journal::ReplayError;
use crate::node::results::Changes;
use fogline_base::segment::Segment;
use fogline_base::units::ByteSize;
use fogline_connectors::is_table;
use fogline_plan::engine::{Repair, Retention};
use fogline_plan::graph::Target;
use fogline_protocol::checkpoint::{Checkpoint, SavedEdge};
use fogline_protocol::cloud::DueCheckpoint;
use fogline_store::StoreError;

/// How long closed windows can be corrected, and the most that the journal is to take for that.
const RETENTION: Duration = Duration::from_secs(30 * 86_400);
const RETENTION_BYTES: u64 = 100_000_000;

/// The least time between two checkpoints, and the most while batches come.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

/// The most of the spool that a restart should have to replay.
const MAX_REPLAY_BYTES: usize = 2_000_000;

const MIN_REPAIR_PAUSE: Duration = Duration::from_millis(500);

pub struct Saving {
    spool: u64,
    /// Of the last batch so far.
    latest: Synced,
    /// What has come since the last checkpoint, if anything has changed.
    unsaved_bytes: Option<usize>,
    last_checkpoint: Instant,
    /// Whether no more input is expected, so that nothing is gained by waiting.
    pub is_ending: bool,
    /// The same for the next checkpoint alone, or for those that are sealed.
    pub is_urgent: bool,
    /// These wait for the spool to sync their rows.
    sealed: VecDeque<(PendingCheckpoint, Synced)>,
    /// The seqs of those that are being written.
    writing: VecDeque<u64>,
    pub saved: u64,
    segments: Vec<Arc<Segment>>,
    /// The most that the journal could take of its disk.
    room: u64,
    /// When the repairs under way began, or else when the next may.
    repair_time: Instant,
}

impl Saving {
    /// The last checkpoint holds the batches of that spool through `saved`.
    pub fn new(spool: u64, saved: u64) -> Self {
        Saving {
            spool,
            latest: synced_through(saved),
            unsaved_bytes: None,
            last_checkpoint: Instant::now(),
            is_ending: false,
            is_urgent: false,
            sealed: VecDeque::new(),
            writing: VecDeque::new(),
            saved,
            segments: Vec::new(),
            room: u64::MAX,
            repair_time: Instant::now(),
        }
    }

    pub fn note_batch(&mut self, bytes: usize, synced: Synced) {
        *self.unsaved_bytes.get_or_insert(0) += bytes;
        self.latest = synced;
    }

    /// The next checkpoint that may be written, or `None` if its rows will never be synced.
    /// Cancelling the wait loses nothing.
    pub async fn next_synced(&mut self) -> Option<PendingCheckpoint> {
        let Some((_, synced)) = self.sealed.front_mut() else {
            return std::future::pending().await;
        };
        let seq = (*synced.wait_for(Option::is_some).await.ok()?)?;
        let (mut pending, _) = self.sealed.pop_front()?;
        (pending.due.checkpoint.edges.iter_mut()).for_each(|edge| edge.highest = seq);
        self.writing.push_back(seq);
        self.is_urgent &= self.is_waiting();
        Some(pending)
    }

    pub fn hurry(&mut self) {
        self.unsaved_bytes.get_or_insert(0);
        self.is_urgent = true;
    }

    pub fn is_waiting(&self) -> bool {
        !self.sealed.is_empty()
    }

    fn is_busy(&self) -> bool {
        !(self.sealed.is_empty() && self.writing.is_empty())
    }

    fn retention(&self) -> Retention {
        Retention::new(RETENTION, ByteSize(RETENTION_BYTES.min(self.room / 4)))
    }
}

impl Engine {
    pub(super) fn is_saved(&mut self) -> bool {
        let global = self.local.global();
        let is_repaired = !(global.is_repair_due() || global.is_repairing());
        is_repaired && !self.saving.is_busy() && self.saving.unsaved_bytes.is_none()
    }

    /// Takes a checkpoint if one is due, and tells when to ask again.
    pub(super) fn follow_checkpoints(&mut self) -> anyhow::Result<Instant> {
        let now = Instant::now();
        let idle = now + LONGEST_INTERVAL;
        if self.saving.is_busy() {
            return Ok(idle);
        }
        let global = self.local.global();
        let is_repair_due = global.is_repair_due() && !global.is_repairing();
        let repair = is_repair_due.then_some(self.saving.repair_time);
        let due = (self.next_checkpoint().into_iter().chain(repair)).fold(idle, Ord::min);
        if due > now {
            return Ok(due);
        }
        let (retention, wall) = (self.saving.retention(), self.wall_time());
        (self.local.global()).trim(&self.saving.segments, retention, wall);
        self.checkpoint(repair.is_some_and(|due| due <= now))?;
        self.report();
        Ok(idle)
    }

    /// A checkpoint costs a flash card several syncs, so it is early only if results wait for it.
    /// Messages do not, but a crash repeats those since the last.
    fn next_checkpoint(&mut self) -> Option<Instant> {
        let bytes = self.saving.unsaved_bytes?;
        let waits = |changes: &Changes| {
            let is_message =
                matches!(changes.query.target, Target::Connector(_)) && !is_table(&changes.query);
            !is_message || !changes.replaced.is_empty()
        };
        let (changes, sync) = (&self.targets.results.changes, self.options.sync_interval);
        let is_large = (self.targets).wants_checkpoint(self.local.global().unsaved_bytes());
        let interval = match changes.values().any(waits) {
            _ if self.saving.is_ending
                || self.saving.is_urgent
                || is_large
                || bytes > MAX_REPLAY_BYTES =>
            {
                Duration::ZERO
            }
            true => sync.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
            false if sync.is_zero() && !changes.is_empty() => SHORTEST_INTERVAL,
            false => LONGEST_INTERVAL,
        };
        Some(self.saving.last_checkpoint + interval)
    }

    fn wall_time(&self) -> i64 {
        self.wall.estimate().unwrap_or(0)
    }

    pub(super) fn checkpoint(&mut self, with_repairs: bool) -> anyhow::Result<()> {
        self.local.flush()?;
        self.collect_results();
        let (retention, wall) = (self.saving.retention(), self.wall_time());
        let global = self.local.global().save(retention, wall);
        let mut repairs: Vec<Repair> = Vec::new();
        if with_repairs {
            self.saving.repair_time = Instant::now();
            repairs = self.local.global().start_repairs(retention)?;
        }
        let own = SavedEdge {
            name: self.options.name.clone(),
            spool: self.saving.spool,
            ..SavedEdge::default()
        };
        let due = DueCheckpoint {
            checkpoint: Checkpoint {
                job: self.loaded.to_text(),
                edges: vec![own],
                progress: self.progress.clone(),
                ..Checkpoint::default()
            },
            global,
            retention,
            wall,
            repairs,
        };
        let (pending, saving) = (
            self.targets.seal(self.loaded.job.clone(), due),
            &mut self.saving,
        );
        saving.sealed.push_back((pending, saving.latest.clone()));
        (saving.unsaved_bytes, saving.last_checkpoint) = (None, Instant::now());
        Ok(())
    }

    pub(super) fn on_saved(&mut self, saved: Saved) {
        for query in saved.staged.corrected {
            self.counts.entry(query).or_default().1 += 1;
        }
        let saving = &mut self.saving;
        saving.saved = saving.writing.pop_front().unwrap_or(saving.saved);
        saving.segments = saved.journal.segments;
        let sizes = saving.segments.iter().map(|segment| segment.size());
        saving.room = sizes.fold(saved.room, u64::saturating_add);
        self.report();
    }

    pub(super) fn on_repaired(&mut self, output: Option<RepairOutput>) -> anyhow::Result<()> {
        let wall = self.wall_time();
        let global = self.local.global();
        let was_repairing = global.is_repairing();
        match output.context("the repair thread crashed")? {
            Ok(piece) => global.take_repaired(piece, wall)?,
            Err((repair, _)) if !global.awaits(repair) => {}
            Err((_, ReplayError::Segment(number, error @ StoreError::Damaged { .. }))) => {
                error!("the windows in the journal up to here can no longer be corrected: {error}");
                global.lose_segment(number);
            }
            Err((_, error)) => return Err(error).context("a repair has failed"),
        }
        if was_repairing && !global.is_repairing() {
            let took = self.saving.repair_time.elapsed();
            self.saving.repair_time = Instant::now() + took.max(MIN_REPAIR_PAUSE);
        }
        self.saving.unsaved_bytes.get_or_insert(0);
        self.collect_results();
        Ok(())
    }
}

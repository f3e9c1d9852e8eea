//! The global part's state and the edges' progress, which only ever change together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fogline_operators::{Batch, DAY};
use tracing::{error, warn};

use super::CloudConfig;
use super::copy::{AttachedEdge, LaneBatches};
use super::edge_registry::{EdgeRegistry, Member};
use super::waits::{Wait, micros};
use crate::checkpoint::SavedEdge;
use crate::message::{BatchOutput, Moment};
use crate::progress::{as_time, lane_watermark};
use crate::status::CloudCounters;
use fogline_plan::engine::{EngineError, Global};
use fogline_plan::graph::{Job, OpId, Table};

/// Windows stop closing while this many bytes of results have not been taken.
const MAX_STEP_RESULT_BYTES: u64 = 4_000_000;

pub struct Ledger {
    pub job: Arc<Job>,
    pub global: Global,
    /// Set in a hand-off, where it takes the rows and the global part stays empty.
    pub handed: Option<LaneBatches>,
    pub edge_registry: EdgeRegistry,
    /// One for each unit of the global part, or in a hand-off for each lane.
    waits: Vec<Wait>,
    /// How far each table's rows had come by the checkpoint, for the edges not heard from since.
    saved_progress: BTreeMap<String, i64>,
    /// By lane, the lowest that a reader has closed windows through. `i64::MAX` if input has ended.
    pub watermarks: Vec<i64>,
    /// When windows were last closed, by both clocks.
    advanced: (Duration, Option<i64>),
    /// By lane, when the first batch to reach it since results were last taken was read.
    pub causes: Vec<Option<Moment>>,
    /// When a refresh falls due, if no more rows come.
    pub next_refresh: Duration,
    /// Whether anything differs from the last checkpoint.
    pub dirty: bool,
    pub counters: CloudCounters,
}

impl Ledger {
    pub fn new(
        now: Duration,
        config: &CloudConfig,
        mut global: Global,
        edges: Vec<SavedEdge>,
        saved_progress: BTreeMap<String, i64>,
    ) -> Self {
        global.limit_state(config.state_limit);
        global.pause_output_at(MAX_STEP_RESULT_BYTES);
        global.meter(config.stopwatch.cpu_time);
        let job = global.job().clone();
        let groups: Vec<Vec<usize>> = match config.hands_off {
            true => (0..job.lanes().len()).map(|lane| vec![lane]).collect(),
            false => global
                .units()
                .all
                .iter()
                .map(|unit| unit.lanes.clone())
                .collect(),
        };
        Ledger {
            global,
            edge_registry: EdgeRegistry::new(
                now,
                &job,
                edges,
                config.expected_edges,
                config.max_wait,
            ),
            waits: groups
                .into_iter()
                .map(|lanes| Wait::new(&job, lanes))
                .collect(),
            saved_progress,
            advanced: (now, None),
            watermarks: vec![i64::MIN; job.lanes().len()],
            causes: vec![None; job.lanes().len()],
            handed: config.hands_off.then(Vec::new),
            next_refresh: Duration::MAX,
            dirty: true,
            counters: CloudCounters::default(),
            job,
        }
    }

    pub fn push(&mut self, lane: usize, batch: &Batch) {
        self.dirty = true;
        // Many batches may come between two turns of the cloud.
        if self.global.is_near_state_limit() {
            self.advance(self.advanced.0, self.advanced.1);
        }
        if let Some(handed) = &mut self.handed {
            handed.push((lane, batch.clone()));
        } else if let Err(error) = self.global.push(lane, batch) {
            error!("{} rows are skipped: {error}", batch.rows());
            self.counters.unusable_batches += 1;
        }
    }

    /// Stops the queries that depend on an operator of the replicable part that cannot go on.
    pub fn stop(&mut self, op: OpId, reason: &str) {
        self.dirty = true;
        self.global.stop(op, reason);
    }

    /// Notes that an edge has come as far as `step`, whether or not any lane has it yet.
    pub fn hear(&mut self, edge: &str, step: &BatchOutput) {
        let Some(member) = self.edge_registry.members.get_mut(edge) else {
            return;
        };
        for (reached, lane) in member.reached.iter_mut().zip(self.job.lanes()) {
            *reached = as_time(lane_watermark(lane, &step.watermarks)).or(*reached);
        }
        if step.seq <= member.highest {
            self.counters.replayed_batches += 1;
            return;
        }
        for &(table, watermark) in &step.watermarks {
            let newest = step.stamp.newest_row.into_iter().chain(as_time(watermark));
            member.newest.extend(
                newest
                    .max()
                    .map(|newest| (table, (as_time(watermark), newest))),
            );
        }
        member
            .newest
            .retain(|&key, _| self.job.tables().iter().any(|table| table.key == key));
        member.highest = step.seq;
        member.ended = (step.watermarks.iter()).all(|&(_, watermark)| watermark == i64::MAX);
        member.said_goodbye = false;
        self.dirty |= self.job.lanes().is_empty();
    }

    /// An edge says goodbye only when it has nothing left to send, so that ends its input even if
    /// this cloud never saw a last batch.
    pub(crate) fn hear_goodbye(&mut self, edge: &mut AttachedEdge) {
        let Some(member) = self.edge_registry.members.get_mut(&edge.name) else {
            return;
        };
        member.said_goodbye = true;
        if !std::mem::replace(&mut member.ended, true) {
            let positions = member.applied.0.iter_mut().chain(&mut edge.seen.0);
            positions.for_each(|position| position.watermark = i64::MAX);
            self.dirty = true;
        }
    }

    /// Records that a lane now has all that its fog has seen of one edge.
    pub fn apply(&mut self, edge: &AttachedEdge, lane: usize) {
        if let Some(member) = self.edge_registry.members.get_mut(&edge.name) {
            self.dirty |= member.applied.0[lane] != edge.seen.0[lane];
            member.applied.0[lane] = edge.seen.0[lane];
        }
    }

    /// Notes when the batch was read that has just advanced a lane.
    pub(crate) fn note_cause(&mut self, lane: usize, read_at: Option<Moment>) {
        self.causes[lane] = self.causes[lane].or(read_at);
    }

    /// Closes the windows that can be closed. `wall` is the cloud's clock.
    pub fn advance(&mut self, now: Duration, wall: Option<i64>) {
        self.advanced = (now, wall);
        let is_urgent = self.global.is_near_state_limit();
        let goal =
            |wait: &mut Wait| wait.goal(now, wall, &self.job, &self.edge_registry, is_urgent);
        let mut goals: Vec<_> = self.waits.iter_mut().map(goal).collect();
        if self.handed.is_none() {
            for (wait, goal) in self.waits.iter_mut().zip(&mut goals) {
                goal.has_ended |= wait.is_end_overdue(now, self.edge_registry.max_wait);
            }
            let closed = self.reopen().and_then(|()| self.global.advance_to(&goals));
            self.dirty |= closed.unwrap_or_else(|error| {
                error!("windows could not be closed: {error}");
                false
            });
            self.next_refresh = self.global.schedule_refreshes(now);
            for (unit, goal) in goals.iter_mut().enumerate() {
                goal.watermark = goal.watermark.max(self.global.watermark(unit));
                if self.global.is_shown(unit) {
                    self.waits[unit].note_shown();
                }
            }
        }
        let mut watermarks = vec![i64::MAX; self.watermarks.len()];
        for (wait, goal) in self
            .waits
            .iter()
            .zip(goals)
            .filter(|(_, goal)| !goal.has_ended)
        {
            for &lane in &wait.lanes {
                watermarks[lane] = watermarks[lane].min(goal.watermark);
            }
        }
        self.dirty |= self.handed.is_some() && watermarks != self.watermarks;
        self.watermarks = watermarks;
        self.counters.expression_failures += self.global.take_failures();
    }

    fn reopen(&mut self) -> Result<(), EngineError> {
        for (unit, wait) in self.waits.iter().enumerate() {
            if let Some(time) = wait.fallback(self.global.watermark(unit))
                && self.global.reopen(unit, time)?
            {
                warn!("a wrong clock has closed windows too soon, so they are open again");
                self.dirty = true;
            }
        }
        Ok(())
    }

    /// By the name of each table, the time up to which its rows have come. An edge whose clock is
    /// ahead of the cloud's counts only if every edge's is.
    pub fn progress(&self, wall: Option<i64>) -> BTreeMap<String, i64> {
        let members = self.edge_registry.members.values();
        let members = || members.clone().filter(|member| !member.forgotten);
        let of_table = |table: &Table| {
            let heard = members().filter_map(|member| member.newest.get(&table.key));
            let plausible = |&(trusted, newest): &(Option<i64>, i64)| {
                trusted.map_or(newest, |trusted| newest.min(trusted.saturating_add(DAY)))
            };
            let time = |watermark: i64| watermark.saturating_add(micros(table.max_delay));
            let clock = wall.and_then(|wall| table.timezone.local(wall));
            let fastest = heard.clone().map(plausible).map(time).max();
            let fastest = fastest.map(|fastest| fastest.min(clock.unwrap_or(i64::MAX)));
            let slowest = heard.filter_map(|&(trusted, _)| trusted.map(time)).min();
            let name = table.name.to_ascii_lowercase();
            let is_unheard =
                |member: &Member| member.highest > 0 && !member.newest.contains_key(&table.key);
            let has_unheard = members().any(is_unheard);
            let saved = self.saved_progress.get(&name).filter(|_| has_unheard);
            Some((name, fastest.max(slowest).max(saved.copied())?))
        };
        self.job.tables().iter().filter_map(of_table).collect()
    }
}

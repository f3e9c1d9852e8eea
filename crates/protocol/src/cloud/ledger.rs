//! The global part's state and the edges' progress, which only ever change together.

use std::sync::Arc;
use std::time::Duration;

use fogline_operators::Batch;
use tracing::error;

use super::copy::{AttachedEdge, LaneBatches};
use super::edge_registry::EdgeRegistry;
use crate::message::{BatchOutput, Moment};
use crate::progress::as_time;
use crate::status::CloudCounters;
use fogline_plan::engine::Global;
use fogline_plan::graph::{Job, OpId};

pub struct Ledger {
    pub job: Arc<Job>,
    pub global: Global,
    /// Set in a hand-off, where it takes the rows and the global part stays empty.
    pub handed: Option<LaneBatches>,
    pub edge_registry: EdgeRegistry,
    pub latest_watermark: i64,
    /// What the global part was last told, by lane.
    pub watermarks: Vec<i64>,
    /// By lane, when the first batch to reach it since results were last taken was read.
    pub causes: Vec<Option<Moment>>,
    /// Whether anything differs from the last checkpoint.
    pub dirty: bool,
    pub counters: CloudCounters,
}

impl Ledger {
    pub fn push(&mut self, lane: usize, batch: &Batch) {
        self.dirty = true;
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
        if step.seq <= member.highest {
            self.counters.replayed_batches += 1;
            return;
        }
        let watermarks = || step.watermarks.iter().map(|&(_, watermark)| watermark);
        member.highest = step.seq;
        member.ended = watermarks().all(|watermark| watermark == i64::MAX);
        member.said_goodbye = false;
        self.latest_watermark = watermarks()
            .chain(step.stamp.newest_row)
            .filter_map(as_time)
            .fold(self.latest_watermark, i64::max);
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

    /// Closes the windows that can be closed.
    pub fn advance(&mut self, now: Duration) {
        let watermarks = self.edge_registry.watermarks(now);
        if watermarks != self.watermarks || self.dirty {
            if let Err(error) = self.global.advance(&watermarks) {
                error!("windows could not be closed: {error}");
            }
            self.dirty = true;
            self.watermarks = watermarks;
        }
        self.counters.expression_failures += self.global.take_failures();
    }
}

//! Keeps track of the queries that have been stopped, and of the limit on state.

use std::sync::Arc;

use fogline_base::units::ByteSize;
use tracing::error;

use super::Global;
use super::history::Stop;
use crate::engine::Interrupt;
use crate::graph::{OpId, OpSet};

/// Results may take this much while they wait, however low the limit on state.
const MIN_RESULT_LIMIT: ByteSize = ByteSize(1_000_000_000);

/// Results are state too until they are taken, and a join can make any number of them.
pub(super) fn result_limit(state_limit: ByteSize) -> ByteSize {
    ByteSize(state_limit.0.max(MIN_RESULT_LIMIT.0))
}

pub(super) fn too_many_results(limit: ByteSize) -> String {
    format!("over {limit} of its results waited to be written; see --state-limit")
}

impl Global {
    /// From now on, when all state together exceeds `limit`, the queries of the operator that holds
    /// the most are stopped.
    pub fn limit_state(&mut self, limit: ByteSize) {
        self.state_limit = Some(limit);
        self.output.limit = Some(result_limit(limit));
        for live in &mut self.live {
            (live.instance.state_limit, live.template.state_limit) = (Some(limit), Some(limit));
        }
    }

    pub(in crate::engine) fn interrupt_on(&mut self, interrupt: &Arc<Interrupt>) {
        for live in &mut self.live {
            live.instance.flow.interrupt_on(interrupt);
        }
    }

    /// Whether windows should close as early as they can, to give their state back.
    pub fn is_near_state_limit(&self) -> bool {
        (self.state_limit).is_some_and(|limit| self.state_bytes() as u64 > limit.0 / 2)
    }

    /// Why the `query`-th query was stopped, if it was. It goes on after a change of job.
    pub fn stopped(&self, query: usize) -> Option<&str> {
        let stop = self.history.queries[query].stop.as_ref();
        stop.map(|stop| stop.reason.as_str())
    }

    /// Whether a query or the journal needs the output of `op`, in the replicable part.
    pub fn needs(&self, op: OpId) -> bool {
        !self.unneeded.contains(op)
    }

    /// To be called once the rows so far have had their chance to close windows. Says whether it
    /// has stopped a query.
    pub fn check_state_limit(&mut self) -> bool {
        self.enforce_state_limit(0)
    }

    /// Stops queries until the state is within `slack` of the limit, and says whether it did.
    pub(super) fn enforce_state_limit(&mut self, slack: u64) -> bool {
        let mut has_stopped = false;
        // Windows that are about to close give their state back, and meanwhile the owner pushes back.
        while let Some(limit) = self.state_limit.filter(|_| !self.is_closing())
            && self.state_bytes() as u64 > limit.0.saturating_add(slack)
            && let Some(unit) =
                (0..self.live.len()).max_by_key(|&unit| self.live[unit].instance.largest())
        {
            self.live[unit].instance.stop_largest(limit);
            self.note_stops(unit);
            has_stopped = true;
        }
        has_stopped
    }

    /// Stops the queries that depend on `op` of the replicable part. The journal misses their rows.
    pub fn stop(&mut self, op: OpId, reason: &str) {
        for unit in 0..self.live.len() {
            self.live[unit].instance.stop(op, reason);
            self.note_stops(unit);
        }
        for (query, own) in self.history.queries.iter_mut().enumerate() {
            if let Some(stop) = &mut own.stop
                && self.job.operators_of(query).contains(&op)
            {
                stop.through = None;
            }
        }
        self.find_unneeded();
    }

    /// Records the queries that a unit's live instance has stopped.
    pub(super) fn note_stops(&mut self, unit: usize) {
        let mut has_news = false;
        for (query, reason) in self.live[unit].instance.stopped() {
            let can_catch_up = self.result_stream(query).is_some();
            let own = &mut self.history.queries[query];
            if own.stop.is_some() {
                continue;
            }
            let next = match can_catch_up {
                true => "; its rows are kept, and it catches up when it is submitted again",
                false => "",
            };
            error!(query = %own.name, "query {} is stopped: {reason}{next}", own.name);
            let dropped = self.output.dropped_from.remove(&query);
            let through = dropped.map_or(i64::MAX, |first| first.saturating_sub(1));
            own.stop = Some(Stop {
                reason: reason.to_owned(),
                through: can_catch_up.then_some(through.min(self.history.units[unit].watermark)),
            });
            has_news = true;
        }
        if has_news {
            self.find_unneeded();
        }
    }

    pub(super) fn find_unneeded(&mut self) {
        let queries = 0..self.job.queries().len();
        let needed: OpSet = (queries.filter(|&query| !self.has_missed_rows(query)))
            .flat_map(|query| self.job.operators_of(query))
            .collect();
        self.unneeded = self.job.replicable().full_cut().without(&needed);
    }

    pub(super) fn has_missed_rows(&self, query: usize) -> bool {
        let stop = self.history.queries[query].stop.as_ref();
        stop.is_some_and(|stop| stop.through.is_none())
    }
}

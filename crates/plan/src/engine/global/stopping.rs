//! Stops a query that cannot go on, so that the others can.

use tracing::error;

use super::Global;
use crate::engine::stage::Stage;
use crate::graph::{OpId, OpSet, Step};
use fogline_base::units::ByteSize;

/// Results may take this much while they wait, however low the limit on state.
const MIN_RESULT_LIMIT: ByteSize = ByteSize(1_000_000_000);

impl Global {
    /// From now on, when all state together exceeds `limit`, the queries of the operator that holds
    /// the most are stopped.
    pub fn limit_state(&mut self, limit: ByteSize) {
        self.state_limit = Some(limit);
    }

    /// Why the `query`-th query was stopped, if it was. Snapshots hold nothing of it, so after a
    /// restore it starts again as a new query does.
    pub fn stopped(&self, query: usize) -> Option<&str> {
        self.stopped.get(&query).map(String::as_str)
    }

    /// Whether a query that has not been stopped depends on `op`, which may be in the replicable part.
    pub fn needs(&self, op: OpId) -> bool {
        !self.unneeded.contains(op)
    }

    /// Results are state too until they are taken, and a join can make any number of them.
    pub(super) fn enforce_limits(&mut self) {
        self.enforce_state_limit();
        let Some(limit) = self.state_limit else {
            return;
        };
        let limit = ByteSize(limit.0.max(MIN_RESULT_LIMIT.0));
        let mut waiting = self.result_bytes.iter();
        let Some((&query, _)) = waiting.find(|&(_, &bytes)| bytes > limit.0) else {
            return;
        };
        self.result_bytes.remove(&query);
        self.results.retain(|&(own, _)| own != query);
        let is_sink = |step: &Step| matches!(step, Step::Sink { query: own, .. } if *own == query);
        let sink = self.job.nodes().position(|node| is_sink(&node.step));
        let reason = format!("over {limit} of its results waited to be written; see --state-limit");
        self.stop(sink.expect("every query has a sink"), &reason);
    }

    pub(super) fn enforce_state_limit(&mut self) {
        let Some(limit) = self.state_limit else {
            return;
        };
        while self.state_bytes() as u64 > limit.0 {
            let sizes = self
                .operators()
                .map(|(op, operator)| (operator.state_bytes(), op));
            let Some((bytes, op)) = sizes.max() else {
                return;
            };
            let (operator, held) = (self.job.describe(op), ByteSize(bytes as u64));
            self.stop(
                op,
                &format!("`{operator}` held {held}, and --state-limit is {limit} for all queries"),
            );
        }
    }

    /// Stops the queries that depend on `op`, which may be in the replicable part, and drops every
    /// operator that only they need.
    pub fn stop(&mut self, op: OpId, reason: &str) {
        let mut unneeded: OpSet = (0..self.job.nodes().len()).collect();
        for (index, query) in self.job.queries().iter().enumerate() {
            let own = self.job.operators_of(index);
            if self.stopped.contains_key(&index) {
                continue;
            }
            if own.contains(&op) {
                error!(
                    query = %query.name,
                    "query {} is stopped and its state dropped: {reason}",
                    query.name
                );
                self.stopped.insert(index, reason.to_owned());
            } else {
                own.into_iter().for_each(|op| unneeded.remove(op));
            }
        }
        for op in unneeded.iter() {
            if let Some(stage) = self.flow.stage_mut(op) {
                *stage = Stage::Stopped;
            }
        }
        self.unneeded = unneeded;
    }
}

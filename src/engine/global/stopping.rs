//! Stops a query that cannot go on, so that the others can.

use std::collections::BTreeSet;

use tracing::error;

use super::Global;
use crate::engine::stage::Stage;
use crate::graph::OpId;
use crate::units::ByteSize;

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

    pub(super) fn enforce_limit(&mut self) {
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

    /// Stops the queries that depend on `op`, and drops every operator that only they need.
    pub(super) fn stop(&mut self, op: OpId, reason: &str) {
        let mut needed = BTreeSet::new();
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
                needed.extend(own);
            }
        }
        for (op, stage) in (self.first..).zip(&mut self.stages) {
            if !needed.contains(&op) {
                *stage = Stage::Stopped;
            }
        }
    }
}

//! Stops a query that cannot go on, so that the others can.

use fogline_base::units::ByteSize;

use super::Instance;
use crate::engine::stage::Stage;
use crate::graph::{OpId, OpSet};

impl Instance {
    /// Each stopped query, with the reason.
    pub fn stopped(&self) -> impl Iterator<Item = (usize, &str)> {
        (self.stopped.iter()).map(|(&query, reason)| (query, reason.as_str()))
    }

    /// The operator that holds the most, after the bytes that it holds.
    pub fn largest(&self) -> Option<(usize, OpId)> {
        let sizes = self.operators().map(|(op, own)| (own.state_bytes(), op));
        sizes.max()
    }

    pub fn stop_largest(&mut self, limit: ByteSize) {
        if let Some((bytes, op)) = self.largest() {
            let (operator, held) = (self.job.describe(op), ByteSize(bytes as u64));
            let reason =
                format!("`{operator}` held {held}, and --state-limit is {limit} for all queries");
            self.stop(op, &reason);
        }
    }

    pub fn enforce_state_limit(&mut self, slack: u64) {
        while let Some(limit) = self.state_limit
            && self.state_bytes() as u64 > limit.0.saturating_add(slack)
        {
            self.stop_largest(limit);
        }
    }

    /// Stops the queries that depend on `op`, which may be in the replicable part.
    pub fn stop(&mut self, op: OpId, reason: &str) {
        for query in self.queries.clone() {
            if self.job.operators_of(query).contains(&op) {
                self.stop_query(query, reason);
            }
        }
    }

    /// Drops every operator that only stopped queries need.
    pub fn stop_query(&mut self, query: usize, reason: &str) {
        self.stopped.entry(query).or_insert_with(|| reason.into());
        let others = self.queries.iter();
        let others = others.filter(|query| !self.stopped.contains_key(query));
        let needed: OpSet = others
            .flat_map(|&query| self.job.operators_of(query))
            .collect();
        for op in self.running.without(&needed).iter() {
            self.running.remove(op);
            if let Some(stage) = self.flow.stage_mut(op) {
                *stage = Stage::Absent;
            }
        }
    }
}

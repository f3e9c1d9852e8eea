//! Measures the operators of the global part, for the cloud's metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::{OperatorRun, OperatorTotals, Product};
use crate::graph::OpId;

pub(in crate::engine) struct Meters {
    pub cpu_time: fn() -> Duration,
    /// When the turn that is being taken began.
    started: Duration,
    pub totals: BTreeMap<OpId, OperatorTotals>,
}

impl Meters {
    pub fn new(cpu_time: fn() -> Duration) -> Self {
        Meters {
            cpu_time,
            started: Duration::ZERO,
            totals: BTreeMap::new(),
        }
    }

    pub(super) fn start(&mut self) {
        self.started = (self.cpu_time)();
    }

    /// Charges the time since the last turn to this one.
    pub(super) fn count(&mut self, turn: &OperatorRun) {
        let started = std::mem::replace(&mut self.started, (self.cpu_time)());
        let totals = self.totals.entry(turn.op).or_default();
        totals.cpu_seconds += self.started.saturating_sub(started).as_secs_f64();
        totals.rows_in += turn.rows_in as u64;
        if let Ok(Product::Rows(batches)) = &turn.product {
            let outputs = batches.iter().map(|batch| batch.columns_from(1));
            outputs.for_each(|rows| totals.count_output(&rows));
        }
    }
}

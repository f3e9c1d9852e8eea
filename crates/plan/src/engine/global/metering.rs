//! Measures the operators of the global part, for the cloud's metrics.

use std::time::Duration;

use super::Global;
use crate::engine::{OperatorRun, OperatorTotals, Product};

pub(super) struct Meters {
    cpu_time: fn() -> Duration,
    /// When the turn that is being taken began.
    started: Duration,
    /// One for each stage.
    totals: Vec<OperatorTotals>,
}

impl Global {
    /// From now on every operator is measured, by this clock.
    pub fn meter(&mut self, cpu_time: fn() -> Duration) {
        let ops = self.first..self.job.nodes().len();
        let totals = ops.map(|op| OperatorTotals::new(&self.job, op)).collect();
        self.meters = Some(Meters {
            cpu_time,
            started: Duration::ZERO,
            totals,
        });
    }

    /// Empty unless [`meter`](Self::meter) was called.
    pub fn operator_totals(&self) -> Vec<OperatorTotals> {
        let mut totals = self
            .meters
            .as_ref()
            .map_or(Vec::new(), |meters| meters.totals.clone());
        for (op, operator) in self.operators() {
            if let Some(totals) = totals.get_mut(op - self.first) {
                totals.state_bytes = operator.state_bytes() as u64;
            }
        }
        totals
    }

    pub(super) fn start_meters(&mut self) {
        if let Some(meters) = &mut self.meters {
            meters.started = (meters.cpu_time)();
        }
    }

    /// Charges the time since the last turn to this one.
    pub(super) fn count_turn(&mut self, turn: &OperatorRun) {
        let Some(meters) = &mut self.meters else {
            return;
        };
        let started = std::mem::replace(&mut meters.started, (meters.cpu_time)());
        let totals = &mut meters.totals[turn.op - self.first];
        totals.cpu_seconds += meters.started.saturating_sub(started).as_secs_f64();
        totals.rows_in += turn.rows_in as u64;
        if let Ok(Product::Rows(batches)) = &turn.product {
            batches.iter().for_each(|batch| totals.count_output(batch));
        }
    }
}

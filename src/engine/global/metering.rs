//! Measures the operators of the global part, for the cloud's metrics.

use std::time::Duration;

use fogline_operators::Batch;

use super::Global;
use crate::engine::OperatorTotals;
use crate::graph::OpId;

pub(super) struct Meters {
    cpu_time: fn() -> Duration,
    /// One for each stage.
    totals: Vec<OperatorTotals>,
}

impl Global {
    /// From now on every operator is measured, by this clock.
    pub fn meter(&mut self, cpu_time: fn() -> Duration) {
        let ops = self.first..self.job.nodes().len();
        let totals = ops.map(|op| OperatorTotals::new(&self.job, op)).collect();
        self.meters = Some(Meters { cpu_time, totals });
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

    /// As [`feed`](Self::feed). Reading the clock is a system call, so idle operators skip it.
    pub(super) fn step<'a>(
        &mut self,
        op: OpId,
        arrivals: impl Iterator<Item = (usize, &'a Batch)> + Clone,
        watermark: Option<i64>,
    ) -> Vec<Batch> {
        let rows: usize = arrivals.clone().map(|(_, batch)| batch.rows()).sum();
        let is_busy = rows > 0 || watermark.is_some() && self.job.node(op).step.is_checkpointed();
        let started = self
            .meters
            .as_ref()
            .filter(|_| is_busy)
            .map(|meters| (meters.cpu_time)());
        let output = self.feed(op, arrivals, watermark);
        if let Some((meters, started)) = self.meters.as_mut().zip(started) {
            let totals = &mut meters.totals[op - self.first];
            totals.cpu_seconds += (meters.cpu_time)().saturating_sub(started).as_secs_f64();
            totals.rows_in += rows as u64;
            output.iter().for_each(|batch| totals.count_output(batch));
        }
        output
    }
}

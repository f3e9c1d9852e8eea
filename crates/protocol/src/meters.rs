//! Adds up the scheduler's samples of the replicable part into running totals for each operator.

use fogline_plan::engine::OperatorTotals;
use fogline_plan::graph::Job;
use fogline_scheduler::HalfSample;

/// Covers the halves that run on one node.
#[derive(Default)]
pub struct OperatorMeters {
    fingerprint: Option<u64>,
    totals: Vec<OperatorTotals>,
}

impl OperatorMeters {
    /// Another job numbers its operators anew, so the totals start again.
    pub fn follow(&mut self, job: &Job) {
        if self.fingerprint.replace(job.fingerprint()) != Some(job.fingerprint()) {
            let ops = 0..job.replicable().ops().len();
            self.totals = ops.map(|op| OperatorTotals::new(job, op)).collect();
        }
    }

    /// Takes one period's sample of every half. `speed` is this node's, which scaled their times.
    pub(crate) fn add_samples<'a>(
        &mut self,
        halves: impl IntoIterator<Item = &'a HalfSample>,
        speed: f32,
    ) {
        for totals in &mut self.totals {
            totals.state_bytes = 0;
        }
        for half in halves {
            for (totals, sample) in self.totals.iter_mut().zip(&half.ops) {
                totals.rows_in += sample.rows_in;
                totals.rows_out += sample.rows_out;
                totals.bytes_out += sample.bytes_out;
                totals.cpu_seconds += sample.cpu_micros as f64 / 1e6 / f64::from(speed);
                totals.state_bytes += sample.state_bytes;
            }
        }
    }

    pub fn totals(&self) -> &[OperatorTotals] {
        &self.totals
    }
}

//! What one operator has done on one node.

use fogline_operators::Batch;
use serde::{Deserialize, Serialize};

use crate::graph::{Job, OpId};

/// Since the node started, or the job last changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorTotals {
    pub id: OpId,
    pub kind: String,
    pub rows_in: u64,
    pub rows_out: u64,
    /// As on the uplink for an operator of the replicable part, and as in memory for any other.
    pub bytes_out: u64,
    pub cpu_seconds: f64,
    /// Not a total, but what it holds now. For a replicable operator, its peak in the last period.
    pub state_bytes: u64,
}

impl OperatorTotals {
    pub fn new(job: &Job, id: OpId) -> Self {
        OperatorTotals {
            id,
            kind: job.node(id).step.kind().to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn count_output(&mut self, batch: &Batch) {
        self.rows_out += batch.rows() as u64;
        self.bytes_out += memory_bytes(batch);
    }
}

/// What these rows take, whatever else their arrays keep alive.
pub(super) fn memory_bytes(batch: &Batch) -> u64 {
    let arrays = batch.columns().iter();
    let bytes = arrays.flat_map(|array| array.to_data().get_slice_memory_size());
    bytes.sum::<usize>() as u64
}

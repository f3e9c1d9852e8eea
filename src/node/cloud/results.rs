//! The results that wait for the next checkpoint.

use std::collections::BTreeMap;

use fogline_operators::Batch;

use super::hand_off::LaneRows;
use fogline_plan::graph::Query;
use fogline_protocol::cloud::LaneBatches;

/// Rows are kept with their query, because the job may change before they are saved.
#[derive(Default)]
pub struct Results {
    pub(super) rows: BTreeMap<String, (Query, Vec<Batch>)>,
    /// The queries whose files start afresh, after those rows.
    pub(super) fresh: Vec<String>,
    /// In a hand-off, these take the place of rows.
    pub(super) lanes: LaneRows,
    bytes: usize,
}

impl Results {
    pub fn add(&mut self, query: &Query, batch: Batch) {
        self.count(&batch);
        let entry = self.rows.entry(query.name.clone());
        let (_, batches) = entry.or_insert_with(|| (query.clone(), Vec::new()));
        batches.push(batch);
    }

    pub fn add_lane_rows(&mut self, batches: LaneBatches, watermarks: &[i64]) {
        batches.iter().for_each(|(_, batch)| self.count(batch));
        self.lanes.batches.extend(batches);
        watermarks.clone_into(&mut self.lanes.watermarks);
    }

    fn count(&mut self, batch: &Batch) {
        let sizes = batch
            .columns()
            .iter()
            .map(|array| array.get_array_memory_size());
        self.bytes += sizes.sum::<usize>();
    }

    pub fn start_afresh(&mut self, queries: Vec<String>) {
        self.fresh.extend(queries);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

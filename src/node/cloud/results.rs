//! The results that wait for the next checkpoint.

use std::collections::BTreeMap;

use fogline_operators::Batch;

use crate::graph::Query;

/// Rows are kept with their query, because the job may change before they are saved.
#[derive(Default)]
pub struct Results {
    pub(super) rows: BTreeMap<String, (Query, Vec<Batch>)>,
    /// The queries whose files start afresh, ahead of those rows.
    pub(super) fresh: Vec<String>,
    bytes: usize,
}

impl Results {
    pub fn add(&mut self, query: &Query, batch: Batch) {
        let sizes = batch.columns().iter();
        self.bytes += sizes
            .map(|array| array.get_array_memory_size())
            .sum::<usize>();
        let entry = self.rows.entry(query.name.clone());
        let (_, batches) = entry.or_insert_with(|| (query.clone(), Vec::new()));
        batches.push(batch);
    }

    pub fn start_afresh(&mut self, queries: Vec<String>) {
        self.rows.retain(|name, _| !queries.contains(name));
        self.fresh.extend(queries);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

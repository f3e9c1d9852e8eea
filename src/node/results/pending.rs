//! The changes to results that wait for the next checkpoint.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

use fogline_base::segment::Stream;
use fogline_base::spans::{Span, Spans};
use fogline_connectors::RowKeys;
use fogline_operators::Batch;
use fogline_plan::engine::{Change, END_OF_INPUT, Global};
use fogline_plan::graph::Query;
use fogline_protocol::cloud::LaneBatches;
use fogline_protocol::job_change::Revision;

use super::{is_replaced, late};
use crate::node::cloud::hand_off::LaneRows;

/// Of one query. First the rows are appended, and then the spans are replaced.
#[derive(Clone)]
pub struct Changes {
    pub query: Query,
    /// Set if its results can be corrected.
    pub stream: Option<Stream>,
    /// The columns that tell its rows apart within a window.
    pub key: Option<Vec<usize>>,
    pub appended: Vec<Batch>,
    pub replaced: Spans,
    pub replacement: Vec<Batch>,
    /// All the rows that are due in this span are among these changes.
    pub restated: Option<Span>,
    /// The windows that are due by this time have closed.
    pub closed_through: i64,
}

impl Changes {
    pub fn new(global: &Global, query: usize) -> Self {
        let stream = global.result_stream(query);
        Changes {
            query: global.job().queries()[query].clone(),
            stream,
            key: stream.and_then(|_| global.job().row_key(query)),
            appended: Vec::new(),
            replaced: Spans::default(),
            replacement: Vec::new(),
            restated: None,
            closed_through: i64::MIN,
        }
    }

    pub fn add(&mut self, change: Change) {
        match change {
            Change::Append(rows) => self.appended.push(rows),
            Change::Restated(span) => self.restated = Some(span),
            // A repair of the windows behind a live table has none of its rows.
            Change::Replace(spans, _)
                if self.query.is_live_table && !spans.overlaps(END_OF_INPUT) => {}
            Change::Replace(spans, rows) => {
                self.replacement = outside(&self.replacement, &spans);
                self.replacement.extend(rows);
                self.replaced.extend(spans.iter());
            }
        }
    }

    /// For a target that has yet to see the appended rows, all that it lacks.
    pub fn new_rows(&self) -> Vec<Batch> {
        [
            self.replacement.clone(),
            outside(&self.appended, &self.replaced),
        ]
        .concat()
    }

    /// Equal for two that put the same rows in the same order.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.replacement.iter().flat_map(Batch::digests)).for_each(|row| hasher.write_u64(row));
        hasher.finish()
    }

    pub fn clear(&mut self) {
        (
            self.appended,
            self.replaced,
            self.replacement,
            self.restated,
        ) = Default::default();
    }
}

pub(super) fn outside(batches: &[Batch], spans: &Spans) -> Vec<Batch> {
    if spans.is_empty() {
        return batches.to_vec();
    }
    let kept = |rows: &Batch| rows.keep(|row| !is_replaced(spans, rows.integers(0)[row]));
    batches
        .iter()
        .map(kept)
        .filter(|rows| !rows.is_empty())
        .collect()
}

/// Changes are kept with their query, because the job may change before they are saved.
#[derive(Default)]
pub struct Results {
    pub changes: BTreeMap<String, Changes>,
    /// The queries whose files start afresh, after those changes.
    pub fresh: Vec<String>,
    /// Those of them that have lost their state too.
    pub reset: Vec<String>,
    /// By query, as they are after these changes.
    pub keys: BTreeMap<String, RowKeys>,
    /// The lines for the list of rows that could not be counted.
    pub late: Vec<u8>,
    /// In a hand-off, these take the place of changes.
    pub lanes: LaneRows,
    bytes: usize,
}

impl Results {
    pub fn add(&mut self, global: &Global, query: usize, change: Change) {
        self.bytes += change.rows().iter().map(Batch::bytes).sum::<usize>();
        let entry = self
            .changes
            .entry(global.job().queries()[query].name.clone());
        let changes = entry.or_insert_with(|| Changes::new(global, query));
        changes.closed_through = global.watermark(global.units().of_query[query]);
        changes.add(change);
    }

    pub fn add_set_aside(&mut self, global: &mut Global) {
        self.late.extend(late::take_lines(global));
    }

    pub fn add_lane_rows(&mut self, batches: LaneBatches, watermarks: &[i64]) {
        self.bytes += batches
            .iter()
            .map(|(_, batch)| batch.bytes())
            .sum::<usize>();
        self.lanes.batches.extend(batches);
        watermarks.clone_into(&mut self.lanes.watermarks);
    }

    pub fn start_afresh(&mut self, queries: Vec<String>) {
        self.fresh.extend(queries);
    }

    pub fn change_job(&mut self, revision: &Revision) {
        self.start_afresh(revision.fresh.clone());
        let is_reset = |query: &&String| !revision.renamed.contains(query);
        (self.reset).extend(revision.fresh.iter().filter(is_reset).cloned());
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.late.len()
    }
}

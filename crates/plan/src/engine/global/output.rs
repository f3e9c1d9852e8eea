//! The changes to the queries' results, until the owner takes them.

use std::collections::BTreeMap;

use fogline_base::segment::Stream;
use fogline_base::spans::{Span, Spans};
use fogline_base::units::ByteSize;
use fogline_operators::Batch;

use super::history::{MAX_SPANS, QueryHistory};
use super::stopping::too_many_results;
use crate::engine::totals::memory_bytes;
use crate::graph::Query;

/// A query's result is a table. The first column of these rows has their due times, and the others
/// are the query's.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Append(Batch),
    /// The rows that are due in these spans go, and those given take their place.
    Replace(Spans, Vec<Batch>),
    /// Changes no row. It tells that a refresh has just given all the rows that are due in this span.
    Restated(Span),
}

impl Change {
    /// The new ones.
    pub fn rows(&self) -> &[Batch] {
        match self {
            Change::Append(rows) => std::slice::from_ref(rows),
            Change::Replace(_, batches) => batches,
            Change::Restated(_) => &[],
        }
    }

    /// How many rows `query` has given, if it had given so many `before`. For a live table that is
    /// its greatest size.
    pub fn count(&self, query: &Query, before: u64) -> u64 {
        let rows = self.rows().iter().map(|rows| rows.rows() as u64).sum();
        match self {
            Change::Append(_) => before + rows,
            _ if query.is_live_table => before.max(rows),
            _ => before,
        }
    }
}

/// Is called whenever a change has been made, and may take all that wait.
pub(in crate::engine) type OnChanges<'a, E> = &'a mut dyn FnMut(&mut Output) -> Result<(), E>;

#[derive(Default)]
pub(in crate::engine) struct Output {
    /// Each with the index of its query.
    changes: Vec<(usize, Change)>,
    /// By query, the bytes of those.
    bytes: BTreeMap<usize, u64>,
    /// The rows that will replace results that are shown, once all of a step's are known.
    replacing: BTreeMap<usize, Vec<Batch>>,
    /// What has been replaced since the last checkpoint. Its writer has yet to look up the old rows.
    pub replaced: BTreeMap<Stream, Spans>,
    /// For one query.
    pub limit: Option<ByteSize>,
    /// The earliest due time that was dropped for the limit, by query.
    pub dropped_from: BTreeMap<usize, i64>,
}

impl Output {
    pub fn take(&mut self) -> Vec<(usize, Change)> {
        self.bytes.clear();
        std::mem::take(&mut self.changes)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.values().sum()
    }

    /// Takes what the live operators have emitted, and may give a reason to stop their query.
    pub(super) fn emit(&mut self, query: usize, own: &QueryHistory, rows: Batch) -> Option<String> {
        let bytes = self.bytes.entry(query).or_default();
        *bytes += memory_bytes(&rows);
        if let Some(limit) = self.limit.filter(|limit| *bytes > limit.0) {
            self.drop_appended(query);
            return Some(too_many_results(limit));
        }
        self.add(query, own, rows);
        None
    }

    /// The same for rows that have been held to a limit already.
    pub(super) fn add(&mut self, query: usize, own: &QueryHistory, rows: Batch) {
        if own.tainted.is_empty() && own.shown.is_empty() {
            return self.changes.push((query, Change::Append(rows)));
        }
        let due = |row: usize| rows.integers(0)[row];
        let is_right = |row| !own.tainted.contains(due(row));
        let is_shown = |row| own.shown.contains(due(row));
        let new = rows.keep(|row| is_right(row) && !is_shown(row));
        let is_outdated = |row| own.outdated.contains(due(row)) && !own.lost.contains(due(row));
        let changed = rows.keep(|row| is_right(row) && is_shown(row) && is_outdated(row));
        if !new.is_empty() {
            self.changes.push((query, Change::Append(new)));
        }
        if !changed.is_empty() {
            self.replacing.entry(query).or_default().push(changed);
        }
    }

    /// The live operators have emitted all that is due in `span`.
    pub(super) fn settle(&mut self, query: usize, own: &QueryHistory, span: Span) {
        let rows = self.replacing.remove(&query).unwrap_or_default();
        let outdated = own.outdated.within(span);
        let shown = outdated.iter().map(|span| own.shown.within(span));
        let spans: Spans = shown
            .flat_map(|spans| Vec::from_iter(spans.iter()))
            .collect();
        if own.stop.is_none() {
            let spans = spans.without(&own.tainted).without(&own.lost);
            self.replace(query, own, spans, rows);
        }
    }

    /// As [`settle`](Self::settle), after a refresh of all that is `open`.
    pub(super) fn restate(&mut self, query: usize, own: &QueryHistory, open: Span) {
        self.settle(query, own, open);
        let is_whole = !own.tainted.overlaps(open) && !own.lost.overlaps(open);
        if is_whole && own.shown.overlaps(open) {
            self.changes.push((query, Change::Restated(open)));
        }
    }

    pub(super) fn unsaved(&self, stream: Stream) -> impl Iterator<Item = Span> {
        self.replaced.get(&stream).into_iter().flat_map(Spans::iter)
    }

    pub(super) fn replace(
        &mut self,
        query: usize,
        own: &QueryHistory,
        spans: Spans,
        rows: Vec<Batch>,
    ) {
        if !spans.is_empty() {
            (self.replaced.entry(own.stream).or_default()).cover(spans.iter(), MAX_SPANS);
            *self.bytes.entry(query).or_default() += rows.iter().map(memory_bytes).sum::<u64>();
            self.changes.push((query, Change::Replace(spans, rows)));
        }
    }

    fn drop_appended(&mut self, query: usize) {
        self.bytes.remove(&query);
        let first = self.dropped_from.entry(query).or_insert(i64::MAX);
        self.changes.retain(|(own, change)| match change {
            Change::Append(rows) if *own == query => {
                *first = Span::around(rows.integers(0)).first.min(*first);
                false
            }
            _ => true,
        });
    }
}

//! Parquet results. A Parquet file cannot be appended to, so each checkpoint's rows make a new one.
//!
//! The journal logs the rows of each part, under its number, so that a correction can write it again.
//! With `partition_by`, a part has a file in the folder of each partition that it has rows of.

use std::collections::BTreeMap;

use fogline_base::spans::Span;
use fogline_operators::{Batch, Schema};

use fogline_connectors::{ParquetWriter, file_name};
use fogline_plan::graph::{FileFormat, Query};
use fogline_store::{Disk, Outbox, StoreError};

use super::layout::Layout;
use super::{Changes, Multiset, count, difference, due_times, is_replaced, without_times};
use crate::node::journal::JournalWriter;

/// The file without rows, which gives readers the columns from the start. The outbox keeps it for
/// as long as the query's parts are to be kept.
pub fn first(query: &str) -> String {
    name(query, 0)
}

fn name(query: &str, part: u64) -> String {
    file_name(&format!("{query}.{part:08}"), FileFormat::Parquet)
}

/// That of the part of `query` which has this name.
pub fn number(query: &str, file: &str) -> Option<u64> {
    let part = file.split('.').nth(1)?.parse().ok()?;
    (file == name(query, part)).then_some(part)
}

pub struct Parts<D> {
    out: D,
    /// The number of each query's last part. The folder cannot tell, since parts get moved away.
    pub last: BTreeMap<String, u64>,
}

impl<D: Disk + Clone> Parts<D> {
    pub fn new(out: D, last: BTreeMap<String, u64>) -> Self {
        Parts { out, last }
    }

    /// Unless `outbox` knows the query, moves aside the parts of any namesake before it.
    fn begin(&mut self, outbox: &mut Outbox<D>, query: &Query) -> Result<(), StoreError> {
        let first = first(&query.name);
        if query.is_partitioned() || outbox.files().any(|file| file == first) {
            return Ok(());
        }
        self.set_aside(outbox, query)?;
        outbox.begin(&first, &encode(&query.schema, &[]))
    }

    /// Moves aside every part so far, and numbers the next ones afresh.
    pub fn set_aside(&mut self, outbox: &mut Outbox<D>, query: &Query) -> Result<(), StoreError> {
        let mut parts = self.list(&query.name)?;
        // These two may be staged, and not in the folder yet.
        parts.extend(
            [0].into_iter()
                .chain(self.last.insert(query.name.clone(), 0)),
        );
        let files: Vec<_> = parts.iter().map(|&part| name(&query.name, part)).collect();
        outbox.set_aside(&files)
    }

    /// Adds a part with these rows of `query`, if there are any, and gives its number.
    pub fn append(
        &mut self,
        outbox: &mut Outbox<D>,
        query: &Query,
        batches: &[Batch],
    ) -> Result<Option<u64>, StoreError> {
        self.begin(outbox, query)?;
        if batches.iter().all(Batch::is_empty) {
            return Ok(None);
        }
        let last = match self.last.get(&query.name) {
            Some(&last) => last,
            None => self.list(&query.name)?.into_iter().max().unwrap_or(0),
        };
        let part = last.saturating_add(1);
        self.last.insert(query.name.clone(), part);
        let layout = Layout::of(query);
        for (folder, rows) in layout.open(outbox, batches)? {
            let file = folder + &name(&query.name, part);
            outbox.begin(&file, &encode(&layout.schema, &layout.stored(&rows)))?;
        }
        Ok(Some(part))
    }

    /// Says whether that corrects any part, rather than only adding later windows.
    pub fn stage(
        &mut self,
        outbox: &mut Outbox<D>,
        journal: &mut JournalWriter<D>,
        changes: &Changes,
    ) -> Result<bool, StoreError> {
        let (query, spans) = (&changes.query, &changes.replaced);
        let (mut parts, mut new) = (BTreeMap::new(), changes.new_rows());
        let mut is_corrected = false;
        if let Some(stream) = changes.stream.filter(|_| !spans.is_empty()) {
            journal.read_log(stream, spans, false, |label, rows| {
                if label.stream == stream && spans.overlaps(label.times) {
                    parts.insert(label.place, (label.times, rows()?));
                }
                Ok(())
            })?;
            if let Some(span) = changes.restated {
                journal.restate(stream, span)?;
            }
            let within = |rows: &Batch| rows.keep(|row| is_replaced(spans, rows.integers(0)[row]));
            let old: Vec<_> = parts.values().map(|(_, rows)| within(rows)).collect();
            let [removed, added] = difference(&old, &new);
            is_corrected = !removed.is_empty() || added.iter().any(|rows| !within(rows).is_empty());
            let layout = Layout::of(query);
            let (mut removed, mut added) = (Multiset::of(&removed), layout.split_timed(&added));
            for (part, (times, rows)) in parts {
                let (mut all, mut is_changed) = (Vec::new(), false);
                for (folder, old) in layout.split_timed(std::slice::from_ref(&rows)) {
                    let file = folder.clone() + &name(&query.name, part);
                    let mut kept = removed.others(&old);
                    let has_lost = count(&kept) < count(&old);
                    // A reader then never finds a window's old row gone and its new one missing.
                    if has_lost && outbox.has(&file)? {
                        let new = added.entry(folder).or_default();
                        let (own, others) = new.iter().map(|rows| split(rows, times)).unzip();
                        kept.extend::<Vec<_>>(own);
                        *new = others;
                        let stored = layout.stored(&without_times(&kept));
                        outbox.replace(&file, encode(&layout.schema, &stored).into());
                    }
                    is_changed |= has_lost;
                    all.extend(kept);
                }
                if !is_changed && changes.restated.is_none() {
                    continue;
                }
                let all = concat(&all).unwrap_or_else(|| rows.slice(0, 0));
                // A reader that finds the old record must find this one too.
                let times = [&rows, &all]
                    .into_iter()
                    .flat_map(|rows| Vec::from_iter(due_times(rows).iter()));
                journal.log(stream, part, &times.collect(), &all)?;
            }
            new = added.into_values().flatten().collect();
        }
        if let Some(part) = self.append(outbox, query, &without_times(&new))?
            && let Some((stream, rows)) = changes
                .stream
                .and_then(|stream| Some((stream, concat(&new)?)))
        {
            journal.log(stream, part, &due_times(&rows), &rows)?;
        }
        Ok(is_corrected)
    }

    fn list(&mut self, query: &str) -> Result<Vec<u64>, StoreError> {
        let files = self.out.list()?;
        Ok(Vec::from_iter(
            files.iter().filter_map(|file| number(query, file)),
        ))
    }
}

/// The rows that are due at `times`, and the others.
fn split(rows: &Batch, times: Span) -> (Batch, Batch) {
    let is_due = |row: usize| times.contains(rows.integers(0)[row]);
    (rows.keep(is_due), rows.keep(|row| !is_due(row)))
}

fn concat(batches: &[Batch]) -> Option<Batch> {
    Batch::concat(batches).expect("the results that wait are under the limit on text")
}

pub(super) fn encode(schema: &Schema, batches: &[Batch]) -> Vec<u8> {
    let write = || {
        let mut writer = ParquetWriter::new(Vec::new(), schema)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish()
    };
    write().expect("the rows have the query's columns, and go to memory")
}

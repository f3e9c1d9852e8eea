//! Targets that cannot take a row back. The journal logs the rows that each has been given, so a
//! correction sends only those that differ.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use fogline_base::segment::Stream;
use fogline_base::spans::Spans;
use fogline_connectors::sends_deletes;
use fogline_operators::{Batch, Column, Schema, Type};
use fogline_store::{Disk, StoreError};

use super::{Changes, Multiset, difference, due_times, is_replaced};
use crate::node::journal::JournalWriter;

/// The places of the log's records.
const ADDED: u64 = 0;
const REMOVED: u64 = 1;

/// A query's columns, and the three that tell how a row bears on the earlier ones.
pub fn schema(own: &Schema) -> Schema {
    let marks = [
        ("_window", Type::Timestamp),
        ("_revision", Type::BIGINT),
        ("_change", Type::Text),
    ];
    let mut columns = own.columns.clone();
    for (name, ty) in marks {
        // The query's own column keeps its name.
        let mut name = name.to_owned();
        while columns
            .iter()
            .any(|own| own.name.eq_ignore_ascii_case(&name))
        {
            name.insert(0, '_');
        }
        columns.push(Column::new(name, ty));
    }
    Schema::new(columns)
}

/// Rows that appear for the first time, with those columns.
pub fn inserts(rows: &Batch) -> Batch {
    marked(rows, 0, "insert")
}

fn marked(rows: &Batch, revision: u64, change: &str) -> Batch {
    let windows = rows
        .integers(0)
        .iter()
        .map(|&due| (due != i64::MIN).then_some(due));
    let marks: [ArrayRef; 3] = [
        Arc::new(TimestampMicrosecondArray::from_iter(windows)),
        Arc::new(Int64Array::from_value(revision as i64, rows.rows())),
        Arc::new(StringArray::from(vec![change; rows.rows()])),
    ];
    rows.columns_from(1)
        .beside(&Batch::new(marks.into(), rows.rows()))
}

/// Logs `changes`, and gives the rows that correct the earlier ones, with those columns. Deletions
/// come first. `revision` rises if anything has changed.
pub fn corrections<D: Disk + Clone>(
    journal: &mut JournalWriter<D>,
    changes: &Changes,
    revision: &mut u64,
) -> Result<Vec<Batch>, StoreError> {
    let Some(stream) = changes.stream else {
        return Ok(Vec::new());
    };
    log(journal, stream, ADDED, &changes.appended)?;
    if changes.replaced.is_empty() {
        return Ok(Vec::new());
    }
    let mut old = Vec::new();
    read_table(journal, stream, &changes.replaced, |rows| {
        old.push(rows.keep(|row| is_replaced(&changes.replaced, rows.integers(0)[row])));
        Ok(())
    })?;
    let [removed, added] = difference(&old, &changes.replacement);
    log(journal, stream, REMOVED, &removed)?;
    log(journal, stream, ADDED, &added)?;
    *revision += u64::from(!(removed.is_empty() && added.is_empty()));

    let mut gone = if sends_deletes(&changes.query) {
        removed
    } else {
        Vec::new()
    };
    if let Some(key) = &changes.key {
        let columns: Vec<_> = [0]
            .into_iter()
            .chain(key.iter().map(|column| column + 1))
            .collect();
        let mut updated = Multiset::default();
        added
            .iter()
            .for_each(|rows| updated.add(&rows.select(&columns)));
        for rows in &mut gone {
            let is_updated = updated.take(&rows.select(&columns));
            *rows = rows.keep(|row| !is_updated[row]);
        }
    }
    let deletes = gone.iter().map(|rows| marked(rows, *revision, "delete"));
    let all = deletes.chain(added.iter().map(|rows| marked(rows, *revision, "update")));
    Ok(all.filter(|rows| !rows.is_empty()).collect())
}

fn log<D: Disk + Clone>(
    journal: &mut JournalWriter<D>,
    stream: Stream,
    place: u64,
    batches: &[Batch],
) -> Result<(), StoreError> {
    let log = |rows: &Batch| journal.log(stream, place, &due_times(rows), rows);
    batches.iter().try_for_each(log)
}

/// Gives `visit` the rows that stand, among which are all that are due in `spans`.
pub fn read_table<D: Disk + Clone>(
    journal: &mut JournalWriter<D>,
    stream: Stream,
    spans: &Spans,
    mut visit: impl FnMut(Batch) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let mut removed = Multiset::default();
    journal.read_log(stream, spans, false, |label, rows| {
        if label.place == REMOVED && spans.overlaps(label.times) {
            removed.add(&rows()?);
        }
        Ok(())
    })?;
    journal.read_log(stream, spans, false, |label, rows| {
        if label.place != ADDED || !spans.overlaps(label.times) {
            return Ok(());
        }
        removed
            .others(&[rows()?])
            .into_iter()
            .try_for_each(&mut visit)
    })
}

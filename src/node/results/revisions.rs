//! Corrections for targets that cannot take a row back: only the rows that differ, each with marks.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use fogline_connectors::{is_in_memory, sends_deletes};
use fogline_operators::{Batch, Column, Schema, Type};
use fogline_store::{Disk, StoreError};

use super::{Changes, Multiset, standing};
use crate::node::journal::JournalWriter;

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
        .map(|&due| (due != i64::MIN && due != i64::MAX).then_some(due));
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
    let is_first = !journal.last_shown.contains_key(&stream);
    let [removed, mut added] = standing::apply(journal, stream, changes)?;
    // No later window would bring these back after a restart, nor expire one whose labels have changed.
    let are_gauges = changes.query.is_live_table && is_in_memory(&changes.query);
    if is_first && are_gauges {
        added.clone_from(&changes.replacement);
    }
    *revision += u64::from(!(removed.is_empty() && added.is_empty()));

    let mut gone = if sends_deletes(&changes.query) {
        removed
    } else {
        Vec::new()
    };
    if let Some(key) = changes.key.as_ref().filter(|_| !are_gauges) {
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

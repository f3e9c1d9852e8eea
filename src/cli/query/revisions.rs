//! Finds the rows that stand in a file with `corrections = 'append'`, in two passes over it.
//!
//! Only the rows that have been corrected are held. Partitions keep no order among themselves, so
//! nothing here depends on the order of rows.

use std::collections::HashMap;

use anyhow::{bail, ensure};
use arrow_array::cast::AsArray;
use fogline_connectors::{Cells, csv};
use fogline_operators::Batch;
use fogline_plan::graph::Query;

pub struct Revisions<'a> {
    query: &'a Query,
    /// The columns that identify a row, the last of which is `_window`.
    identity: Vec<usize>,
    /// Without a key, a row is identified by all its columns, and may have equals.
    has_key: bool,
    corrected: HashMap<Vec<u8>, History>,
}

#[derive(Default)]
struct History {
    /// The highest revision, and whether that has left a row.
    latest: (i64, bool),
    /// How many rows are yet to be dropped for its deletions.
    deletions: u64,
    /// The revision of the last row that the second pass has met.
    met: Option<i64>,
}

/// A row's identity, its revision, and whether it is a deletion.
type Mark = (Vec<u8>, i64, bool);

impl<'a> Revisions<'a> {
    pub fn new(query: &'a Query, key: Option<Vec<usize>>) -> Self {
        let width = query.schema.columns.len();
        let has_key = key.is_some();
        let mut identity = key.unwrap_or_else(|| (0..width).collect());
        identity.push(width);
        Revisions {
            query,
            identity,
            has_key,
            corrected: HashMap::new(),
        }
    }

    /// The first pass.
    pub fn note(&mut self, rows: &Batch) -> anyhow::Result<()> {
        let revisions = rows.integers(self.query.schema.columns.len() + 1);
        for (identity, revision, is_deletion) in self.marks(&rows.keep(|row| revisions[row] > 0)) {
            if !self.has_key && !self.query.deletes() {
                bail!(self.ambiguous());
            }
            let history = self.corrected.entry(identity).or_default();
            history.latest = history.latest.max((revision, !is_deletion));
            history.deletions += u64::from(is_deletion);
        }
        Ok(())
    }

    pub fn may_keep_removed_rows(&self) -> bool {
        !self.corrected.is_empty() && !self.query.deletes()
    }

    /// The second pass. It gives the query's own columns.
    pub fn standing(&mut self, rows: &Batch) -> anyhow::Result<Batch> {
        let mut keep = Vec::new();
        for (identity, revision, is_deletion) in self.marks(rows) {
            keep.push(match self.corrected.get_mut(&identity) {
                _ if is_deletion => false,
                None => true,
                Some(history) if self.has_key => {
                    let is_latest = history.latest == (revision, true);
                    ensure!(
                        history.met.replace(revision) != Some(revision),
                        self.ambiguous()
                    );
                    is_latest
                }
                Some(history) => {
                    let is_deleted = history.deletions > 0;
                    history.deletions -= u64::from(is_deleted);
                    !is_deleted
                }
            });
        }
        let own = Vec::from_iter(0..self.query.schema.columns.len());
        Ok(rows.select(&own).keep(|row| keep[row]))
    }

    fn marks(&self, rows: &Batch) -> Vec<Mark> {
        let (width, columns) = (self.query.schema.columns.len(), rows.columns());
        let cells = Vec::from_iter(
            self.identity
                .iter()
                .map(|&own| Cells::untyped(&columns[own])),
        );
        let (revisions, changes) = (
            rows.integers(width + 1),
            columns[width + 2].as_string::<i32>(),
        );
        let mark = |row| {
            (
                csv::row_text(&cells, row),
                revisions[row],
                changes.value(row) == "delete",
            )
        };
        (0..rows.rows()).map(mark).collect()
    }

    fn ambiguous(&self) -> String {
        format!(
            "the file of `{}` does not tell which rows its corrections replace\nhelp: declare its \
             target with `corrections = 'replace'`, or read the file as it is, with --input",
            self.query.name
        )
    }
}

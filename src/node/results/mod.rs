//! Brings each kind of target in line with the changes to a query's results.
//!
//! Rows here have their due times in a first column, which no target sees.

pub mod late;
pub mod layout;
pub mod partitions;
pub mod parts;
mod pending;
pub mod revisions;
pub mod standing;
pub mod tables;
pub mod text;
pub mod whole;

use std::collections::HashMap;

use fogline_base::spans::Spans;
use fogline_operators::Batch;

pub use self::pending::{Changes, Results};

fn due_times(rows: &Batch) -> Spans {
    Spans::clusters(rows.integers(0))
}

fn is_replaced(spans: &Spans, due: i64) -> bool {
    due != i64::MIN && spans.contains(due)
}

fn count(batches: &[Batch]) -> usize {
    batches.iter().map(Batch::rows).sum()
}

fn without_times(batches: &[Batch]) -> Vec<Batch> {
    batches.iter().map(|rows| rows.columns_from(1)).collect()
}

/// Rows, counted by their digests.
#[derive(Default)]
struct Multiset(HashMap<u64, u64>);

impl Multiset {
    fn of<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Self {
        let mut all = Multiset::default();
        batches.into_iter().for_each(|rows| all.add(rows));
        all
    }

    fn add(&mut self, rows: &Batch) {
        for digest in rows.digests() {
            *self.0.entry(digest).or_default() += 1;
        }
    }

    /// Takes out one row for each of `rows` that it has, and says which it had.
    fn take(&mut self, rows: &Batch) -> Vec<bool> {
        let take = |digest| {
            let count = self.0.get_mut(&digest).filter(|count| **count > 0);
            count.map(|count| *count -= 1).is_some()
        };
        rows.digests().into_iter().map(take).collect()
    }

    /// The rows that [`take`](Self::take) does not find.
    fn others(&mut self, batches: &[Batch]) -> Vec<Batch> {
        let others = batches.iter().map(|rows| {
            let is_known = self.take(rows);
            rows.keep(|row| !is_known[row])
        });
        others.filter(|rows| !rows.is_empty()).collect()
    }
}

/// The rows that only `old` has, and those that only `new` has.
fn difference(old: &[Batch], new: &[Batch]) -> [Vec<Batch>; 2] {
    [Multiset::of(new).others(old), Multiset::of(old).others(new)]
}

//! The latest result rows of each query, as text for people.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use fogline_base::lock::lock;
use fogline_base::spans::Spans;
use fogline_operators::Batch;
use fogline_plan::graph::Query;
use serde::{Deserialize, Serialize};

use super::rows::{Rows, TextRow, most_rows, text_rows};

/// By query. Clones share the rows: the checkpoint thread changes them, and the HTTP port reads them.
#[derive(Clone, Default)]
pub struct LatestResults(Arc<Mutex<BTreeMap<String, Tail>>>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Tail {
    /// By their due times. A live table has its first rows, in its own order.
    rows: Vec<Row>,
    /// The windows that were due by this time had closed when the rows last changed.
    closed_through: i64,
    /// Of a live table, how many rows it has in all.
    table_rows: Option<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Row {
    due: i64,
    is_corrected: bool,
    cells: TextRow,
}

/// A change to one query's rows, in the form that is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Update {
    query: String,
    /// The rows that are due in these go. `None` is all of them.
    replaced: Option<Spans>,
    new: Tail,
}

impl LatestResults {
    fn tails(&self) -> MutexGuard<'_, BTreeMap<String, Tail>> {
        lock(&self.0)
    }

    /// What it takes for `new` rows, with their due times, to follow those that are not `replaced`.
    /// `None` if that changes nothing.
    pub fn prepare(
        &self,
        query: &Query,
        replaced: &Spans,
        new: &[Batch],
        closed_through: i64,
    ) -> Option<Update> {
        let is_whole = query.is_live_table && !replaced.is_empty();
        let mut new = Tail {
            rows: pick(query, new, replaced.is_empty()),
            closed_through,
            table_rows: is_whole.then(|| new.iter().map(Batch::rows).sum()),
        };
        match self.tails().get(&query.name) {
            _ if new.rows.is_empty() && replaced.is_empty() => return None,
            Some(old) if is_whole && (&old.rows, old.table_rows) == (&new.rows, new.table_rows) => {
                return None;
            }
            Some(old) if !is_whole && !replaced.is_empty() => {
                old.mark_corrections(replaced, &mut new.rows)
            }
            _ => {}
        }
        Some(Update {
            query: query.name.clone(),
            replaced: (!is_whole).then(|| replaced.clone()),
            new,
        })
    }

    pub fn apply(
        &self,
        Update {
            query,
            replaced,
            mut new,
        }: Update,
    ) {
        let mut tails = self.tails();
        if let Some((old, replaced)) = tails.remove(&query).zip(replaced) {
            let kept = old
                .rows
                .into_iter()
                .filter(|row| row.due == i64::MIN || !replaced.contains(row.due));
            new.rows = kept.chain(new.rows).collect();
            new.rows.sort_by_key(|row| row.due);
            new.rows.drain(..new.rows.len().saturating_sub(new.room()));
        }
        tails.insert(query, new);
    }

    /// Says whether it has forgotten any query.
    pub fn retain(&self, goes_on: impl Fn(&str) -> bool) -> bool {
        self.tails()
            .extract_if(.., |name, _| !goes_on(name))
            .count()
            > 0
    }

    /// The updates that would make all of this anew.
    pub fn whole(&self) -> Vec<Update> {
        let whole = |(query, tail): (&String, &Tail)| Update {
            query: query.clone(),
            replaced: None,
            new: tail.clone(),
        };
        self.tails().iter().map(whole).collect()
    }

    /// Up to `count` rows. Those that are due after `complete_through` may still change. That is `None`
    /// once all input has ended.
    pub fn of(&self, query: &Query, count: usize, complete_through: Option<i64>) -> Rows {
        let (mut shown, tails) = (Rows::of(query), self.tails());
        let Some(tail) = tails.get(&query.name) else {
            return shown;
        };
        let skipped = match tail.table_rows {
            Some(_) => 0,
            None => tail.rows.len().saturating_sub(count),
        };
        // The window may have closed since its row was saved.
        let closed = query.refresh.map_or(i64::MAX, |_| tail.closed_through);
        let settled = complete_through
            .filter(|_| !query.is_live_table)
            .map_or(i64::MAX, |time| time.min(closed));
        let rows = tail
            .rows
            .iter()
            .filter(|row| row.cells.len() == query.schema.columns.len());
        for (index, row) in rows.skip(skipped).take(count).enumerate() {
            shown.rows.push(row.cells.clone());
            shown
                .provisional
                .extend((row.due > settled).then_some(index));
            shown.corrected.extend(row.is_corrected.then_some(index));
        }
        shown.table_rows = tail.table_rows;
        shown
    }
}

impl Tail {
    fn room(&self) -> usize {
        most_rows(self.rows.first().map_or(0, |row| row.cells.len()))
    }

    /// A row of a window that had closed is a correction, unless it was there before.
    fn mark_corrections(&self, replaced: &Spans, new: &mut [Row]) {
        let old = self.rows.iter().filter(|row| replaced.contains(row.due));
        let old =
            HashMap::<_, _>::from_iter(old.map(|row| ((row.due, &row.cells), row.is_corrected)));
        // The oldest window may have lost rows for want of room, so those would look new.
        let oldest = self.rows.first().filter(|_| self.rows.len() == self.room());
        for row in new {
            let is_known =
                row.due <= self.closed_through && oldest.is_none_or(|oldest| row.due > oldest.due);
            row.is_corrected = old.get(&(row.due, &row.cells)).copied().unwrap_or(is_known);
        }
    }
}

/// The latest rows that there is room for, or a live table's first. Only those are made into text.
fn pick(query: &Query, batches: &[Batch], are_in_order: bool) -> Vec<Row> {
    let room = most_rows(query.schema.columns.len());
    let places = batches.iter().enumerate().flat_map(|(batch, rows)| {
        let dues = rows.integers(0).iter().enumerate();
        dues.map(move |(row, &due)| (due, batch, row))
    });
    let mut places: Vec<_> = match (query.is_live_table, are_in_order) {
        (true, _) => places.take(room).collect(),
        (false, true) => places.rev().take(room).collect(),
        (false, false) => places.collect(),
    };
    places.sort_unstable();
    let runs =
        places[places.len().saturating_sub(room)..].chunk_by(|a, b| (a.1, a.2 + 1) == (b.1, b.2));
    let rows = runs.flat_map(|run| {
        let (_, batch, first) = run[0];
        let cells = text_rows(
            &query.schema,
            &batches[batch].slice(first, run.len()).columns_from(1),
        );
        run.iter().zip(cells).map(|(&(due, ..), cells)| Row {
            due,
            is_corrected: false,
            cells,
        })
    });
    rows.collect()
}

#[cfg(test)]
mod tests {
    use fogline_base::spans::Span;
    use fogline_operators::Type;

    use super::*;

    fn query(select: &str) -> Query {
        let job = format!("CREATE TABLE t (n BIGINT); INSERT INTO q {select}");
        fogline_sql::compile(&job).unwrap().queries()[0].clone()
    }

    /// Each row is a due time and a value.
    fn change(
        latest: &LatestResults,
        query: &Query,
        replaced: Option<Span>,
        rows: &[(i64, i64)],
        closed: i64,
    ) -> bool {
        let (dues, values) = rows.iter().copied().unzip();
        let rows = Batch::of_integers(Type::BIGINT, dues)
            .beside(&Batch::of_integers(Type::BIGINT, values));
        let update = latest.prepare(query, &replaced.into_iter().collect(), &[rows], closed);
        update.map(|update| latest.apply(update)).is_some()
    }

    fn values(shown: &Rows) -> Vec<i64> {
        let value = |row: &TextRow| row[0].as_ref().unwrap().parse().unwrap();
        shown.rows.iter().map(value).collect()
    }

    #[test]
    fn the_last_rows_are_kept_however_they_are_batched() {
        let (query, latest) = (query("SELECT n FROM t"), LatestResults::default());
        let (mut random, mut total) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100 {
            let count = random.choice([0, 1, 7, 999, 1_000, 1_001, 3_000]).unwrap();
            let rows = Vec::from_iter((total..total + count).map(|n| (i64::MIN, n)));
            change(&latest, &query, None, &rows, i64::MIN);
            total += count;
            let shown = latest.of(&query, usize::MAX, Some(i64::MIN));
            assert_eq!(
                values(&shown),
                Vec::from_iter((total - 1_000).max(0)..total)
            );
            assert!(shown.provisional.is_empty());
        }
    }

    #[test]
    fn only_a_changed_row_of_a_closed_window_is_a_correction() {
        let (query, latest) = (query("SELECT n FROM t"), LatestResults::default());
        change(
            &latest,
            &query,
            None,
            &[(10, 1), (10, 2), (20, 3), (30, 4)],
            25,
        );
        change(&latest, &query, Some(Span::new(30, 30)), &[(30, 5)], 30);
        change(
            &latest,
            &query,
            Some(Span::new(10, 10)),
            &[(10, 1), (10, 6)],
            30,
        );
        change(
            &latest,
            &query,
            Some(Span::new(10, 20)),
            &[(10, 1), (10, 6), (20, 3)],
            30,
        );
        let shown = latest.of(&query, 50, Some(20));
        assert_eq!(
            (values(&shown), shown.corrected, shown.provisional),
            (vec![1, 6, 3, 5], vec![1], vec![3])
        );
    }

    #[test]
    fn a_live_table_shows_its_first_rows_once() {
        let (query, latest) = (
            query("SELECT DISTINCT n FROM t ORDER BY n DESC"),
            LatestResults::default(),
        );
        let (all, rows) = (
            Span::new(i64::MAX, i64::MAX),
            Vec::from_iter((0..5_000).rev().map(|n| (i64::MAX, n))),
        );
        assert!(change(&latest, &query, Some(all), &rows[1..], 0));
        assert!(change(&latest, &query, Some(all), &rows, 0));
        assert!(!change(&latest, &query, Some(all), &rows, 1));
        let shown = latest.of(&query, 2, Some(0));
        assert_eq!(
            (values(&shown), shown.table_rows),
            (vec![4_999, 4_998], Some(5_000))
        );
    }
}

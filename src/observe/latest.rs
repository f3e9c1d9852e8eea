//! The last few result rows of each query, as text for people.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fogline_operators::{Batch, Schema};
use serde::Serialize;

use fogline_connectors::Cells;
use fogline_plan::graph::{Job, Query};

const MAX_ROWS: usize = 50;
const MAX_VALUE_BYTES: usize = 256;
/// A slice keeps its whole batch in memory, so none is held for longer than this.
const HOLD_TIME: Duration = Duration::from_secs(1);

/// NULL is `None`. Numbers are text too, because many JSON readers round 64-bit integers.
type Row = Vec<Option<String>>;

#[derive(Debug, Serialize)]
pub struct LatestRows {
    columns: Vec<Column>,
    /// Oldest first.
    rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    numeric: bool,
}

/// Adding a batch only takes a slice of it. Rows become text later, if no newer ones displace them.
#[derive(Default)]
pub struct LatestResults {
    tails: BTreeMap<String, Tail>,
    next_copy: Duration,
}

struct Tail {
    schema: Schema,
    rows: VecDeque<Row>,
    /// Newer than `rows`.
    slices: VecDeque<Batch>,
    sliced_rows: usize,
}

impl LatestResults {
    pub fn add(&mut self, query: &Query, batch: &Batch) {
        match self.tails.get_mut(&query.name) {
            Some(tail) => tail.add(batch),
            None => {
                let mut tail = Tail::new(query.schema.clone());
                tail.add(batch);
                self.tails.insert(query.name.clone(), tail);
            }
        }
    }

    pub fn tick(&mut self, now: Duration) {
        if now >= self.next_copy {
            self.next_copy = now + HOLD_TIME;
            self.tails.values_mut().for_each(Tail::copy_slices);
        }
    }

    /// Forgets the queries that `job` no longer has, and those that start afresh.
    pub fn change_job(&mut self, job: &Job, fresh: &[String]) {
        self.tails.retain(|name, _| {
            !fresh.contains(name) && job.queries().iter().any(|query| query.name == *name)
        });
    }

    pub fn of(&mut self, query: &Query) -> LatestRows {
        let columns = query.schema.columns.iter().map(|column| Column {
            name: column.name.clone(),
            ty: column.ty.to_string(),
            numeric: column.ty.is_numeric(),
        });
        let rows = self.tails.get_mut(&query.name).map(|tail| {
            tail.copy_slices();
            tail.rows.iter().cloned().collect()
        });
        LatestRows {
            columns: columns.collect(),
            rows: rows.unwrap_or_default(),
        }
    }
}

impl Tail {
    fn new(schema: Schema) -> Self {
        Tail {
            schema,
            rows: VecDeque::new(),
            slices: VecDeque::new(),
            sliced_rows: 0,
        }
    }

    fn add(&mut self, batch: &Batch) {
        let rows = batch.rows().min(MAX_ROWS);
        if rows == 0 {
            return;
        }
        self.slices
            .push_back(batch.slice(batch.rows() - rows, rows));
        self.sliced_rows += rows;
        while let Some(oldest) =
            (self.slices).pop_front_if(|oldest| self.sliced_rows - oldest.rows() >= MAX_ROWS)
        {
            self.sliced_rows -= oldest.rows();
        }
    }

    fn copy_slices(&mut self) {
        for slice in self.slices.drain(..) {
            let columns = Cells::of_batch(&self.schema, &slice);
            let row = |row| columns.iter().map(move |cells| cells.get(row).map(shorten));
            self.rows
                .extend((0..slice.rows()).map(|index| row(index).collect()));
        }
        self.sliced_rows = 0;
        self.rows.drain(..self.rows.len().saturating_sub(MAX_ROWS));
    }
}

fn shorten(value: &[u8]) -> String {
    if value.len() <= MAX_VALUE_BYTES {
        return String::from_utf8_lossy(value).into_owned();
    }
    let start = String::from_utf8_lossy(&value[..MAX_VALUE_BYTES]);
    // The cut may have split a character.
    format!("{}…", start.trim_end_matches(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringArray};
    use serde_json::json;

    use super::*;
    use fogline_sql as sql;

    fn job(query: &str) -> Job {
        let table = "CREATE TABLE t (n BIGINT, s VARCHAR);";
        sql::compile(&format!("{table} INSERT INTO {query} SELECT n, s FROM t;")).unwrap()
    }

    fn batch(numbers: impl IntoIterator<Item = i64>, text: Option<&str>) -> Batch {
        let numbers = Int64Array::from_iter_values(numbers);
        let rows = numbers.len();
        let texts = StringArray::from(vec![text; rows]);
        Batch::new(vec![Arc::new(numbers), Arc::new(texts)], rows)
    }

    #[test]
    fn values_are_exact_or_visibly_cut() {
        let (job, mut latest) = (job("q"), LatestResults::default());
        let query = &job.queries()[0];
        latest.add(query, &batch([i64::MAX], None));
        latest.add(query, &batch([i64::MIN], Some("")));
        latest.add(query, &batch([0], Some(&"€".repeat(100))));
        let expected = json!([
            ["9223372036854775807", null],
            ["-9223372036854775808", ""],
            ["0", "€".repeat(85) + "…"],
        ]);
        assert_eq!(json!(latest.of(query).rows), expected);
    }

    #[test]
    fn the_last_rows_are_kept_however_they_are_batched() {
        let (job, mut latest) = (job("q"), LatestResults::default());
        let (query, mut random, mut total) = (&job.queries()[0], fastrand::Rng::with_seed(1), 0);
        for _ in 0..2_000 {
            let rows = random.choice([0, 1, 1, 7, 49, 50, 51, 300]).unwrap();
            latest.add(query, &batch(total..total + rows, None));
            total += rows;
            assert!(latest.tails["q"].sliced_rows < 2 * MAX_ROWS);
            if random.u8(..10) == 0 {
                let kept = latest.of(query).rows.into_iter().map(|row| row[0].clone());
                let last = (total - 50).max(0)..total;
                assert!(kept.eq(last.map(|n| Some(n.to_string()))), "at {total}");
            }
        }
    }

    #[test]
    fn a_batch_is_let_go_though_nobody_asks_for_it() {
        let (job, mut latest) = (job("q"), LatestResults::default());
        let large = batch(0..10_000, None);
        let holders = || large.columns()[0].to_data().buffers()[0].strong_count();
        let before = holders();
        latest.add(&job.queries()[0], &large);
        assert!(holders() > before);
        latest.tick(HOLD_TIME);
        assert_eq!(holders(), before);
    }

    #[test]
    fn a_query_that_is_reset_or_cancelled_loses_its_rows() {
        let (same, other) = (job("q"), job("r"));
        let query = &same.queries()[0];
        for (next, fresh, rows) in [(&same, "r", 1), (&same, "q", 0), (&other, "r", 0)] {
            let mut latest = LatestResults::default();
            latest.add(query, &batch([1], None));
            latest.change_job(next, &[fresh.to_owned()]);
            assert_eq!(latest.of(query).rows.len(), rows);
        }
    }
}

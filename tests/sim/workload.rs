//! The job that the simulator runs, seeded rows for it, and the single-process answer.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use fastrand::Rng;
use fogline_connectors::csv;
use fogline_operators::Batch;
use fogline_plan::engine::{Local, Lookups};
use fogline_plan::graph::Job;
use fogline_protocol::columns;
use fogline_protocol::loaded_job::LoadedJob;
use fogline_protocol::message::Record;

/// Two tables, lanes of rows and of partials with unequal panes, a filter that rejects all, a
/// union of both tables, and every kind of operator that holds state.
const SQL: &str = "
CREATE TABLE trips (ts TIMESTAMP, zone INT, amount BIGINT, kind VARCHAR)
WITH (event_time = 'ts', max_delay = '5 seconds');
CREATE TABLE meters (ts TIMESTAMP, zone INT, amount BIGINT, kind VARCHAR)
WITH (event_time = 'ts', max_delay = '5 seconds');

CREATE VIEW paid AS SELECT ts, zone, amount * 2 AS amount, kind FROM trips WHERE amount > 10;

INSERT INTO by_zone
SELECT window_start, zone, count(*) AS trips, sum(amount) AS total, min(kind) AS first
FROM TUMBLE(paid, ts, INTERVAL '20' SECOND) GROUP BY window_start, zone;

INSERT INTO by_kind
SELECT window_start, kind, max(amount) AS most, count(zone) AS zoned
FROM TUMBLE(paid, ts, INTERVAL '1' HOUR) GROUP BY window_start, kind;

INSERT INTO large SELECT ts, zone, amount FROM paid WHERE amount > 180;

INSERT INTO metered
SELECT window_start, count(*) AS readings, sum(amount) AS total
FROM TUMBLE(meters, ts, INTERVAL '30' SECOND) GROUP BY window_start;

INSERT INTO impossible
SELECT window_start, count(*) AS readings
FROM TUMBLE(meters, ts, INTERVAL '10' SECOND) WHERE amount < 0 GROUP BY window_start;

CREATE TABLE zones (zone INT, name VARCHAR) WITH (kind = 'lookup');

CREATE VIEW everything AS
SELECT ts, zone, amount FROM paid UNION ALL SELECT ts, zone, amount + 1 FROM meters WHERE amount > 50;

CREATE VIEW named AS SELECT ts, name, amount FROM everything LEFT JOIN zones USING (zone);

CREATE VIEW trend AS
SELECT window_end, name, count(DISTINCT amount) AS amounts, median(amount) AS middle
FROM HOP(named, ts, INTERVAL '20' SECOND, INTERVAL '60' SECOND) GROUP BY ALL;

INSERT INTO leaders
SELECT * FROM trend QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY amounts DESC) <= 2;

INSERT INTO rivals
SELECT window_end, a.name, b.name AS rival, a.middle - b.middle AS lead
FROM trend a JOIN trend b USING (window_end) WHERE a.name < b.name;

INSERT INTO bursts
SELECT window_start, window_end, zone, count(*) AS readings
FROM SESSION(everything, ts, INTERVAL '4' SECOND) WHERE amount > 170 GROUP BY ALL;

INSERT INTO steps
SELECT ts, amount - lag(amount) OVER (PARTITION BY zone ORDER BY ts) AS step FROM paid WHERE amount > 180;
";

const MAX_DELAY: i64 = 5_000_000;

pub static JOB: LazyLock<LoadedJob> = LazyLock::new(|| LoadedJob {
    job: Arc::new(fogline_sql::compile(SQL).unwrap()),
    lookups: Lookups::from([("zones".to_owned(), zones())]),
});

/// One zone has two names, and some have none.
fn zones() -> Batch {
    let ids = Int64Array::from(vec![1, 2, 2]);
    let names = StringArray::from(vec!["north", "south", "centre"]);
    Batch::new(vec![Arc::new(ids), Arc::new(names)], 3)
}

/// Each result file's lines, sorted.
pub type Answer = BTreeMap<String, Vec<String>>;

/// One edge's input.
#[derive(Clone)]
pub struct Script(pub Vec<Record>);

impl Script {
    /// `tables` index the job's. `amounts` is the range of the column that the filters test.
    pub fn random(
        rng: &mut Rng,
        tables: &[usize],
        batches: usize,
        amounts: std::ops::Range<i64>,
    ) -> Script {
        let keys: Vec<_> = tables
            .iter()
            .map(|&table| JOB.job.tables()[table].key)
            .collect();
        let mut clocks = vec![None; keys.len()];
        let mut records = Vec::new();
        for _ in 0..batches {
            let table = rng.usize(..keys.len());
            let clock: &mut i64 = clocks[table].get_or_insert(1_700_000_000_000_000);
            *clock += rng.i64(0..6_000_000);
            let batch = rows(rng, *clock, amounts.clone());
            let watermark = |clock: &Option<i64>| clock.map_or(i64::MIN, |time| time - MAX_DELAY);
            records.push(Record {
                table: keys[table],
                rows: batch.rows() as u32,
                columns: columns::encode(&batch).into(),
                watermarks: keys
                    .iter()
                    .copied()
                    .zip(clocks.iter().map(watermark))
                    .collect(),
                stamp: Default::default(),
            });
        }
        let watermarks = keys.iter().map(|&key| (key, i64::MAX)).collect();
        records.push(Record {
            table: keys[0],
            rows: 0,
            columns: Default::default(),
            watermarks,
            stamp: Default::default(),
        });
        Script(records)
    }
}

/// Out of order, but never late.
fn rows(rng: &mut Rng, clock: i64, amounts: std::ops::Range<i64>) -> Batch {
    // A few batches are large enough to travel in pieces.
    let count = if rng.u8(..40) == 0 {
        900
    } else {
        rng.usize(0..12)
    };
    let times = TimestampMicrosecondArray::from_iter_values(
        (0..count).map(|_| clock - rng.i64(0..=MAX_DELAY)),
    );
    let zones: Int64Array = (0..count)
        .map(|_| Some(rng.i64(0..6)).filter(|&zone| zone > 0))
        .collect();
    let amounts = Int64Array::from_iter_values((0..count).map(|_| rng.i64(amounts.clone())));
    let kinds: StringArray = (0..count)
        .map(|_| [Some("cash"), Some("card"), Some(""), None][rng.usize(..4)])
        .collect();
    let columns: [ArrayRef; 4] = [
        Arc::new(times),
        Arc::new(zones),
        Arc::new(amounts),
        Arc::new(kinds),
    ];
    Batch::new(columns.into(), count)
}

pub fn single_process_answer<'a>(scripts: impl Iterator<Item = &'a Script>) -> Answer {
    let job: &Job = &JOB.job;
    let mut local = Local::new(JOB.job.clone(), &JOB.lookups).unwrap();
    for record in scripts
        .flat_map(|script| &script.0)
        .filter(|record| record.rows > 0)
    {
        local
            .push(
                record.table,
                &columns::decode_any(&record.columns).unwrap(),
                i64::MIN,
            )
            .unwrap();
    }
    local.finish().unwrap();
    let mut files = vec![Vec::new(); job.queries().len()];
    job.queries()
        .iter()
        .zip(&mut files)
        .for_each(|(query, file)| csv::write_header(&query.schema, file));
    for (query, batch) in local.take_results() {
        csv::write_rows(&job.queries()[query].schema, &batch, &mut files[query]);
    }
    job.queries()
        .iter()
        .zip(files)
        .map(|(query, file)| (query.name.clone(), sorted_lines(&file)))
        .collect()
}

pub fn sorted_lines(file: &[u8]) -> Vec<String> {
    let mut lines: Vec<_> = std::str::from_utf8(file)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect();
    lines.sort();
    lines
}

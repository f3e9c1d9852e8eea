//! The job that the simulator runs, seeded rows for it, and the single-process answer.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use fastrand::Rng;
use fogline_connectors::csv;
use fogline_operators::Batch;
use fogline_plan::engine::{Local, Lookups};
use fogline_plan::graph::{Job, TableKey};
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

/// What is hardest to correct: windows on windows, joins across windows and tables, rows that go,
/// and results that are shown before they are due.
const MORE_SQL: &str = "
CREATE VIEW tens AS
SELECT window_start, window_end, count(*) AS n FROM TUMBLE(trips, ts, INTERVAL '10' SECOND) GROUP BY ALL;

INSERT INTO peaks
SELECT window_start, max(n) AS peak FROM HOP(tens, window_end, INTERVAL '30' SECOND, INTERVAL '1' MINUTE) GROUP BY ALL;

INSERT INTO growth
SELECT b.n - a.n AS change FROM tens a FULL JOIN tens b ON a.window_end = b.window_start;

INSERT INTO running SELECT window_end, sum(n) OVER (ORDER BY window_end) AS total FROM tens;

INSERT INTO paired
SELECT a.window_end, a.zone, b.amount FROM TUMBLE(paid, ts, INTERVAL '10' SECOND) a
JOIN TUMBLE(meters, ts, INTERVAL '10' SECOND) b USING (window_end, zone) WHERE a.amount > 190 AND b.amount > 90;

INSERT INTO mixed
SELECT n FROM tens UNION ALL SELECT amount FROM meters WHERE amount > 97;

CREATE TABLE odd (zone INT, n BIGINT) WITH (corrections = 'append', deletes = 'true');
INSERT INTO odd
SELECT 0, count(*) FROM TUMBLE(meters, ts, INTERVAL '20' SECOND) GROUP BY window_end, zone HAVING count(*) % 2 = 1;

INSERT INTO totals SELECT zone, count(*) AS n, sum(amount) AS total FROM paid GROUP BY zone;

CREATE TABLE latest (kind VARCHAR, amount BIGINT) WITH (corrections = 'append', deletes = 'true', refresh = '1 second');
INSERT INTO latest SELECT kind || '!', amount FROM meters
QUALIFY row_number() OVER (PARTITION BY kind ORDER BY ts DESC) = 1;

INSERT INTO busiest SELECT window_end, n FROM tens ORDER BY n DESC LIMIT 3;

CREATE TABLE early (zone INT, n BIGINT) WITH (refresh = '1 second');
INSERT INTO early SELECT zone, count(*) FROM TUMBLE(paid, ts, INTERVAL '20' SECOND) GROUP BY window_start, zone;

CREATE VIEW dear AS SELECT * FROM trips WHERE amount > 97;
CREATE VIEW high AS SELECT * FROM meters WHERE amount > 97;

INSERT INTO answered SELECT a.ts, b.amount FROM dear a
LEFT JOIN high b ON a.zone = b.zone AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '15' SECOND;

INSERT INTO alike SELECT a.ts, b.ts AS also FROM dear a JOIN high b USING (zone, kind, amount);

INSERT INTO as_of SELECT a.ts, b.amount FROM dear a ASOF JOIN meters b USING (zone, ts);

INSERT INTO spread SELECT window_end, part, count(*) AS n
FROM TUMBLE(paid, ts, INTERVAL '10' SECOND), unnest([zone, amount % 3]) AS u(part) GROUP BY ALL;

INSERT INTO bounds SELECT n, unnest([window_start, window_end]) AS bound FROM tens;

-- The gaps after the last row go as far as the watermark did.
INSERT INTO gaps
SELECT window_end, count(*) AS n FROM TUMBLE(high, ts, INTERVAL '10' SECOND, fill => INTERVAL '30' SECOND)
GROUP BY window_end QUALIFY window_end <= max(window_end) FILTER (WHERE n > 0) OVER ();
";

const MAX_DELAY: i64 = 5_000_000;

/// The event time at which every script begins.
pub const START: i64 = 1_700_000_000_000_000;

/// The same tables with a column more, which no query reads.
pub const WIDER_TABLES: &str = "
CREATE TABLE trips (note VARCHAR, ts TIMESTAMP, zone INT, amount BIGINT, kind VARCHAR)
WITH (event_time = 'ts', max_delay = '5 seconds');
CREATE TABLE meters (note VARCHAR, ts TIMESTAMP, zone INT, amount BIGINT, kind VARCHAR)
WITH (event_time = 'ts', max_delay = '5 seconds');";

pub static JOB: LazyLock<LoadedJob> = LazyLock::new(|| LoadedJob {
    job: Arc::new(fogline_sql::compile(SQL).unwrap()),
    lookups: Lookups::from([("zones".to_owned(), zones())]),
});

pub static LARGER_JOB: LazyLock<LoadedJob> = LazyLock::new(|| LoadedJob {
    job: Arc::new(fogline_sql::compile(&[SQL, MORE_SQL].concat()).unwrap()),
    ..JOB.clone()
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
        Script::with_disorder(rng, tables, batches, amounts, 0)
    }

    /// At `disorder` in a thousand batches the edge's clock steps either way, or the rows come from
    /// a device with a wrong clock, or they are delayed by up to hours.
    pub fn with_disorder(
        rng: &mut Rng,
        tables: &[usize],
        batches: usize,
        amounts: std::ops::Range<i64>,
        disorder: u16,
    ) -> Script {
        let keys: Vec<_> = tables
            .iter()
            .map(|&table| JOB.job.tables()[table].key)
            .collect();
        let mut clocks = vec![None; keys.len()];
        let mut records = Vec::new();
        for _ in 0..batches {
            let table = rng.usize(..keys.len());
            let clock: &mut i64 = clocks[table].get_or_insert(START);
            *clock += rng.i64(0..6_000_000);
            let mut time = *clock;
            if disorder > 0 && rng.u16(..1000) < disorder {
                let (size, kind) = (1_000_000 << rng.u8(..14), rng.u8(..10));
                let shift = rng.i64(0..size);
                match kind {
                    0 => *clock += if rng.bool() { shift } else { -shift },
                    1 => time = [shift, time + shift, 2 * START][rng.usize(..3)],
                    _ => time -= shift,
                }
            }
            let batch = rows(rng, time, amounts.clone());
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
        Script::ended(records, &keys)
    }

    /// A batch of each table at each of `times`, with watermarks that follow those either way.
    pub fn at(rng: &mut Rng, times: impl Iterator<Item = i64>) -> Script {
        let keys = [0, 1].map(|table| JOB.job.tables()[table].key);
        let records = times
            .flat_map(|time| keys.map(|key| (key, time)))
            .map(|(table, time)| {
                let mut batches = std::iter::repeat_with(|| rows(rng, time, 50..100));
                let batch = batches.find(|batch| !batch.is_empty()).unwrap();
                Record {
                    table,
                    rows: batch.rows() as u32,
                    columns: columns::encode(&batch).into(),
                    watermarks: keys.map(|key| (key, time - MAX_DELAY)).into(),
                    stamp: Default::default(),
                }
            });
        Script::ended(records.collect(), &keys)
    }

    pub fn ended(mut records: Vec<Record>, keys: &[TableKey]) -> Script {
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

/// `record` as an edge that has the job `sql` would spool it.
pub fn as_declared(record: &Record, sql: &str) -> Record {
    static WIDER: LazyLock<Job> = LazyLock::new(|| fogline_sql::compile(WIDER_TABLES).unwrap());
    if !sql.contains("note VARCHAR") {
        return record.clone();
    }
    let key = |key| WIDER.tables()[usize::from(key != JOB.job.tables()[0].key)].key;
    let mut wider = Record {
        table: key(record.table),
        watermarks: Vec::from_iter(
            record
                .watermarks
                .iter()
                .map(|&(table, time)| (key(table), time)),
        ),
        ..record.clone()
    };
    if let Ok(rows) = columns::decode_any(&record.columns) {
        let notes = Batch::new(
            vec![Arc::new(StringArray::new_null(rows.rows()))],
            rows.rows(),
        );
        wider.columns = columns::encode(&notes.beside(&rows)).into();
    }
    wider
}

/// Up to `max_delay` before `clock`.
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

pub fn single_process_answer<'a>(
    loaded: &LoadedJob,
    scripts: impl Iterator<Item = &'a Script>,
) -> Answer {
    let job: &Job = &loaded.job;
    let mut local = Local::new(loaded.job.clone(), &loaded.lookups).unwrap();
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

/// A result file's lines, sorted. If its corrections are appended, they are applied first.
pub fn table(file: &[u8]) -> Vec<String> {
    let mut lines = std::str::from_utf8(file).unwrap().lines();
    let header = lines.next().unwrap_or_default();
    let Some(header) = header.strip_suffix(",_window,_revision,_change") else {
        return sorted_lines(file);
    };
    let mut rows = Vec::new();
    for line in lines {
        let [change, _, window, row] = line.rsplitn(4, ',').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        match change {
            "delete" => drop(
                rows.swap_remove(
                    rows.iter()
                        .position(|own| *own == (window, row))
                        .expect(line),
                ),
            ),
            _ => rows.push((window, row)),
        }
    }
    let lines = rows.into_iter().map(|(_, row)| row).chain([header]);
    sorted_lines(Vec::from_iter(lines).join("\n").as_bytes())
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

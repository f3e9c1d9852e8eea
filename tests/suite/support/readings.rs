//! A job with each kind of operator, and a record of the rows that a test has given it.

use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::cluster::Cluster;
use super::duckdb::{Answer, DuckDb, sorted};

/// 2025-01-01 00:00:00, in seconds like every time here.
pub const START: i64 = 1_735_689_600;
pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;

/// An aggregate, a join, sessions whose ends are silence alarms, and `OVER` in time order.
pub const QUERIES: [&str; 4] = ["sums", "pairs", "silences", "running"];

/// Less than [`Cluster::wait_for`] has, so that a failure can say which rows differ.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

/// Sets the pace of a source whose timing is the point of the test.
pub fn pause_until(due: Instant) {
    thread::sleep(due.saturating_duration_since(Instant::now()));
}

pub struct Readings {
    pub duckdb: DuckDb,
    pub job: String,
    pub queries: Vec<&'static str>,
    /// The table's `timezone`.
    pub zone: &'static str,
    lines: Mutex<Vec<String>>,
}

impl Readings {
    /// The job of [`QUERIES`]. `options` are added to the table's.
    pub fn new(duckdb: &DuckDb, window_seconds: i64, options: &str) -> Readings {
        let size = format!("INTERVAL '{window_seconds}' SECOND");
        let queries = format!(
            "CREATE VIEW windowed AS SELECT * FROM TUMBLE(measured, ts, {size});
             INSERT INTO sums SELECT window_start, sensor, count(*) AS n, sum(value) AS total
             FROM windowed GROUP BY window_start, sensor;
             INSERT INTO pairs SELECT a.window_end, count(*) AS n, sum(a.value - b.value) AS spread
             FROM windowed a JOIN windowed b ON a.window_end = b.window_end AND a.value = b.sensor
             GROUP BY a.window_end;
             INSERT INTO silences SELECT sensor, window_end AS noticed, count(*) AS n
             FROM SESSION(measured, ts, {size}) /* by sensor */ GROUP BY window_start, window_end, sensor;
             INSERT INTO running
             SELECT ts, sensor, sum(value) OVER (PARTITION BY sensor ORDER BY ts) AS total FROM measured;"
        );
        Readings::with_queries(duckdb, options, &queries, &QUERIES)
    }

    /// The `statements` read `measured (ts, sensor, value)`.
    pub fn with_queries(
        duckdb: &DuckDb,
        options: &str,
        statements: &str,
        queries: &[&'static str],
    ) -> Readings {
        let job = format!(
            "CREATE TABLE readings (ts TIMESTAMP, sensor INT, value INT) WITH (event_time = 'ts' {options});
             CREATE VIEW measured AS SELECT ts, sensor, value FROM readings WHERE value IS NOT NULL;
             {statements}"
        );
        Readings {
            duckdb: duckdb.clone(),
            job,
            queries: queries.into(),
            zone: "UTC",
            lines: Mutex::default(),
        }
    }

    /// A JSON line for each time, which the answer will count.
    pub fn rows(&self, sensor: i64, times: impl IntoIterator<Item = i64>) -> String {
        let mut lines = self.lines.lock().unwrap();
        let first = lines.len();
        for (number, time) in (first..).zip(times) {
            lines.push(row(time, sensor, &(number % 5).to_string()));
        }
        lines[first..].concat()
    }

    /// Rows without a value, and enough of them for their time to be trusted.
    pub fn heartbeats(&self, time: i64) -> String {
        let rows = vec![row(time, 0, "null"); 20];
        self.lines.lock().unwrap().extend_from_slice(&rows);
        rows.concat()
    }

    pub fn count(&self) -> usize {
        self.lines.lock().unwrap().len()
    }

    /// Over every row so far.
    pub fn answer(&self) -> Answer {
        let dir = tempfile::tempdir().unwrap();
        let rows = self.lines.lock().unwrap().concat();
        fs::write(dir.path().join("rows.jsonl"), rows).unwrap();
        let load = format!(
            "INSERT INTO readings SELECT timezone('{}', to_timestamp(ts)), sensor, value FROM 'rows.jsonl'",
            self.zone
        );
        (self.duckdb).answer(dir.path(), &self.job, &load, &self.queries)
    }

    pub fn assert_answer(&self, out: &Path) {
        assert_eq!(self.difference(&self.answer(), out), None);
    }

    /// Until the files in the cluster's `out` hold the answer.
    pub fn wait_for_answer(&self, cluster: &Cluster) {
        let (answer, started) = (self.answer(), Instant::now());
        cluster.wait_for("the results are DuckDB's", || {
            match self.difference(&answer, &cluster.path("out")) {
                Some(difference) if started.elapsed() > PATIENCE => panic!("{difference}"),
                difference => difference.is_none().then_some(()),
            }
        });
    }

    fn difference(&self, answer: &Answer, out: &Path) -> Option<String> {
        self.queries.iter().find_map(|query| {
            let text = fs::read_to_string(out.join(format!("{query}.csv")));
            let (ours, theirs) = (sorted(&text.unwrap_or_default()), answer.lines(query));
            let same = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
            (ours != theirs).then(|| {
                let [ours, theirs] = [&ours, &theirs].map(|all| (all.get(same), all.len()));
                format!("`{query}` has {ours:?} where DuckDB has {theirs:?}, of so many lines")
            })
        })
    }
}

fn row(time: i64, sensor: i64, value: &str) -> String {
    format!("{{\"ts\":{time},\"sensor\":{sensor},\"value\":{value}}}\n")
}

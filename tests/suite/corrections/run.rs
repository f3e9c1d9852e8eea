//! Late rows in `fogline run`.

use fogline_transport::{Push, Security};
use rustix::process::Signal;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::duckdb::{DuckDb, sorted};
use crate::support::readings::{HOUR, MINUTE, QUERIES, Readings, START};
use crate::support::workspace::Workspace;

/// `rows.jsonl` is long enough to be read in several batches.
fn shuffled(duckdb: &DuckDb) -> (Readings, Workspace) {
    let readings = Readings::new(duckdb, MINUTE, "");
    let mut random = fastrand::Rng::with_seed(1);
    let row = |_| readings.rows(random.i64(0..20), [START + random.i64(0..10 * HOUR)]);
    let rows: String = (0..30_000).map(row).collect();
    let workspace = Workspace::new(&readings.job);
    workspace.write("rows.jsonl", rows);
    (readings, workspace)
}

#[test]
fn shuffled_rows_in_file_order_print_only_corrected_results() {
    let Some(duckdb) = DuckDb::find() else { return };
    let (readings, workspace) = shuffled(&duckdb);
    let output = workspace.run("readings=rows.jsonl", &["--order", "file"]);
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains(" 0 late"), "{log}");
    let (printed, answer) = (String::from_utf8(output.stdout).unwrap(), readings.answer());
    assert_eq!(printed.split("\n\n").count(), QUERIES.len());
    for (table, query) in printed.split("\n\n").zip(QUERIES) {
        let table = table.strip_prefix(&format!("-- {query}\n")).unwrap();
        assert!(sorted(table) == answer.lines(query), "{query}");
    }
}

#[test]
fn shuffled_rows_in_file_order_give_the_batch_answer_in_every_format() {
    let Some(duckdb) = DuckDb::find() else { return };
    let (mut readings, workspace) = shuffled(&duckdb);
    let targets = "
        CREATE TABLE sums (window_start TIMESTAMP, sensor INT, n BIGINT, total BIGINT) WITH (format = 'parquet');
        CREATE TABLE silences (sensor INT, noticed TIMESTAMP, n BIGINT) WITH (format = 'json');";
    workspace.write("job.sql", format!("{targets}{}", readings.job));
    workspace.printed("readings=rows.jsonl", &["--order", "file", "--out", "out"]);

    let (out, answer) = (workspace.0.path().join("out"), readings.answer());
    assert!(duckdb.read(&out, "sums.parquet") == answer.lines("sums"));
    assert!(duckdb.read(&out, "silences.jsonl") == answer.lines("silences"));
    readings.queries = vec!["pairs", "running"];
    readings.assert_answer(&out);
    assert_eq!(out.read_dir().unwrap().count(), QUERIES.len());
}

fn start_live(job: &str, flags: &str) -> (Cluster, impl Fn(String) + use<>) {
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    cluster.write("job.sql", job);
    let words = format!("run job.sql --input readings={input} {flags}");
    cluster.background("run", &words);
    cluster.wait_for_log("run", "takes JSON at", 1);
    let push = Push::connect(&input, &Security::default()).unwrap();
    (cluster, move |rows| push.send(rows.into()).unwrap())
}

#[test]
fn a_live_run_corrects_its_files_as_it_goes() {
    let Some(duckdb) = DuckDb::find() else { return };
    let readings = Readings::new(&duckdb, MINUTE, "");
    let (mut cluster, send) = start_live(&readings.job, "--out out");
    // The first hour can still be corrected after repairs that had no need of it.
    for (sensor, hour, now) in [(1, 0, 2), (2, 0, 2), (1, 2, 4), (2, 2, 4), (3, 0, 4)] {
        let start = START + hour * HOUR;
        send(readings.rows(sensor, (start..start + HOUR).step_by(25)));
        send(readings.heartbeats(START + now * HOUR));
        readings.wait_for_answer(&cluster);
    }
    cluster.signal("run", Signal::TERM);
    cluster.wait_for_success("run");
    cluster.wait_for_log("run", "432 late", 1);
    readings.assert_answer(&cluster.path("out"));
}

#[test]
fn a_live_run_prints_a_correction_after_the_row_that_it_changes() {
    let (cluster, send) = start_live(
        "CREATE TABLE readings (ts TIMESTAMP) WITH (event_time = 'ts');
         INSERT INTO counts SELECT count(*) AS n FROM TUMBLE(readings, ts, INTERVAL '1' HOUR) GROUP BY window_start;",
        "",
    );
    let row = |time| format!("{{\"ts\":{time}}}\n");
    send(row(START) + &row(START + HOUR).repeat(20));
    let first = "n,_window,_revision,_change\n1,2025-01-01 01:00:00,0,insert\n";
    cluster.wait_for_text("run.out", first);
    send(row(START));
    let correction = "2,2025-01-01 01:00:00,1,update\n";
    cluster.wait_for_text("run.out", &format!("{first}{correction}"));
}

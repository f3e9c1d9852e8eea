//! Where the journal ends, and where the state does.

use crate::support::answers;
use crate::support::duckdb::DuckDb;
use crate::support::fleet::Fleet;
use crate::support::readings::{HOUR, MINUTE, Readings, START};

const SUMS: &str =
    "INSERT INTO sums SELECT window_start, sensor, count(*) AS n, sum(value) AS total
    FROM TUMBLE(measured, ts, INTERVAL '1' MINUTE) GROUP BY window_start, sensor;";

fn start(duckdb: &DuckDb, flags: &str) -> Fleet {
    let readings = Readings::with_queries(duckdb, "", SUMS, &["sums"]);
    Fleet::start(readings, 1, &format!("--checkpoint-interval 50ms {flags}"))
}

/// A row from each of `sensors` in that minute, which then ends. Returns once they are in the journal.
fn send_minute(fleet: &Fleet, minute: i64, sensors: i64) {
    let time = START + minute * MINUTE;
    let rows = (0..sensors).map(|sensor| fleet.readings.rows(sensor, [time]));
    fleet.send_text(0, rows.collect());
    fleet.pass(time + MINUTE);
    fleet.wait_for("the minute is written", || {
        let lines = fleet.read("out/sums.csv").lines().count() as i64;
        (lines > (minute + 1) * sensors).then_some(())
    });
}

/// The first minute must have been trimmed, and the minute `intact` not.
fn assert_only_the_intact_window_is_corrected(fleet: &Fleet, intact: i64) {
    // DuckDB is not told of this one.
    fleet.send_text(0, format!("{{\"ts\":{START},\"sensor\":7,\"value\":99}}"));
    fleet.send(0, 7, [START + intact * MINUTE]);
    fleet.readings.wait_for_answer(fleet);
    fleet.wait_for_log("cloud", "_late.csv", 1);
    let status = fleet.wait_for_status("the row is listed, and the other counted", |status| {
        !status.queries[0].awaits_correction && fleet.read("out/_late.csv").lines().count() > 1
    });
    let query = &status.queries[0];
    assert_eq!((query.late_rows, query.set_aside_rows), (2, 1));
    let [header, row] = &answers::read(&fleet.path("out/_late.csv"))[..] else {
        panic!("{}", fleet.read("out/_late.csv"));
    };
    assert_eq!(header, &["query", "time", "rows", "reason", "row"]);
    assert_eq!(row[..3], ["sums", "2025-01-01 00:00:00", "1"]);
    assert!(
        row[3].contains("journal") && row[4].contains('7'),
        "{row:?}"
    );
    fleet.readings.assert_answer(&fleet.path("out"));
}

#[test]
fn a_row_for_a_window_past_the_retention_is_listed() {
    let Some(duckdb) = DuckDb::find() else { return };
    let fleet = start(&duckdb, "--retention 5s");
    send_minute(&fleet, 0, 10);
    fleet.wait_for_status("the journal has the rows", |status| {
        status.journal_bytes > 0
    });
    fleet.wait_for_status("they expire", |status| status.journal_bytes == 0);
    send_minute(&fleet, 1, 10);
    assert_only_the_intact_window_is_corrected(&fleet, 1);
}

#[test]
fn a_row_for_a_window_past_the_retention_size_is_listed() {
    let Some(duckdb) = DuckDb::find() else { return };
    let fleet = start(&duckdb, "--retention-size 8KB");
    (0..40).for_each(|minute| send_minute(&fleet, minute, 200));
    assert!(fleet.status().unwrap().journal_bytes <= 16_000);
    assert_only_the_intact_window_is_corrected(&fleet, 39);
}

/// An open window has outgrown the limit, and more rows have come since.
fn stopped_by_the_state_limit(duckdb: &DuckDb) -> Fleet {
    let sliding = SUMS
        .replace("TUMBLE", "HOP")
        .replace("MINUTE", "MINUTE, INTERVAL '2' MINUTE");
    let readings = Readings::with_queries(duckdb, "", &sliding, &["sums"]);
    let fleet = Fleet::start(readings, 1, "--state-limit 200KB");
    send_minute(&fleet, 0, 10);
    let rows = (0..10_000).map(|sensor| fleet.readings.rows(sensor, [START + MINUTE]));
    fleet.send_text(0, rows.collect());
    fleet.pass(START + 2 * MINUTE);
    fleet.wait_for_log("cloud", "query sums is stopped", 1);
    fleet.send(0, 1, (START..START + HOUR).step_by(10));
    fleet.pass(START + 2 * HOUR);
    fleet.wait_for_accepted(0, fleet.readings.count());
    fleet.wait_for("the cloud has every row", || {
        (fleet.metric("edge-0", "fogline_spool_bytes")? == 0.0).then_some(())
    });
    assert!(fleet.status().unwrap().queries[0].stopped.is_some());
    fleet
}

#[test]
fn a_stopped_query_catches_up_when_the_cloud_restarts_with_a_higher_limit() {
    let Some(duckdb) = DuckDb::find() else { return };
    let mut fleet = stopped_by_the_state_limit(&duckdb);
    fleet.kill("cloud");
    let job = fleet.path("job.sql");
    fleet.cloud(&job, "");
    fleet.wait_for_answer();
}

#[test]
fn a_stopped_query_catches_up_when_it_is_submitted_again() {
    let Some(duckdb) = DuckDb::find() else { return };
    let fleet = stopped_by_the_state_limit(&duckdb);
    fleet.command("submit job.sql");
    fleet.wait_for_answer();
}

#[test]
fn a_hand_off_lists_a_late_row() {
    let Some(duckdb) = DuckDb::find() else { return };
    let fleet = start(&duckdb, "--lanes lanes");
    let lanes = || {
        let files = glob::glob(fleet.path("lanes/*/[0-9]*.jsonl").to_str().unwrap()).unwrap();
        String::from_iter(files.map(|file| std::fs::read_to_string(file.unwrap()).unwrap()))
    };
    fleet.send(0, 1, [START]);
    fleet.pass(START + HOUR);
    fleet.wait_for("the window is handed off", || {
        lanes().contains("2025-01-01 01:00").then_some(())
    });
    fleet.send(0, 4242, [START + 1; 3]);
    fleet.wait_for_log("cloud", "_late.csv", 1);
    fleet.wait_for_status("it is counted", |status| {
        status.queries[0].set_aside_rows == 3
    });
    let rows = answers::read(&fleet.path("out/_late.csv"));
    assert_eq!(rows[1][..3], ["sums", "2025-01-01 00:00:00", "3"]);
    assert!(rows[1][3].contains("handed off") && rows[1][4].contains("4242"));
    assert!(!lanes().contains(":4242"));
}

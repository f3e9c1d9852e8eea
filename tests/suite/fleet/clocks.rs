//! Rows whose times are behind or ahead of the others'.

use rustix::process::Signal;

use crate::support::duckdb::DuckDb;
use crate::support::fleet::Fleet;
use crate::support::readings::{HOUR, MINUTE, Readings, START, now};

#[test]
fn a_logger_uploads_an_hour_of_buffered_readings() {
    let Some(duckdb) = DuckDb::find() else { return };
    let fleet = Fleet::start(Readings::new(&duckdb, 10 * MINUTE, ""), 1, "");
    let hour = || (0..60).map(|minute| START + minute * MINUTE);
    fleet.send(0, 1, hour());
    fleet.pass(START + 2 * HOUR);
    fleet.wait_for_answer();

    fleet.send(0, 2, hour());
    let status = fleet.wait_for_answer();
    assert_eq!(
        (status.edges[0].late_rows, status.queries[0].late_rows),
        (60, 60)
    );
}

#[test]
fn a_clock_is_two_hours_fast_for_twelve_rows() {
    let Some(duckdb) = DuckDb::find() else { return };
    let mut fleet = Fleet::start(Readings::new(&duckdb, MINUTE, ""), 1, "");
    let start = now() - 5 * MINUTE;
    fleet.send(0, 1, start..start + 100);
    fleet.send(0, 2, (100..112).map(|second| start + 2 * HOUR + second));
    fleet.wait_for_watermark(start + HOUR);
    fleet.send(0, 1, start + 100..start + 200);
    fleet.wait_for_accepted(0, 212);

    fleet.signal("edge-0", Signal::TERM);
    fleet.wait_for_success("edge-0");
    fleet.restart("edge-0");
    fleet.wait_for_log("edge-0", "attached to the cloud", 2);
    fleet.reconnect(0);
    fleet.send(0, 1, start + 200..start + 300);
    fleet.pass(start + 3 * HOUR);
    assert!(fleet.wait_for_answer().queries[0].late_rows >= 100);
}

#[test]
fn the_clocks_go_back() {
    /// 2024-11-03 06:00 UTC, when two o'clock became one o'clock in New York.
    const CHANGE: i64 = 1_730_613_600;
    let Some(duckdb) = DuckDb::find() else { return };
    let mut readings = Readings::new(&duckdb, 10 * MINUTE, ", timezone = 'America/New_York'");
    readings.zone = "America/New_York";
    let fleet = Fleet::start(readings, 1, "");
    fleet.send(0, 1, (-90..0).map(|minute| CHANGE + minute * MINUTE));
    fleet.wait_for_watermark(CHANGE - 4 * HOUR - 20 * MINUTE);
    fleet.send(0, 1, (0..90).map(|minute| CHANGE + minute * MINUTE));
    fleet.pass(CHANGE + 2 * HOUR);
    assert!(fleet.wait_for_answer().queries[0].late_rows >= 40);
}

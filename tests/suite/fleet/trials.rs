//! How soon results appear, at real speed and with default flags.

use std::time::{Duration, Instant, SystemTime};

use crate::support::duckdb::DuckDb;
use crate::support::fleet::Fleet;
use crate::support::readings::{HOUR, MINUTE, Readings, START, now};

const SUMS: &str = "INSERT INTO sums SELECT window_start, sensor, sum(value) AS total
    FROM TUMBLE(measured, ts, INTERVAL '1' MINUTE) GROUP BY window_start, sensor;";

#[test]
#[ignore = "takes two minutes on a quiet machine; run `make trials`"]
fn a_sparse_sources_window_appears_within_a_minute_while_another_site_is_dead() {
    const MAX_DELAY: i64 = 5;
    let Some(duckdb) = DuckDb::find() else { return };
    let options = format!(", max_delay = '{MAX_DELAY} seconds'");
    let readings = || Readings::with_queries(&duckdb, &options, SUMS, &["sums"]);
    // A site that dies as the window ends is waited for the longest.
    let mut fleets = [(); 2].map(|()| Fleet::start(readings(), 2, ""));
    let sent = now();
    let end = (sent / MINUTE + 1) * MINUTE;
    for fleet in &fleets {
        fleet.send(0, 1, [sent]);
        fleet.send_text(1, fleet.readings.heartbeats(sent));
        fleet.wait_for_status("both sites have a time", |status| {
            status.edges.iter().all(|edge| edge.watermark.is_some())
        });
    }
    fleets[0].kill("edge-1");
    fleets[1].wait_for("the window is due", || {
        (now() >= end + MAX_DELAY).then_some(())
    });
    fleets[1].kill("edge-1");

    for (fleet, death) in fleets.iter().zip(["before", "at"]) {
        fleet.wait_for("the window appears", || {
            (fleet.read("out/sums.csv").lines().count() > 1).then_some(())
        });
        let lag = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - end as f64;
        println!("a site died {death} the window's end: it appeared {lag:.1} s after its end");
        assert!(lag < (MAX_DELAY + MINUTE) as f64);
    }
    for fleet in &fleets {
        fleet.wait_for_answer();
    }
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn a_late_row_shows_within_five_seconds() {
    let Some(duckdb) = DuckDb::find() else { return };
    for pin in [None, Some("fog"), Some("cloud")] {
        let fleet = Fleet::start(Readings::with_queries(&duckdb, "", SUMS, &["sums"]), 1, "");
        if let Some(pin) = pin {
            fleet.command(&format!("pin fog-0 {pin}"));
            fleet.wait_for_status("the partial has moved", |status| {
                let is_partial = |&op: &usize| status.operators[op].starts_with("partial");
                status.fogs[0].cut.iter().any(is_partial) == (pin == "fog")
            });
        }
        fleet.send(0, 1, START..START + HOUR);
        fleet.pass(START + 2 * HOUR);
        fleet.wait_for_answer();

        let mut slowest = Duration::ZERO;
        for sensor in 2..7 {
            let (lines, sent) = (fleet.read("out/sums.csv").lines().count(), Instant::now());
            fleet.send(0, sensor, [START + sensor * MINUTE]);
            fleet.wait_for("the row shows", || {
                (fleet.read("out/sums.csv").lines().count() > lines).then_some(())
            });
            slowest = slowest.max(sent.elapsed());
        }
        println!("pinned to {pin:?}: the slowest of five late rows showed after {slowest:.1?}");
        assert!(slowest < Duration::from_secs(5));
        fleet.wait_for_answer();
    }
}

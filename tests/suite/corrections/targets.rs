//! The `corrections` and `deletes` options, on a cloud.

use std::fs;
use std::time::Duration;

use fogline_transport::{Pull, Security};

use crate::support::cluster::{endpoint, free_port};
use crate::support::duckdb::{DuckDb, sorted};
use crate::support::fleet::Fleet;
use crate::support::readings::{HOUR, MINUTE, Readings, START};

const COLUMNS: &str = "(window_start TIMESTAMP, sensor INT, n BIGINT)";
const QUIET: &str = "SELECT window_start, sensor, count(*) AS n
    FROM TUMBLE(measured, ts, INTERVAL '1' MINUTE) GROUP BY window_start, sensor HAVING count(*) < 3";

/// Each target has a name and options. They get the same rows as `quiet`, a plain CSV file.
fn start(duckdb: &DuckDb, targets: &[(&str, String)]) -> Fleet {
    let (mut tables, mut queries) = (String::new(), format!("INSERT INTO quiet {QUIET};"));
    for (name, options) in targets {
        tables += &format!("CREATE TABLE {name} {COLUMNS} WITH ({options});");
        queries += &format!("INSERT INTO {name} {QUIET};");
    }
    let readings = Readings::with_queries(duckdb, "", &queries, &["quiet"]);
    let fleet = Fleet::with_targets(readings, &tables, 1, "--checkpoint-interval 100ms");
    for minute in 0..2 {
        (1..=2).for_each(|sensor| fleet.send(0, sensor, [START + minute * MINUTE]));
    }
    fleet.pass(START + HOUR);
    fleet.wait_for_answer();
    fleet
}

/// One result changes, then one goes, and then one is new.
fn send_late_rows(fleet: &Fleet) {
    let late = [(1, &[START][..]), (2, &[START + MINUTE; 2]), (3, &[START])];
    for (count, (sensor, times)) in (1..).zip(late) {
        fleet.send(0, sensor, times.iter().copied());
        fleet.wait_for_status("every target is corrected", |status| {
            status
                .queries
                .iter()
                .all(|query| query.corrections == count)
        });
    }
    fleet.wait_for_answer();
}

#[test]
fn files_are_corrected_in_every_format() {
    let Some(duckdb) = DuckDb::find() else { return };
    let append = "corrections = 'append'";
    let targets = [
        ("lines", "format = 'json'".to_owned()),
        ("parts", "format = 'parquet'".to_owned()),
        ("added", format!("{append}, deletes = 'true'")),
        ("added_lines", format!("{append}, format = 'json'")),
        ("added_parts", format!("{append}, format = 'parquet'")),
    ];
    let fleet = start(&duckdb, &targets);
    send_late_rows(&fleet);

    let answer = fleet.readings.answer().lines("quiet");
    for files in ["lines.jsonl", "parts.*.parquet"] {
        assert_eq!(duckdb.read(&fleet.path("out"), files), answer, "{files}");
    }
    let history = "\
window_start,sensor,n,_window,_revision,_change
2025-01-01 00:00:00,1,1,2025-01-01 00:01:00,0,insert
2025-01-01 00:00:00,2,1,2025-01-01 00:01:00,0,insert
2025-01-01 00:01:00,1,1,2025-01-01 00:02:00,0,insert
2025-01-01 00:01:00,2,1,2025-01-01 00:02:00,0,insert
2025-01-01 00:00:00,1,2,2025-01-01 00:01:00,1,update
2025-01-01 00:01:00,2,1,2025-01-01 00:02:00,2,delete
2025-01-01 00:00:00,3,1,2025-01-01 00:01:00,3,update
";
    assert_eq!(fleet.read("out/added.csv"), history);
    let mut history = sorted(history);
    history.retain(|line| !line.ends_with("delete"));
    for files in ["added_lines.jsonl", "added_parts.*.parquet"] {
        assert_eq!(duckdb.read(&fleet.path("out"), files), history, "{files}");
    }
}

#[test]
fn a_receiver_is_sent_the_rows_that_changed_and_deletions_if_it_asks() {
    let Some(duckdb) = DuckDb::find() else { return };
    let bind = |()| Pull::bind(&endpoint(free_port()), &Security::default()).unwrap();
    let receivers = [(); 2].map(bind);
    let to = |pull: &Pull| format!("connector = 'zeromq_push', url = '{}'", pull.endpoint());
    let targets = [
        ("updates", to(&receivers[0])),
        ("changes", to(&receivers[1]) + ", deletes = 'true'"),
    ];
    let fleet = start(&duckdb, &targets);
    send_late_rows(&fleet);

    let row = |minute, sensor, n| {
        format!(r#""window_start":"2025-01-01 00:0{minute}:00","sensor":{sensor},"n":{n}"#)
    };
    let firsts = [(0, 1), (0, 2), (1, 1), (1, 2)];
    let firsts = firsts.map(|(minute, sensor)| format!("{{{}}}", row(minute, sensor, 1)));
    let correction = |minute: u32, sensor, n, revision, change| {
        format!(
            r#"{{{},"_window":"2025-01-01 00:0{}:00","_revision":{revision},"_change":"{change}"}}"#,
            row(minute, sensor, n),
            minute + 1
        )
    };
    let corrections = [
        correction(0, 1, 2, 1, "update"),
        correction(1, 2, 1, 2, "delete"),
        correction(0, 3, 1, 3, "update"),
    ];
    for (receiver, has_deletes) in receivers.iter().zip([false, true]) {
        let all = firsts.iter().chain(&corrections);
        for expected in all.filter(|message| has_deletes || !message.contains("delete")) {
            let message = fleet.wait_for("a message comes", || {
                receiver.recv_timeout(Duration::from_millis(100))
            });
            assert_eq!(String::from_utf8_lossy(&message).trim_end(), expected);
        }
    }
}

#[test]
fn a_file_that_has_been_rotated_away_is_left_alone() {
    let Some(duckdb) = DuckDb::find() else { return };
    let fleet = start(&duckdb, &[]);
    let before = fleet.read("out/quiet.csv");
    fs::rename(fleet.path("out/quiet.csv"), fleet.path("rotated.csv")).unwrap();
    let wait_for_row = |row: &str| {
        fleet.wait_for(row, || {
            Some(fleet.read("out/quiet.csv")).filter(|text| text.contains(row))
        })
    };
    fleet.send(0, 1, [START]);
    let text = wait_for_row("2025-01-01 00:00:00,1,2\n");
    assert!(text.starts_with("window_start,sensor,n\n"), "{text}");

    // The rows of the new file can be replaced in their turn.
    fleet.send(0, 1, [START]);
    fleet.send(0, 2, [START]);
    fleet.send(0, 1, [START + HOUR]);
    fleet.pass(START + 2 * HOUR);
    wait_for_row("2025-01-01 01:00:00,1,1\n");
    let expected = "window_start,sensor,n\n2025-01-01 00:00:00,2,2\n2025-01-01 01:00:00,1,1\n";
    fleet.wait_for("the new file is corrected", || {
        (fleet.read("out/quiet.csv") == expected).then_some(())
    });
    assert_eq!(fleet.read("rotated.csv"), before);
}

#[test]
fn a_file_that_has_been_sorted_in_place_loses_no_line() {
    let Some(duckdb) = DuckDb::find() else { return };
    let fleet = start(&duckdb, &[]);
    let before = fleet.read("out/quiet.csv");
    let mut lines: Vec<_> = before.split_inclusive('\n').collect();
    lines[1..].reverse();
    let edited = lines.concat();
    fs::write(fleet.path("out/quiet.csv"), &edited).unwrap();
    fleet.send(0, 1, [START + MINUTE]);
    let expected = edited + "2025-01-01 00:01:00,1,2\n";
    fleet.wait_for("the correction is appended", || {
        (fleet.read("out/quiet.csv").starts_with(&expected)).then_some(())
    });
}

#[test]
fn corrections_outlive_crashes_of_the_cloud() {
    let Some(duckdb) = DuckDb::find() else { return };
    let mut readings = Readings::new(&duckdb, MINUTE, "");
    readings.job += &format!("INSERT INTO quiet {QUIET}; INSERT INTO parts {QUIET};");
    readings.queries.push("quiet");
    let parts = format!("CREATE TABLE parts {COLUMNS} WITH (format = 'parquet');");
    let mut fleet = Fleet::with_targets(readings, &parts, 1, "--checkpoint-interval 50ms");
    fleet.send(0, 0, (START..START + 2 * HOUR).step_by(30));
    fleet.pass(START + 3 * HOUR);
    fleet.wait_for_answer();

    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    for crash in 0..6 {
        // Late rows keep coming until the crash, so some correction is always under way.
        fleet.wait_for("corrections are under way", || {
            let time = START + random.i64(0..2 * HOUR);
            fleet.send(0, random.i64(0..4), [time]);
            let queries = fleet.status()?.queries;
            let has_begun = queries.iter().any(|query| query.corrections >= crash % 2);
            (has_begun && queries.iter().any(|query| query.awaits_correction)).then_some(())
        });
        fleet.kill("cloud");
        fleet.restart("cloud");
    }
    fleet.wait_for_answer();
    let answer = fleet.readings.answer().lines("quiet");
    fleet.wait_for("the parts are DuckDB's answer too", || {
        (duckdb.read(&fleet.path("out"), "parts.*.parquet") == answer).then_some(())
    });
}

//! Inputs that are known to trip stream processors up.

use fogline_connectors::{Intake, IntakeOptions, Next, WallClock};

use crate::support::cluster::Cluster;
use crate::support::workspace::Workspace;

const JOB: &str = "
    CREATE TABLE readings (time TIMESTAMP) WITH (event_time = 'time', max_delay = '1 minute');
    INSERT INTO hourly SELECT window_start, count(*) AS readings
    FROM TUMBLE(readings, time, INTERVAL '1' HOUR) GROUP BY window_start;";

const HOURS: &str = "window_start,readings\n2020-01-01 10:00:00,60\n2020-01-01 11:00:00,60\n";

/// A reading each minute for two hours, and `odd` ahead of the one at `index`.
fn readings_with(odd: &str, index: usize) -> String {
    let minute = |n| format!("2020-01-01 {}:{:02}:00\n", 10 + n / 60, n % 60);
    let mut rows: Vec<_> = (0..120).map(minute).collect();
    rows.insert(index, format!("{odd}\n"));
    format!("time\n{}", rows.concat())
}

#[test]
fn one_row_dated_2088_costs_no_good_row() {
    let workspace = Workspace::new(JOB);
    for index in [0, 70] {
        workspace.write("in.csv", readings_with("2088-01-01 00:00:00", index));
        for order in ["file", "event-time"] {
            let printed = workspace.printed("readings=in.csv", &["--order", order]);
            assert_eq!(printed, format!("{HOURS}2088-01-01 00:00:00,1\n"));
        }
    }
}

#[test]
fn a_late_row_is_counted_and_the_speed_changes_no_window() {
    for speed in ["max", "5000"] {
        let mut cluster = Cluster::new();
        let job = format!("{JOB} CREATE TABLE idle (a INT);");
        cluster.write("in.csv", &readings_with("2020-01-01 10:30:30", 90));
        cluster.cloud(&cluster.write("job.sql", &job), "");
        cluster.fog("fog-1", "");
        // The socket keeps the edge running, and its counters with it.
        let inputs = ["readings=in.csv", "idle=tcp://127.0.0.1:0"].map(String::from);
        let flags = format!("--order file --speed {speed}");
        cluster.edge("edge-1", &["fog-1"], &inputs, &flags);
        cluster.wait_for_text("out/hourly.csv", &HOURS.replacen(",60", ",61", 1));

        assert!(!cluster.path("out/_late.csv").exists());
        let metrics = cluster.get("edge-1", "/metrics").unwrap();
        let is_count = |line: &&str| line.contains(r#""late""#) && line.contains("readings");
        assert!(metrics.lines().find(is_count).unwrap().ends_with(" 1"));
    }
}

#[test]
fn long_text_comes_in_batches_of_bounded_size() {
    let table = "CREATE TABLE t (time TIMESTAMP, note VARCHAR) WITH (event_time = 'time');";
    let workspace = Workspace::new(&format!(
        "{table} CREATE TABLE copy (time TIMESTAMP, note VARCHAR) WITH (format = 'parquet');
         INSERT INTO copy SELECT * FROM t;"
    ));
    let row = |n| format!("{},{}\n", 1_600_000_000 - n, "x".repeat(50_000));
    let rows: String = (0..200).map(row).collect();
    workspace.write("in.csv", format!("time,note\n{rows}"));
    workspace.printed("t=in.csv", &["--out", "."]);

    let job = fogline_sql::compile(table).unwrap();
    for file in ["in.csv", "copy.parquet"] {
        let input = format!("t={}", workspace.0.path().join(file).display());
        let options = IntakeOptions {
            inputs: vec![input.parse().unwrap()],
            ..IntakeOptions::default()
        };
        let mut intake = Intake::open(&job, &options, None, WallClock::local()).unwrap();
        let mut sizes = Vec::new();
        loop {
            match intake.next().unwrap() {
                Next::Rows(accepted) => sizes.push(accepted.batch.rows()),
                Next::Idle => {}
                Next::Done => break,
            }
        }
        assert_eq!(sizes.iter().sum::<usize>(), 200);
        assert!(
            sizes.iter().all(|rows| rows * 50_000 <= 4_000_000),
            "{sizes:?}"
        );
    }
}

#[test]
fn a_job_may_end_its_lines_with_carriage_returns() {
    let workspace = Workspace::new(&format!("-- By the hour{JOB}").replace('\n', "\r"));
    workspace.write("in.csv", readings_with("", 0));
    assert_eq!(workspace.printed("readings=in.csv", &[]), HOURS);
}

//! `fogline run` and `fogline replay` on files and sockets.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Output, Stdio};

use crate::support::cluster::Cluster;
use crate::support::command::assert_succeeds;
use crate::support::shared;
use crate::support::workspace::Workspace;

const READINGS: &str = "
    CREATE TABLE readings (time TIMESTAMP, value INT) WITH (event_time = 'time', max_delay = '1 minute');
    INSERT INTO hourly SELECT window_start, sum(value) AS total
    FROM TUMBLE(readings, time, INTERVAL '1' HOUR) GROUP BY window_start;";

fn trips_job(columns: &str) -> String {
    format!(
        "CREATE TABLE trips (pickup_time TIMESTAMP, vendor VARCHAR, {columns})
         WITH (preset = 'tlc', event_time = 'pickup_time');
         INSERT INTO copy SELECT * FROM trips;"
    )
}

fn input(table: &str, path: &Path) -> String {
    format!("{table}={}", path.display())
}

#[test]
fn every_published_layout_reads_in_full() {
    let Some(shared) = shared::dir() else { return };
    let fares = "dropoff_time TIMESTAMP, passengers INT, distance DOUBLE, payment VARCHAR, fare DOUBLE, tip DOUBLE, tolls DOUBLE, total DECIMAL(10, 2)";
    let places = format!(
        "{fares}, pickup_lon DOUBLE, pickup_lat DOUBLE, dropoff_lon DOUBLE, dropoff_lat DOUBLE"
    );
    let zones = format!("{fares}, pickup_zone INT, dropoff_zone INT");
    let mut checked = 0;
    for entry in fs::read_dir(shared.join("data/layouts")).unwrap() {
        let path = entry.unwrap().path();
        let (name, text) = (
            path.file_name().unwrap().to_str().unwrap(),
            fs::read_to_string(&path).unwrap(),
        );
        let columns = match name {
            _ if name.starts_with("fhv") => "pickup_zone INT",
            _ if text.contains("LocationID") => &zones,
            _ => &places,
        };
        let workspace = Workspace::new(&trips_job(columns));
        workspace.printed(&input("trips", &path), &["--out", "out"]);

        let cut = usize::from(name.ends_with("_cut.csv"));
        let lines = text.lines().filter(|line| !line.trim().is_empty()).count();
        let rows = workspace.rows("out/copy.csv");
        assert_eq!(rows.len(), lines - 1 - cut, "{name}");
        assert_eq!(workspace.rows("out/_rejected.csv").len(), cut, "{name}");
        assert!(
            rows.iter().all(|row| !row[1].is_empty()),
            "{name}: no vendor"
        );
        checked += 1;
    }
    assert!(checked >= 16);
}

/// The expected figures are DuckDB's.
#[test]
fn whole_files_give_the_right_totals() {
    let Some(shared) = shared::dir() else { return };
    let trips = Workspace::new(&trips_job("total DECIMAL(10, 2), passengers INT"));
    for (file, count, cents, first) in [
        (
            "green_tripdata_2020-10.csv.gz",
            95_120,
            219_677_309,
            "2008-12-31 23:12:22",
        ),
        (
            "green_tripdata_2023-01.parquet",
            68_211,
            148_627_522,
            "2009-01-01 20:21:27",
        ),
        (
            "green_tripdata_2025-03.parquet",
            51_539,
            123_514_715,
            "2025-02-25 18:10:10",
        ),
        (
            "yellow_2025-02_sample5k.parquet",
            5_000,
            12_552_409,
            "2025-02-01 00:00:22",
        ),
        (
            "yellow_2017_ampm_sample.csv",
            22_699,
            37_023_209,
            "2017-01-01 00:08:25",
        ),
    ] {
        trips.printed(
            &input("trips", &shared.join("data").join(file)),
            &["--out", "out"],
        );
        let rows = trips.rows("out/copy.csv");
        let sum: i64 = rows
            .iter()
            .map(|row| row[2].replace('.', "").parse::<i64>().unwrap())
            .sum();
        assert_eq!(
            (rows.len(), sum, &*rows[0][0]),
            (count, cents, first),
            "{file}"
        );
    }

    let office = Workspace::new(
        "CREATE TABLE office (date TIMESTAMP, co2 DOUBLE, occupancy BOOLEAN); INSERT INTO copy SELECT * FROM office;",
    );
    let printed = office.printed(
        &input("office", &shared.join("data/occupancy_datatraining.txt")),
        &[],
    );
    assert_eq!(printed.lines().count(), 1 + 8143);
    assert_eq!(
        printed.lines().nth(1),
        Some("2015-02-04 17:51:00,721.25,true")
    );
}

#[test]
fn the_debs_layout_needs_no_header() {
    let workspace = Workspace::new(
        "CREATE TABLE trips (taxi VARCHAR, dropoff_time TIMESTAMP, total DOUBLE) WITH (preset = 'tlc');
         INSERT INTO copy SELECT * FROM trips;",
    );
    workspace.write("debs.csv", "AB,CD,2013-01-01 00:00:00,2013-01-01 00:02:00,120,0.44,-73.9,40.7,-73.9,40.7,CSH,3.50,0.50,0.50,0.00,0.00,4.50\n");
    assert_eq!(
        workspace.printed("trips=debs.csv", &[]),
        "taxi,dropoff_time,total\nAB,2013-01-01 00:02:00,4.5\n"
    );
}

#[test]
fn a_late_row_counts_and_a_bad_row_is_set_aside() {
    let workspace = Workspace::new(READINGS);
    let good = "2020-01-01 10:00:00,1\n".repeat(20);
    workspace.write("in.csv", format!("time,value\n2088-01-01 00:00:00,7\n{good}2020-01-01 09:00:00,5\n2020-01-01 10:00:00,oops\n"));
    let totals = || {
        workspace
            .rows("out/hourly.csv")
            .into_iter()
            .map(|row| row[1].clone())
            .collect::<Vec<_>>()
    };

    workspace.printed("readings=in.csv", &["--order", "file", "--out", "out"]);
    assert_eq!(totals(), ["5", "20", "7"]);
    assert!(workspace.rows("out/_late.csv").is_empty());

    workspace.printed("readings=in.csv", &["--out", "out"]);
    assert_eq!(totals(), ["5", "20", "7"]);
    assert!(workspace.rows("out/_late.csv").is_empty());
    let reason = "value (INT): `oops` is not a number";
    assert_eq!(
        workspace.rows("out/_rejected.csv"),
        [[
            "in.csv",
            "24",
            reason,
            "readings",
            "2020-01-01 10:00:00,oops"
        ]]
    );
}

#[test]
fn disorder_at_the_very_end_prints_nothing_twice() {
    let workspace = Workspace::new(READINGS);
    let hours = ["10", "11", "12"].map(|hour| format!("2020-01-01 {hour}:00:00,1\n").repeat(8000));
    workspace.write(
        "in.csv",
        format!("time,value\n{}2020-01-01 10:00:00,1\n", hours.concat()),
    );
    assert_eq!(
        workspace.printed("readings=in.csv", &[]),
        "window_start,total\n2020-01-01 10:00:00,8001\n2020-01-01 11:00:00,8000\n2020-01-01 12:00:00,8000\n"
    );
}

/// The counts of each second's keys, from rows in falling order of time.
fn count_backwards(seconds: usize, keys: usize, scratch: &str) -> Output {
    let workspace = Workspace::new(
        "CREATE TABLE t (ts TIMESTAMP, key VARCHAR) WITH (event_time = 'ts');
         INSERT INTO q SELECT window_start, count(*) AS keys, sum(n) AS n FROM (
           SELECT window_start, key, count(*) AS n FROM TUMBLE(t, ts, INTERVAL 1 SECOND) GROUP BY ALL
         ) GROUP BY ALL;",
    );
    let row = |second, key| format!("2020-01-01 00:00:{second:02},k{key:0>999}\n");
    let rows = (0..seconds)
        .rev()
        .flat_map(|second| (0..2_000).map(move |n| row(second, n % keys)));
    workspace.write(
        "t.csv",
        String::from_iter(["ts,key\n".into()].into_iter().chain(rows)),
    );
    let mut run = workspace.fogline(&["run", "job.sql", "--input", "t=t.csv", "--out", "out"]);
    let output = run.env("TMPDIR", scratch).output().unwrap();
    if output.status.success() {
        let row = |second| {
            [
                format!("2020-01-01 00:00:{second:02}"),
                keys.to_string(),
                "2000".into(),
            ]
        };
        assert_eq!(
            workspace.rows("out/q.csv"),
            Vec::from_iter((0..seconds).map(row))
        );
    }
    output
}

#[test]
fn rows_in_no_order_are_sorted_only_when_their_open_windows_would_take_much_memory() {
    let scratch = tempfile::tempdir().unwrap();
    let (there, unusable) = (scratch.path().to_str().unwrap(), "t.csv/unusable");
    assert!(count_backwards(30, 5, unusable).status.success());
    assert!(count_backwards(30, 2_000, there).status.success());
    let refusal = count_backwards(30, 2_000, unusable).stderr;
    assert!(String::from_utf8_lossy(&refusal).contains(unusable));
}

#[test]
fn a_file_that_is_read_again_to_be_sorted_lists_each_rejected_row_once() {
    let workspace = Workspace::new(
        "CREATE TABLE t (ts TIMESTAMP, key VARCHAR, n INT) WITH (event_time = 'ts');
         INSERT INTO q SELECT count(DISTINCT key) AS keys, sum(n) AS n
         FROM TUMBLE(t, ts, INTERVAL 1 DAY) GROUP BY window_start;",
    );
    // The good rows take too much memory, and the reader has run ahead into the bad ones by then.
    let row = |row: usize| {
        let (second, n) = (row * 7 % 60, if row < 20_000 { "1" } else { "bad" });
        format!(r#"{{"ts":"2020-01-01 00:00:{second:02}","key":"{row:0900}","n":"{n}"}}"#) + "\n"
    };
    workspace.write("t.jsonl", String::from_iter((0..60_000).map(row)));
    workspace.printed("t=t.jsonl", &["--out", "out"]);
    assert_eq!(workspace.rows("out/q.csv"), [["20000", "20000"]]);
    assert_eq!(workspace.rows("out/_rejected.csv").len(), 40_000);
}

#[test]
fn json_keys_may_be_reordered_added_or_missing() {
    let workspace = Workspace::new(
        "CREATE TABLE t (id BIGINT, note VARCHAR); INSERT INTO copy SELECT * FROM t;",
    );
    let lines = [
        r#"{"id":9007199254740993,"note":"a\"b"}"#,
        r#"{"Note":"","more":[1,{}],"ID":"2"}"#,
        "[3]",
        r#"{"note":null}"#,
    ];
    workspace.write("in.jsonl", lines.join("\n"));
    assert_eq!(
        workspace.printed("t=in.jsonl", &[]),
        "id,note\n9007199254740993,\"a\"\"b\"\n2,\"\"\n,\n"
    );
}

#[test]
fn a_wrong_input_is_one_clear_error() {
    let workspace = Workspace::new(READINGS);
    workspace.write("other.csv", "time,valeu\n");
    workspace.write("hourly.csv", "time,value\n");
    workspace.write("cut.parquet", "PAR1 and no more");
    workspace.write("cut.csv.gz", [0x1f, 0x8b, 8, 0]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = format!("readings=tcp://{}", taken.local_addr().unwrap());
    for (input, status, expected) in [
        ("readings=absent.csv", 2, "cannot open absent.csv"),
        (
            "readings=other.csv",
            2,
            "no column `value`; its columns are time, valeu",
        ),
        ("reading=other.csv", 2, "did you mean `readings`?"),
        ("readings=hourly.csv", 2, "the results would replace it"),
        ("readings=cut.parquet", 1, "cannot read cut.parquet"),
        ("readings=cut.csv.gz", 1, "cannot read cut.csv.gz"),
        (&busy, 1, "already in use"),
    ] {
        let output = workspace.run(input, &["--out", "."]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{input}: {message}");
        assert!(
            message.starts_with("error: ") && message.contains(expected),
            "{input}: {message}"
        );
    }
}

#[test]
fn shards_replayed_over_a_socket_add_up_to_the_file() {
    let Some(shared) = shared::dir() else { return };
    let file = shared.join("data/layouts/yellow_2016-07_head100.csv");
    let workspace = Workspace::new(
        "CREATE TABLE trips (dropoff_time TIMESTAMP, distance DOUBLE, extra DOUBLE) WITH (preset = 'tlc');
         INSERT INTO copy SELECT * FROM trips;",
    );
    let printed = workspace.printed(&input("trips", &file), &[]);
    let mut expected: Vec<_> = printed.lines().collect();

    let mut command = workspace.fogline(&["run", "job.sql", "--input", "trips=tcp://127.0.0.1:0"]);
    let mut receiver = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(receiver.stderr.take().unwrap()).lines();
    let endpoint = log.find_map(|line| Some(line.ok()?.split_once("takes JSON at ")?.1.to_owned()));
    let replayed = ["1/2", "2/2"].map(|shard| {
        let args = [
            "replay",
            file.to_str().unwrap(),
            "--to",
            endpoint.as_deref().unwrap(),
            "--shard",
            shard,
        ];
        workspace.fogline(&args).output().unwrap().status.success()
    });
    let lines = BufReader::new(receiver.stdout.take().unwrap()).lines();
    let wanted = if replayed == [true; 2] {
        expected.len()
    } else {
        0
    };
    let mut received: Vec<_> = lines.take(wanted).map(Result::unwrap).collect();
    receiver.kill().unwrap();
    receiver.wait().unwrap();

    received.sort();
    expected.sort();
    assert_eq!(received, expected);
}

#[test]
fn a_sort_that_drops_unread_columns_still_rejects_their_bad_values() {
    let cluster = Cluster::new();
    let job =
        "CREATE TABLE t (unread INT, ts TIMESTAMP, note VARCHAR, n INT) WITH (event_time = 'ts');
               INSERT INTO q SELECT n FROM t;";
    cluster.write("job.sql", job);
    cluster.write(
        "t.csv",
        "unread,ts,note,n\n1,2025-01-03,c,3\nx,2025-01-02,b,2\n1,2025-01-01,a,1\n",
    );
    assert_succeeds(&cluster.path("."), "run job.sql --input t=t.csv --out out");
    cluster.wait_for_text("out/q.csv", "n\n1\n3\n");
}

//! A query that makes much of a batch, beside a plain count, in real processes.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use parquet::arrow::ArrowWriter;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::cluster::Cluster;
use crate::support::workspace::Workspace;

const JOB: &str = "
    CREATE TABLE t (ts TIMESTAMP) WITH (event_time = 'ts');
    CREATE TABLE l (m INT) WITH (kind = 'lookup');
    CREATE VIEW w AS SELECT * FROM TUMBLE(t, ts, INTERVAL 1 DAY);
    INSERT INTO plain SELECT count(*) AS n FROM w GROUP BY window_start;
    INSERT INTO crossed SELECT count(*) AS n FROM w CROSS JOIN l GROUP BY window_start;";

/// A full batch makes over ten million pairs, and a few rows follow it.
fn both_queries_count_every_row(policy: &str, operators_on_the_fog: bool) {
    let mut cluster = Cluster::new();
    let times = "2020-01-01 00:00:00\n".repeat(8200);
    cluster.write("t.csv", &format!("ts\n{times}"));
    cluster.write("l.csv", &format!("m\n{}", "1\n".repeat(1250)));
    // Unoptimised, the one batch keeps a node busy for several such timeouts.
    let timeout = "--link-timeout 1s";
    let flags = format!("--policy {policy} --input l=l.csv {timeout}");
    cluster.cloud(&cluster.write("job.sql", JOB), &flags);
    cluster.fog("fog-1", timeout);
    cluster.wait_for_status("the fog has its cut", |status| {
        let mut cuts = status.fogs.iter().map(|fog| &fog.cut);
        cuts.any(|cut| cut.is_empty() != operators_on_the_fog)
    });
    cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], timeout);
    let status = cluster.wait_for_status("all is written", |status| status.done);

    let read = |name| fs::read_to_string(cluster.path(name)).unwrap();
    assert_eq!(read("out/plain.csv"), "n\n8200\n");
    assert_eq!(read("out/crossed.csv"), "n\n10250000\n");
    assert_eq!(status.counters.unusable_batches, 0);
}

#[test]
fn a_cross_join_in_the_cloud_costs_no_query_a_row() {
    both_queries_count_every_row("cloud", false);
}

#[test]
fn a_cross_join_on_a_fog_costs_no_query_a_row() {
    both_queries_count_every_row("fog", true);
}

#[test]
fn a_run_with_a_stopped_query_fails_after_writing_the_others_whole() {
    let calls: Vec<_> = (0..520)
        .map(|n| format!("arg_max(s, {n}) AS a{n}"))
        .collect();
    let workspace = Workspace::new(&format!(
        "CREATE TABLE t (ts TIMESTAMP, s VARCHAR) WITH (event_time = 'ts');
         CREATE VIEW w AS SELECT * FROM TUMBLE(t, ts, INTERVAL 1 DAY);
         INSERT INTO plain SELECT count(*) FROM w GROUP BY window_start;
         INSERT INTO greedy SELECT {} FROM w GROUP BY window_start;",
        calls.join(", ")
    ));
    let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![0; 2]));
    let texts = Arc::new(StringArray::from(vec!["x".repeat(4 << 20), String::new()]));
    let rows = RecordBatch::try_from_iter([("ts", times), ("s", texts)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    workspace.write("t.parquet", writer.into_inner().unwrap());

    let output = workspace.run("t=t.parquet", &["--out", "out"]);
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(log.contains("query greedy cannot go on"), "{log}");
    assert!(!output.status.success());
    assert_eq!(workspace.rows("out/plain.csv"), [["2"]]);
}

#[test]
fn a_run_writes_a_join_as_it_is_made_and_ends_it_when_the_reader_leaves() {
    let workspace = Workspace::new(
        "CREATE TABLE t (n BIGINT);
         CREATE TABLE l (m BIGINT) WITH (kind = 'lookup');
         INSERT INTO pairs SELECT n, m FROM t CROSS JOIN l;",
    );
    // The pairs of this one batch take 512 MB.
    workspace.write("t.csv", format!("n\n{}", "1\n".repeat(8000)));
    workspace.write("l.csv", format!("m\n{}", "2\n".repeat(4000)));
    // A pipe holds the run still at its first results.
    let pipe = workspace.0.path().join("pairs.csv");
    mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
    let line = "run job.sql --input t=t.csv l=l.csv --out .";
    let mut run = workspace.fogline(&Vec::from_iter(line.split(' ')));
    let run = run.stderr(Stdio::piped()).spawn().unwrap();

    let (mut results, mut start) = (File::open(pipe).unwrap(), [0; 8]);
    results.read_exact(&mut start).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
    drop(results);
    let output = run.wait_with_output().unwrap();

    assert_eq!(&start, b"n,m\n1,2\n");
    let mut peak = status.split_once("VmHWM:").unwrap().1.split_whitespace();
    let kilobytes: u64 = peak.next().unwrap().parse().unwrap();
    assert!(kilobytes < 200_000, "{kilobytes} kB");
    assert!(output.status.success(), "{output:?}");
}

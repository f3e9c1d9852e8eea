//! What nodes log, and how.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::command::fogline;

fn objects(log: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    log.lines().map(parse).collect()
}

#[test]
fn a_healthy_run_logs_a_few_json_lines_and_no_warning() {
    let mut cluster = Cluster::new();
    let job = "CREATE TABLE t (n INT); INSERT INTO large SELECT n FROM t WHERE n > 1;";
    let job = cluster.write("job.sql", job);
    cluster.write("t.csv", &format!("n\n{}", "1\n".repeat(100_000)));
    let flags = "--log-format json --link-timeout 1m";
    cluster.cloud(&job, &format!("{flags} --policy cloud"));
    cluster.wait_for_status("the cloud is up", |_| true);
    cluster.fog("depot", flags);
    let is_connected = || cluster.log("depot").contains("connected to the cloud");
    cluster.wait_for("the fog is connected", || is_connected().then_some(()));
    cluster.edge("cab", &["depot"], &["t=t.csv".to_owned()], flags);
    cluster.wait_for_success("cab");

    for (role, node) in [("cloud", "cloud"), ("fog", "depot"), ("edge", "cab")] {
        let lines = objects(&cluster.log(node));
        assert!((1..10).contains(&lines.len()), "{lines:?}");
        for line in lines {
            let said = ["level", "role", "node"].map(|key| line[key].as_str());
            assert_eq!(said, ["info", role, node].map(Some), "{line}");
            chrono::DateTime::parse_from_rfc3339(line["time"].as_str().unwrap()).unwrap();
        }
    }
    let is_arrival = |line: &Value| line["edge"] == "cab" && line["fog"] == "depot";
    assert!(objects(&cluster.log("cloud")).iter().any(is_arrival));
}

#[test]
fn early_warnings_and_the_last_error_keep_to_the_format() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("log");
    let log_of = |format: &str, is_journal: bool| {
        let file = File::create(&path).unwrap();
        let stream = file.metadata().unwrap();
        let inode = stream.ino() + u64::from(!is_journal);
        let status = fogline(dir.path(), "cloud --data-dir data --job absent.sql")
            .env("FOGLINE_CLOUD_LOG_FORMAT", format)
            .env("FOGLINE_CLOUD_LISTN", "1")
            .env("JOURNAL_STREAM", format!("{}:{inode}", stream.dev()))
            .stderr(file)
            .status();
        assert_eq!(status.unwrap().code(), Some(2));
        std::fs::read_to_string(&path).unwrap()
    };
    let lines = objects(&log_of("json", true));
    assert_eq!([&lines[0]["level"], &lines[1]["level"]], ["warn", "error"]);
    assert!(lines[1]["message"].as_str().unwrap().contains("absent.sql"));

    let journal = log_of("text", true);
    assert!(
        journal.starts_with("<4>ignoring FOGLINE_CLOUD_LISTN"),
        "{journal}"
    );
    assert!(journal.contains("\n<3>error: cannot read"), "{journal}");
    assert!(log_of("text", false).contains("\nerror: cannot read"));
}

#[test]
fn a_change_of_job_warns_of_nothing_but_a_crash_does() {
    let mut cluster = Cluster::new();
    let job =
        "CREATE TABLE t (n INT); INSERT INTO a SELECT n FROM t; INSERT INTO b SELECT n FROM t;";
    let flags = "--link-timeout 1m";
    cluster.cloud(&cluster.write("job.sql", job), flags);
    cluster.wait_for_status("the cloud is up", |_| true);
    cluster.fog("depot", flags);
    cluster.wait_for_status("the fog has joined", |status| !status.fogs.is_empty());
    cluster.edge(
        "cab",
        &["depot"],
        &[format!("t={}", endpoint(free_port()))],
        flags,
    );
    let await_attachments = |cluster: &Cluster, count| {
        let is_attached = || cluster.log("cab").matches("attached to the cloud").count() == count;
        cluster.wait_for("the edge attaches", || is_attached().then_some(()));
    };
    await_attachments(&cluster, 1);
    cluster.command("cancel b");
    await_attachments(&cluster, 2);
    for log in ["cloud", "depot", "cab"].map(|node| cluster.log(node)) {
        assert!(!log.contains("WARN"), "{log}");
    }

    cluster.kill("cab");
    let is_warned = || {
        cluster
            .log("cloud")
            .lines()
            .any(|line| line.contains("WARN") && line.contains("is away"))
    };
    cluster.wait_for("the cloud warns", || is_warned().then_some(()));
}

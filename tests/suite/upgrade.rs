//! `tests/golden/release-1` is what a cloud and an edge with version 1 of every format left when
//! they were killed in mid-stream: open windows, unsent batches and a file half read.

use std::path::Path;
use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::workspace::Workspace;

#[test]
fn the_data_directories_of_the_first_release_finish_with_the_right_answer() {
    finish(|job| job);
}

#[test]
fn they_do_so_too_if_the_table_changes_with_the_upgrade() {
    finish(|job| job.replace("(time TIMESTAMP, n INT)", "(n INT, time TIMESTAMP)"));
}

fn finish(edit: fn(String) -> String) {
    let mut cluster = Cluster::new();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/release-1/.");
    let copied = Command::new("cp")
        .arg("-r")
        .arg(golden)
        .arg(cluster.path("."))
        .status();
    assert!(copied.unwrap().success());
    assert!(cluster.read("out/sums.csv").lines().count() < 6);

    let job = cluster.write("job.sql", &edit(cluster.read("job.sql")));
    cluster.cloud(&job, "--exit-when-done");
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], "");
    cluster.wait_for_success("cloud");
    assert_eq!(
        cluster.read("out/sums.csv"),
        "total\n1770\n5370\n8970\n12570\n16170\n"
    );
    let reader = Workspace::new("CREATE TABLE t (n INT); INSERT INTO q SELECT n FROM t;");
    let parts = reader.printed(
        &format!("t={}", cluster.path("out/parts.*.parquet").display()),
        &[],
    );
    assert!(
        parts.lines().skip(1).eq((0..300).map(|n| n.to_string())),
        "{parts}"
    );
}

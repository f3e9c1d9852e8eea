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

fn copy_of(golden: &str) -> Cluster {
    let cluster = Cluster::new();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{golden}/."));
    let copied = Command::new("cp")
        .arg("-r")
        .arg(golden)
        .arg(cluster.path("."))
        .status();
    assert!(copied.unwrap().success());
    cluster
}

/// The lines that a reader of a query's Parquet parts finds.
fn parts(cluster: &Cluster) -> String {
    let reader = Workspace::new("CREATE TABLE t (n INT); INSERT INTO q SELECT n FROM t;");
    let input = format!("t={}", cluster.path("out/parts.*.parquet").display());
    reader.printed(&input, &[])
}

/// Starts the cloud again, and has a new edge send it `rows`.
fn send_late(cluster: &mut Cluster, rows: &str) {
    cluster.write("late.csv", &format!("time,n\n{rows}"));
    cluster.cloud(
        &cluster.path("job.sql"),
        "--exit-when-done --expect-edges 2",
    );
    cluster.edge("edge-2", &["fog-1"], &["t=late.csv".into()], "");
    cluster.wait_for_success("cloud");
}

#[test]
fn a_late_row_corrects_a_window_that_the_first_release_left_open_but_not_one_that_it_closed() {
    let mut cluster = finish(|job| job);
    send_late(&mut cluster, "1600000021,7\n1600000081,1000000\n");
    assert_eq!(
        cluster.read("out/sums.csv"),
        "total\n1770\n1005370\n8970\n12570\n16170\n"
    );
    let listed = cluster.read("out/_late.csv");
    assert!(
        listed.lines().count() == 2 && listed.contains("sums,2020-09-13 12:27:00,1,"),
        "{listed}"
    );
    assert!(cluster.log("cloud").contains("_late.csv"));
}

/// `tests/golden/journal-1` is what a cloud with version 3 of the checkpoint and version 1 of the
/// journal left after `t.csv` of the first release. It has a target of each kind, and snapshots.
#[test]
fn the_first_journal_still_corrects_each_kind_of_target() {
    let mut cluster = copy_of("journal-1");
    cluster.fog("fog-1", "");
    send_late(&mut cluster, "1600000081,1000000\n");
    assert_eq!(
        cluster.read("out/sums.csv"),
        "total\n1770\n1005370\n8970\n12570\n16170\n"
    );
    assert_eq!(parts(&cluster), "n\n60\n60\n61\n60\n60\n");
    let running = "total\n1004950\n1019900\n1044850\n";
    assert_eq!(cluster.read("out/running.csv"), running);
    let appended = cluster.read("out/peaks.csv");
    assert!(
        appended.ends_with("\n1000000,2020-09-13 12:29:00,2,update\n"),
        "{appended}"
    );
    assert_eq!(appended.lines().count(), 7);
}

fn finish(edit: fn(String) -> String) -> Cluster {
    let mut cluster = copy_of("release-1");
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
    let parts = parts(&cluster);
    assert!(
        parts.lines().skip(1).eq((0..300).map(|n| n.to_string())),
        "{parts}"
    );
    cluster
}

//! An edge outlasts a disk that is full or stuck.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::numbers::Numbers;

#[test]
fn a_rejected_row_on_a_full_disk_is_listed_once_there_is_room() {
    let fleet = Numbers::start("", "");
    fleet.send(0..1);
    fleet.wait_for_numbers("copy.csv", 0..1);
    let listing = fleet.path("edge-1/_rejected.csv");
    symlink("/dev/full", &listing).unwrap();
    fleet.send_text(r#"{"n": "oops"}"#);
    fleet.send(1..3);
    fleet.wait_for_numbers("copy.csv", 0..3);
    fleet.wait_for_log("edge-1", "No space left", 1);

    fs::remove_file(listing).unwrap();
    fleet.wait_for("the row is listed", || {
        fleet
            .read("edge-1/_rejected.csv")
            .contains("oops")
            .then_some(())
    });
}

#[test]
fn a_write_that_hangs_does_not_cut_the_link() {
    let fleet = Numbers::start("", "");
    // Opening a pipe waits for its reader.
    let draft = fleet.path("edge-1/job.new");
    fleet.wait_for("the job is saved", || {
        fleet.path("edge-1/job").exists().then_some(())
    });
    mknodat(CWD, &draft, FileType::Fifo, Mode::RWXU, 0).unwrap();
    fleet.write("more.sql", "INSERT INTO more SELECT n FROM t;");
    fleet.command("submit more.sql");
    fleet.wait_for_log("edge-1", "attached to the cloud", 2);
    fleet.send(0..3);
    fleet.outlast_link_timeout();
    assert_eq!(
        fleet.metric("edge-1", "fogline_link_resets_total"),
        Some(1.0)
    );
    assert_eq!(fleet.read("out/copy.csv"), "n\n", "the disk was not stuck");

    fs::read(draft).unwrap();
    fleet.wait_for_numbers("copy.csv", 0..3);
}

#[test]
fn the_log_says_how_often_an_edge_syncs_and_why() {
    let mut cluster = Cluster::new();
    for (edge, flags, said) in [
        ("told", "--sync-interval 2s", "syncing every 2s, as --sync"),
        // Which of the two it says depends on this machine's disk.
        ("untold", "", "SD card"),
    ] {
        let input = format!("t={}", endpoint(free_port()));
        cluster.edge(edge, &["fog"], &[input], flags);
        cluster.wait_for_log(edge, said, 1);
    }
}

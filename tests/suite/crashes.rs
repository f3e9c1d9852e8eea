//! Real processes that are killed and cut off in mid-stream.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use crate::support::case::{Case, EDGES, FOGS};
use crate::support::cluster::Cluster;
use crate::support::relay::Relay;

#[test]
fn the_real_day_survives_kills_of_every_role_and_uplink_cuts() {
    let Some(case) = Case::named("cell_revenue") else {
        return;
    };
    let mut cluster = Cluster::new();
    let relay = Relay::to(cluster.cloud_port);
    cluster.uplink_port = relay.port;
    let cloud = "--policy rcs --uplink-max 2KB/s --period 250ms --checkpoint-interval 200ms";
    case.start(&mut cluster, cloud, "", "--order file --speed 300");
    let mut rng = Rng::with_seed(3);
    let mut cuts = 0;
    for round in 0..8 {
        cluster.wait_for_status("every edge is back and rows flow", |status| {
            let connected = status.edges.iter().filter(|edge| edge.fog.is_some());
            connected.count() == 4 && status.fogs.iter().any(|fog| fog.input_rows > 0)
        });
        cuts += relay.cut();
        let mut victims = ["cloud", FOGS[rng.usize(..4)], EDGES[round % 4]];
        rng.shuffle(&mut victims);
        for victim in victims {
            // Lands the kill at a random point of the recovery from the one before.
            std::thread::sleep(Duration::from_millis(rng.u64(..400)));
            assert!(
                cluster.is_running(victim),
                "{victim} finished before kill round {round}"
            );
            cluster.kill(victim);
            cluster.restart(victim);
        }
    }
    assert!(cuts >= 8, "only {cuts} uplinks were cut");
    // The last kills fall in the flood of the rest of the day.
    EDGES.iter().for_each(|edge| cluster.hurry(edge));
    for victim in [FOGS[0], "cloud", FOGS[1]] {
        let before = cluster
            .wait_for_status("the cloud is up", |_| true)
            .counters
            .checkpoints;
        cluster.wait_for_status("it goes on", |status| {
            status.counters.checkpoints > before + 2 || status.done
        });
        cluster.kill(victim);
        cluster.restart(victim);
    }
    // The rest of the day would be paced to the budget.
    cluster.wait_for_status("the cloud is up", |_| true);
    cluster.command("budget 10MB/s");
    EDGES.iter().for_each(|edge| cluster.wait_for_success(edge));
    cluster.wait_for_status("all is written", |status| status.done);
    case.assert_answer(&cluster.path("out"));
}

/// One of each role, in the middle of a month.
fn small_cluster(case: &Case, mut cluster: Cluster, flags: &str) -> Cluster {
    cluster.cloud(&case.job, &format!("--policy fog --exit-when-done {flags}"));
    cluster.fog("fog", flags);
    cluster.edge(
        "edge",
        &["fog"],
        &case.inputs,
        &format!("--speed 100000 {flags}"),
    );
    cluster.wait_for_status("a window is written", |status| status.queries[0].rows > 0);
    cluster
}

#[test]
fn an_uplink_that_swallows_bytes_is_noticed_and_redialled() {
    let Some(case) = Case::named("zone_revenue") else {
        return;
    };
    let mut cluster = Cluster::new();
    let relay = Relay::to(cluster.cloud_port);
    cluster.uplink_port = relay.port;
    let mut cluster = small_cluster(&case, cluster, "--link-timeout 2s");
    relay.swallow();
    cluster.hurry("edge");
    cluster.wait_for_success("cloud");
    assert!(relay.swallowed() > 0);
    assert!(cluster.log("cloud").contains("lost fog fog"));
    case.assert_answer(&cluster.path("out"));
}

#[test]
fn every_role_stops_cleanly_on_a_signal_and_resumes() {
    let Some(case) = Case::named("zone_revenue") else {
        return;
    };
    let mut cluster = small_cluster(&case, Cluster::new(), "");
    for (node, signal) in [
        ("edge", Signal::INT),
        ("fog", Signal::TERM),
        ("cloud", Signal::TERM),
    ] {
        cluster.signal(node, signal);
        cluster.wait_for_success(node);
    }
    ["cloud", "fog", "edge"]
        .iter()
        .for_each(|node| cluster.restart(node));
    cluster.hurry("edge");
    cluster.wait_for_success("cloud");
    case.assert_answer(&cluster.path("out"));
}

#[test]
fn a_damaged_checkpoint_or_a_second_process_is_a_clear_error() {
    let Some(case) = Case::named("zone_revenue") else {
        return;
    };
    let mut cluster = small_cluster(&case, Cluster::new(), "");
    cluster.start(
        "second",
        &[
            "cloud",
            "--data-dir",
            "cloud",
            "--listen",
            "tcp://127.0.0.1:0",
        ],
        "",
    );
    assert!(!cluster.wait("second").success());
    assert!(cluster.log("second").contains("in use by another process"));
    cluster.hurry("edge");

    cluster.wait_for_success("cloud");
    let path = cluster.path("cloud/checkpoint");
    let mut bytes = fs::read(&path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&path, bytes).unwrap();
    cluster.restart("cloud");
    assert_eq!(cluster.wait("cloud").code(), Some(1));
    assert!(cluster.log("cloud").contains("checkpoint is damaged"));
    case.assert_answer(&cluster.path("out"));
}

#[test]
fn an_edited_job_keeps_state_or_is_refused_until_reset() {
    let Some(case) = Case::named("zone_revenue") else {
        return;
    };
    let mut cluster = small_cluster(&case, Cluster::new(), "");
    cluster.kill("cloud");
    let (job, text) = (
        cluster.path("edited.sql"),
        fs::read_to_string(&case.job).unwrap(),
    );
    let changed = text.replace("'1' DAY", "'2' DAY");
    fs::write(&job, &changed).unwrap();
    cluster.cloud(&job, "");
    assert_eq!(cluster.wait("cloud").code(), Some(2));
    assert!(cluster.log("cloud").contains("--reset revenue"));

    let added = "INSERT INTO days SELECT window_start, count(*) AS trips FROM TUMBLE(trips, dropoff_time, INTERVAL '1' DAY) GROUP BY window_start;";
    fs::write(&job, text + added).unwrap();
    cluster.cloud(&job, "--exit-when-done");
    cluster.hurry("edge");
    cluster.wait_for_success("cloud");
    case.assert_answer(&cluster.path("out"));
    let days = fs::read_to_string(cluster.path("out/days.csv")).unwrap();
    assert!(
        days.contains("2023-01-31 00:00:00") && !days.contains("2023-01-01"),
        "{days}"
    );

    fs::write(&job, changed + added).unwrap();
    cluster.cloud(&job, "--reset revenue");
    cluster.wait_for_status("the reset is saved", |status| status.done);
    assert_eq!(
        fs::read_to_string(cluster.path("out/revenue.csv"))
            .unwrap()
            .lines()
            .count(),
        1
    );
    assert_eq!(
        fs::read_to_string(cluster.path("out/days.csv")).unwrap(),
        days
    );
}

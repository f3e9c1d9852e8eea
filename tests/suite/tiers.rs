//! Jobs across real edge, fog and cloud processes, with operators moving between them.

use fogline_protocol::status::CloudStatus;
use rustix::process::Signal;

use crate::support::case::{Case, EDGES, FOGS};
use crate::support::cluster::{Cluster, wait_for};
use crate::support::relay::Relay;

fn across_nine_processes(name: &str, policy: &str) {
    let Some(case) = Case::named(name) else {
        return;
    };
    let mut cluster = Cluster::new();
    case.start(
        &mut cluster,
        &format!("--policy {policy} --exit-when-done"),
        "",
        "",
    );
    EDGES
        .iter()
        .chain(&["cloud"])
        .for_each(|node| cluster.wait_for_success(node));
    case.assert_answer(&cluster.path("out"));
    for fog in FOGS {
        cluster.signal(fog, Signal::TERM);
        cluster.wait_for_success(fog);
    }
}

#[test]
fn cell_revenue_equals_duckdb_across_nine_processes() {
    across_nine_processes("cell_revenue", "fog");
}

#[test]
fn zone_revenue_equals_duckdb_across_nine_processes() {
    across_nine_processes("zone_revenue", "cloud");
}

/// Pins fogs at random all the way, and kills the cloud and a fog once there are results.
fn through_random_moves_and_a_crash(name: &str, speed: u32) {
    let Some(case) = Case::named(name) else {
        return;
    };
    let mut cluster = Cluster::new();
    case.start(
        &mut cluster,
        "--policy cloud --checkpoint-interval 200ms --link-timeout 60s",
        "--link-timeout 60s",
        &format!("--speed {speed} --link-timeout 60s"),
    );
    let mut rng = fastrand::Rng::with_seed(speed.into());
    let mut move_a_fog = |cluster: &Cluster, status: &CloudStatus| {
        if let Some(fog) = rng.choice(&status.fogs) {
            let pin = if fog.cut.is_empty() { "fog" } else { "cloud" };
            // A cloud that is busy closing windows may not answer in time. The status counts the moves.
            cluster.try_command(&format!("pin {} {pin}", fog.name));
        }
    };
    let status = wait_for(
        "operators have moved both ways and there are results",
        || {
            let status = cluster.status()?;
            move_a_fog(&cluster, &status);
            // Sessions on a bare source leave a fog nothing to run.
            let moved = status.moves.withdraw > 0 || status.operators.len() == 1;
            (status.queries[0].rows > 0 && moved).then_some(status)
        },
    );
    assert!(!status.done, "the crash must fall in mid-stream");
    for victim in ["cloud", FOGS[0]] {
        cluster.kill(victim);
        cluster.restart(victim);
    }
    wait_for("all is written", || {
        let status = cluster.status()?;
        move_a_fog(&cluster, &status);
        status.done.then_some(())
    });
    case.assert_answer(&cluster.path("out"));
}

#[test]
fn borough_trend_survives_random_moves_and_a_crash() {
    through_random_moves_and_a_crash("borough_trend", 200_000);
}

#[test]
fn busy_spells_survives_random_moves_and_a_crash() {
    through_random_moves_and_a_crash("busy_spells", 200_000);
}

#[test]
fn frequent_routes_survives_random_moves_and_a_crash() {
    through_random_moves_and_a_crash("frequent_routes", 6000);
}

#[test]
fn zone_balance_survives_random_moves_and_a_crash() {
    through_random_moves_and_a_crash("zone_balance", 200_000);
}

#[test]
fn zone_revenue_survives_random_moves_and_a_crash() {
    through_random_moves_and_a_crash("zone_revenue", 200_000);
}

#[test]
fn a_hundred_forced_moves_change_no_answer_reset_no_link_and_replay_no_batch() {
    let Some(case) = Case::named("cell_revenue") else {
        return;
    };
    let mut cluster = Cluster::new();
    let relay = Relay::to(cluster.cloud_port);
    cluster.uplink_port = relay.port;
    // A busy test machine must not be mistaken for a move that broke a link.
    let patient = "--link-timeout 60s";
    case.start(
        &mut cluster,
        &format!("--policy cloud {patient}"),
        patient,
        &format!("--order file --speed 300 {patient}"),
    );
    let has_window = |status: &CloudStatus| status.queries[0].rows > 0;
    cluster.wait_for_status("a window is written", |status| {
        has_window(status) && status.fogs.len() == 4
    });
    for round in 0..26 {
        let (pin, is_empty) = [("fog", false), ("cloud", true)][round % 2];
        FOGS.iter()
            .for_each(|fog| drop(cluster.command(&format!("pin {fog} {pin}"))));
        let status = cluster.wait_for_status("the fogs have moved", |status| {
            status.fogs.iter().all(|fog| fog.cut.is_empty() == is_empty)
        });
        assert!(!status.done, "the moves must fall in mid-stream");
    }
    EDGES.iter().for_each(|edge| cluster.hurry(edge));
    let status = cluster.wait_for_status("all is written", |status| status.done);
    case.assert_answer(&cluster.path("out"));
    assert_eq!((status.moves.replicate, status.moves.withdraw), (52, 52));
    assert_eq!(
        (
            status.counters.link_resets,
            status.counters.replayed_batches
        ),
        (0, 0)
    );

    let counted = cluster
        .metric("cloud", "fogline_uplink_bytes_total")
        .unwrap();
    assert!(
        (counted / relay.total() as f64 - 1.0).abs() < 0.01,
        "{counted} against {}",
        relay.total()
    );
}

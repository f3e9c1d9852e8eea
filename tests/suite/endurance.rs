//! Real nodes that must not grow: through a long outage, and through many reconnects.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use fastrand::Rng;
use fogline_protocol::status::EdgeState;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::relay::Relay;

const JOB: &str = "
CREATE TABLE notes (ts TIMESTAMP, body VARCHAR) WITH (event_time = 'ts');
INSERT INTO counts SELECT count(*) AS notes FROM TUMBLE(notes, ts, INTERVAL '1' DAY) GROUP BY window_start;";

/// A cloud behind a relay.
fn start(flags: &str) -> (Cluster, Relay) {
    let mut cluster = Cluster::new();
    let relay = Relay::to(cluster.cloud_port);
    cluster.uplink_port = relay.port;
    fs::write(cluster.path("job.sql"), JOB).unwrap();
    cluster.cloud(&cluster.path("job.sql"), flags);
    (cluster, relay)
}

fn socket() -> [String; 1] {
    [format!("notes={}", endpoint(free_port()))]
}

/// Rows of 16 KB that hardly compress, and lie too far apart for any two to share a block.
fn write_notes(cluster: &Cluster, name: &str, rows: usize) -> [String; 1] {
    let mut rng = Rng::with_seed(1);
    let bodies: Vec<String> = (0..rows.min(500))
        .map(|_| (0..16_000).map(|_| rng.alphanumeric()).collect())
        .collect();
    let mut file = BufWriter::new(File::create(cluster.path(name)).unwrap());
    writeln!(file, "ts,body").unwrap();
    for body in bodies.iter().cycle().take(rows) {
        writeln!(file, "2025-01-01 00:00:00,{body}").unwrap();
    }
    file.flush().unwrap();
    [format!("notes={name}")]
}

#[test]
fn an_offline_edge_stays_flat_in_memory_and_drains_without_starving_others() {
    // The peak is highest when a slow disk lets the queue before the spool fill.
    const ROWS: usize = 28_000;
    let (mut cluster, relay) = start("--policy cloud --expect-edges 2");
    cluster.fog("fog", "");
    cluster.edge("far", &["fog"], &socket(), "");
    cluster.wait_for("the edge has the job", || {
        cluster.path("far/job").exists().then_some(())
    });
    cluster.kill("far");
    cluster.kill("fog");

    let input = write_notes(&cluster, "far.csv", ROWS);
    cluster.edge("far", &["fog"], &input, "--order file");
    let mut peak = 0;
    cluster.wait_for("all rows are spooled", || {
        peak = peak.max(cluster.memory("far", "RssAnon") * 1024);
        cluster
            .metric("far", "fogline_rows_total")
            .filter(|&rows| rows == ROWS as f64)
    });
    let spooled = cluster.metric("far", "fogline_spool_bytes").unwrap();
    assert!(
        spooled > 10.0 * peak as f64,
        "{peak} bytes of memory for a spool of {spooled}"
    );

    println!("{peak} bytes of memory for a spool of {spooled}");

    let resets = cluster.status().unwrap().counters.link_resets;
    relay.throttle(Some(500_000.0));
    cluster.restart("fog");
    cluster.wait_for_status("the backlog flows", |status| status.fogs[0].input_rows > 0);
    let input = write_notes(&cluster, "near.csv", 3);
    cluster.edge("near", &["fog"], &input, "");
    cluster.wait_for_success("near");
    assert_eq!(
        cluster.status().unwrap().edges[0].state,
        EdgeState::Connected,
        "the backlog had gone"
    );
    relay.throttle(None);
    let status = cluster.wait_for_status("all is written", |status| status.done);
    assert_eq!(status.counters.link_resets, resets);
    assert_eq!(
        fs::read_to_string(cluster.path("out/counts.csv")).unwrap(),
        format!("notes\n{}\n", ROWS + 3)
    );
}

/// Kilobytes of heap, descriptors and metric series.
fn footprint(cluster: &Cluster, node: &str) -> (u64, usize, usize) {
    let series = cluster.get(node, "/metrics").unwrap().lines().count();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", cluster.pid(node)))
        .unwrap()
        .count();
    (cluster.memory(node, "RssAnon"), descriptors, series)
}

#[test]
fn a_thousand_reconnects_leave_memory_descriptors_and_series_flat() {
    const FOGS: usize = 8;
    let (mut cluster, relay) = start("");
    for fog in (0..FOGS).map(|index| format!("fog-{index}")) {
        // The pause before redialling is a share of this.
        cluster.fog(&fog, "--link-timeout 2s");
    }
    cluster.edge("edge", &["fog-0"], &socket(), "--link-timeout 2s");
    let settle = |resets: u64| {
        cluster.wait_for_status("all are back", |status| {
            status.counters.link_resets >= resets
                && status.fogs.iter().filter(|fog| fog.connected).count() == FOGS
        })
    };
    let reconnect = |times: u64| {
        let mut resets = settle(0).counters.link_resets;
        let goal = resets + times;
        while resets < goal {
            relay.cut();
            resets = settle(resets + FOGS as u64).counters.link_resets;
        }
        cluster.wait_for_status("the edge is back", |status| {
            status.edges.iter().any(|edge| edge.fog.is_some())
        });
        ["cloud", "fog-0", "edge"].map(|node| (node, footprint(&cluster, node)))
    };
    for ((node, before), (_, after)) in reconnect(100).into_iter().zip(reconnect(1000)) {
        // A connection or two may be closing, and the allocator keeps a little.
        let is_flat = after.0 < before.0 + 1000 && after.1 <= before.1 + 4 && after.2 == before.2;
        assert!(is_flat, "{node} went from {before:?} to {after:?}");
    }
}

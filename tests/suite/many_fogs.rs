//! The limits on fogs and edges, and what a node that cannot join is told.

use std::fs;
use std::time::{Duration, Instant};

use fogline_base::encoding;
use fogline_protocol::fog::MAX_EDGES;
use fogline_protocol::frame::{Body, Frame};
use fogline_protocol::message::{EdgeHello, Hello};
use fogline_transport::{Dialer, Security};

use crate::support::cluster::{Cluster, endpoint};
use crate::support::command::{assert_refused, assert_succeeds};
use crate::support::crowd::{self, Crowd};
use crate::support::relay::Relay;

const JOB: &str = "
CREATE TABLE t (ts TIMESTAMP, n INT) WITH (event_time = 'ts');
INSERT INTO sums SELECT window_start, sum(n) AS n
FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start;";

const FULL: &str = "the cloud has as many fogs as it takes; raise its --max-fogs";

fn start_cloud(cluster: &mut Cluster, flags: &str) {
    cluster.cloud(&cluster.write("job.sql", JOB), flags);
    cluster.wait_for("the cloud is up", || cluster.status());
}

/// The cloud's CPU seconds and resident megabytes.
fn cost(cluster: &Cluster) -> [f64; 2] {
    let stat = fs::read_to_string(format!("/proc/{}/stat", cluster.pid("cloud"))).unwrap();
    let ticks = stat
        .split(' ')
        .skip(13)
        .take(2)
        .map(|field| field.parse::<f64>().unwrap());
    [
        ticks.sum::<f64>() / 100.0,
        cluster.memory("cloud", "RssAnon") as f64 / 1e3,
    ]
}

/// Lets them all join at once, and gives the cloud's CPU for each join and its memory for each fog.
///
/// On a busy machine some time out and join again.
fn join(cluster: &mut Cluster, crowd: &Crowd, fogs: usize) -> [f64; 2] {
    let names = crowd::make_keys(&cluster.path("keys"), fogs + 1);
    let load =
        |name: &String| Security::load(Some(&cluster.path("keys/fogs")), name, false).unwrap();
    let securities = Vec::from_iter(names[..fogs].iter().map(load));
    cluster.ulimit = Some("-Sn 1024");
    start_cloud(cluster, "--keys keys/cloud");
    let (before, start) = (cost(cluster), Instant::now());
    for (name, security) in names.into_iter().zip(securities) {
        crowd
            .handle
            .spawn(crowd::run_fog(name, security, endpoint(cluster.cloud_port)));
    }
    let joins = cluster.wait_for("all are connected", || {
        // The log costs the cloud nothing to read, and is long.
        std::thread::sleep(Duration::from_millis(200));
        let log = cluster.log("cloud");
        let [joins, losses] = [" joined", "lost fog"].map(|text| log.matches(text).count());
        (joins - losses == fogs).then_some(joins)
    });
    let after = cost(cluster);
    let [cpu, memory] = [0, 1].map(|index| after[index] - before[index]);
    println!(
        "{fogs} fogs joined {joins} times in {:.1?}, for {cpu:.2} s of CPU and {memory:.0} MB",
        start.elapsed()
    );
    [cpu / joins as f64, memory / fogs as f64]
}

#[test]
fn two_thousand_fogs_join_at_once_and_the_next_is_told_why_not() {
    let few = join(&mut Cluster::new(), &Crowd::new(), 200);
    let (mut cluster, crowd) = (Cluster::new(), Crowd::new());
    let many = join(&mut cluster, &crowd, 2_000);
    // With room for noise. Work for every pair of fogs would make these ten times as much.
    assert!(
        many[0] < 3.0 * few[0] && many[1] < 2.0 * few[1],
        "{few:?} {many:?}"
    );
    assert_eq!(cluster.status().unwrap().fogs.len(), 2_000);

    cluster.fog("fog-2000", "--keys keys/fogs");
    cluster.wait_for_log("fog-2000", FULL, 1);
    assert!(cluster.log("cloud").contains("turned fog-2000 away"));
    drop(crowd);
    cluster.wait_for_log("fog-2000", "connected to the cloud", 1);
    cluster.wait_for("the descriptors are free", || {
        (cluster.metric("cloud", "process_open_fds")? < 100.0).then_some(())
    });
}

#[test]
fn a_low_limit_on_open_files_lowers_the_limit_on_fogs() {
    let mut cluster = Cluster::new();
    cluster.ulimit = Some("-n 641");
    start_cloud(&mut cluster, "");
    assert!(cluster.log("cloud").contains("taking at most 1 fogs"));
    cluster.fog("fog-1", "");
    cluster.wait_for_log("fog-1", "connected to the cloud", 1);
    cluster.fog("fog-2", "");
    cluster.wait_for_log("fog-2", FULL, 1);
    assert_refused(
        &cluster.path("."),
        "cloud --data-dir d --max-fogs 0",
        "--max-fogs",
    );
}

/// How long the fog takes over its second to fourth connections.
fn time_retries(cluster: &Cluster, relay: &Relay) -> Duration {
    let await_connection = |number| {
        cluster.wait_for("the fog tries again", || {
            (relay.connections() >= number).then(Instant::now)
        })
    };
    let first = await_connection(relay.connections() + 1);
    await_connection(relay.connections() + 3) - first
}

#[test]
fn a_fog_says_why_it_cannot_join_and_is_in_no_hurry_to_try_again() {
    let mut cluster = Cluster::new();
    assert_succeeds(&cluster.path("."), "init site --fog fog-1,fog-2,fog-3");
    fs::remove_file(cluster.path("site/cloud/keys/accept/fog-2.pub")).unwrap();
    cluster.fog("fog-1", "--keys site/fog-1/keys");
    cluster.wait_for_log("fog-1", "nothing listens there", 1);
    start_cloud(&mut cluster, "--keys site/cloud/keys --max-fogs 1");
    cluster.wait_for_log("fog-1", "connected to the cloud", 1);

    for (fog, why) in [("fog-2", "check --keys on both sides"), ("fog-3", FULL)] {
        let relay = Relay::to(cluster.cloud_port);
        cluster.uplink_port = relay.port;
        cluster.fog(fog, &format!("--keys site/{fog}/keys"));
        assert!(
            time_retries(&cluster, &relay) > Duration::from_secs(1),
            "{fog}"
        );
        assert_eq!(cluster.log(fog).matches(why).count(), 1, "{fog}");
    }
}

#[test]
fn one_edge_too_many_is_told_why() {
    let (mut cluster, crowd) = (Cluster::new(), Crowd::new());
    // With no cloud, the edges wait this long and owe no heartbeats.
    cluster.fog("fog-1", "--link-timeout 10m");
    let fog = endpoint(cluster.fog_port("fog-1"));
    let connect = |number: usize| {
        let mut dialer = crowd
            .handle
            .block_on(Dialer::connect(&fog, &Security::default()))
            .unwrap();
        dialer.send(hello_of(&format!("edge-{number}")));
        dialer
    };
    let _edges = Vec::from_iter((0..MAX_EDGES).map(connect));
    cluster.wait_for("the fog is full", || {
        (cluster.metric("fog-1", "fogline_attached_edges")? == MAX_EDGES as f64).then_some(())
    });
    cluster.write("t.csv", "ts,n\n");
    cluster.edge("last", &["fog-1"], &["t=t.csv".into()], "");
    cluster.wait_for_log("last", "the fog has as many edges as it takes", 1);
}

fn hello_of(name: &str) -> bytes::Bytes {
    let hello = Hello::Edge(EdgeHello {
        name: name.into(),
        process: 1,
        spool: 1,
        next_seq: 1,
    });
    let body = Body::Open(encoding::encode(&hello).into());
    Frame {
        link: 1,
        counter: 0,
        body,
    }
    .encode()
}

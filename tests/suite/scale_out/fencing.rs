//! What must not happen when clouds take turns.

use std::time::Duration;

use fogline_transport::{Pull, Security};
use rustix::process::Signal;

use super::java::{Java, ZooKeeper};
use crate::support::cluster::{Cluster, endpoint, free_port};

const ROWS: usize = 5000;

/// `cloud` leads a job that sends its rows to `sink`, and `other` has been started with `flags`.
fn start(cluster: &mut Cluster, connector: &str, sink: &str, flags: &str) -> Option<Java> {
    let zookeeper = ZooKeeper::configure(cluster)?;
    let server = zookeeper.start(cluster);
    let job = format!(
        "CREATE TABLE t (n INT);
         CREATE TABLE work (n INT) WITH (connector = '{connector}', url = '{sink}');
         INSERT INTO work SELECT n FROM t;"
    );
    let rows: String = (0..ROWS).map(|n| format!("{n}\n")).collect();
    cluster.write("t.csv", &format!("n\n{rows}"));
    let other = endpoint(free_port());
    let election = format!("--zookeeper {} --zookeeper-timeout 2s", zookeeper.address);
    cluster.cloud(&cluster.write("job.sql", &job), &election);
    cluster.fog("fog-1", &format!("--cloud {other} --link-timeout 2s"));
    cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], "");
    cluster.wait_for_status("the leader has the rows", |status| {
        status.queries[0].rows >= ROWS as u64
    });
    let fixed = [
        "cloud", "--job", "job.sql", "--out", "out", "--listen", &other,
    ];
    cluster.start("other", &fixed, &format!("{election} {flags}"));
    Some(server)
}

fn await_log(cluster: &Cluster, node: &str, text: &str) {
    cluster.wait_for(&format!("{node} logs {text}"), || {
        cluster.log(node).contains(text).then_some(())
    });
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_deposed_leader_drops_the_rows_that_waited_for_its_sink() {
    let (mut cluster, sink) = (Cluster::new(), endpoint(free_port()));
    let Some(_server) = start(&mut cluster, "zeromq_push", &sink, "--data-dir cloud") else {
        return;
    };
    cluster.signal("cloud", Signal::STOP);
    await_log(&cluster, "other", "leading");
    cluster.signal("cloud", Signal::CONT);
    await_log(&cluster, "cloud", "another cloud has taken over");
    let threads = format!("/proc/{}/task/*/comm", cluster.pid("cloud"));
    cluster.wait_for("its sink is closed", || {
        let mut names = glob::glob(&threads)
            .unwrap()
            .flatten()
            .flat_map(std::fs::read);
        names.all(|name| name != b"sink\n").then_some(())
    });

    let receiver = Pull::bind(&sink, &Security::default()).unwrap();
    let mut rows = Vec::new();
    cluster.wait_for("all rows have come", || {
        rows.extend(std::iter::from_fn(|| receiver.recv_timeout(Duration::ZERO)));
        (rows.len() >= ROWS).then_some(())
    });
    cluster.wait_for_success("edge-1");
    rows.extend(receiver.recv_timeout(Duration::ZERO));
    let expected = (0..ROWS).map(|n| format!("{{\"n\":{n}}}"));
    assert!(rows.into_iter().eq(expected));
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_standby_waits_for_the_port_that_a_frozen_leader_holds() {
    let (mut cluster, sink) = (Cluster::new(), endpoint(free_port()));
    let Some(_server) = start(&mut cluster, "zeromq_pub", &sink, "--data-dir cloud") else {
        return;
    };
    cluster.signal("cloud", Signal::STOP);
    await_log(&cluster, "other", "cannot lead yet");
    cluster.kill("cloud");
    await_log(&cluster, "other", "fog fog-1 joined");
    assert_eq!(cluster.metric("other", "fogline_leader"), Some(1.0));
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_cloud_with_another_data_directory_does_not_stand_by() {
    let (mut cluster, sink) = (Cluster::new(), endpoint(free_port()));
    let Some(_server) = start(&mut cluster, "zeromq_push", &sink, "--data-dir elsewhere") else {
        return;
    };
    assert_eq!(cluster.wait("other").code(), Some(2));
    assert!(cluster.log("other").contains("another data directory"));
}

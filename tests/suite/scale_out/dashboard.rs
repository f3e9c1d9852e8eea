//! The dashboard's scenes, on the page of a standby that takes over.

use super::java::ZooKeeper;
use crate::dashboard::{browser, play, start_fleet};
use crate::support::cluster::{Cluster, endpoint, free_port};

#[test]
#[ignore = "needs ZooKeeper"]
fn a_standby_shows_the_results_and_the_troubles_of_the_cloud_before_it() {
    let mut cluster = Cluster::new();
    let Some((browser, zookeeper)) = browser().zip(ZooKeeper::configure(&cluster)) else {
        return;
    };
    let (_server, other) = (zookeeper.start(&cluster), endpoint(free_port()));
    let flags = start_fleet(
        &mut cluster,
        &format!("--zookeeper {}", zookeeper.address),
        &format!("--cloud {other}"),
    );
    cluster.wait_for_status("the first cloud leads", |status| status.edges.len() == 2);
    let fixed = [
        "cloud",
        "--data-dir",
        "cloud",
        "--out",
        "out",
        "--listen",
        &other,
    ];
    cluster.start("other", &fixed, &flags);
    cluster.write("leader", &cluster.url("cloud"));
    play(browser, "takeover", &mut cluster, "other");
}

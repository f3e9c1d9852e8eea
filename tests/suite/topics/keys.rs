//! Each key is good only for its role, and a client's for its prefixes.

use std::fs;

use super::site::{DIRECT, Site};
use crate::support::cluster::Cluster;
use crate::support::command::{assert_refused, assert_succeeds};

const JOB: &str = "CREATE TABLE t (n INT); INSERT INTO o SELECT n FROM t";

fn init() -> Cluster {
    let cluster = Cluster::new();
    for flags in [
        "--fog fog-1,fog-2",
        "--client meter --publish trips/q --subscribe trips/queens alerts",
        "--fog fog-3",
    ] {
        assert_succeeds(&cluster.path(""), &format!("init site --topics {flags}"));
    }
    cluster
}

fn start(cluster: Cluster) -> Site {
    Site::start(
        cluster,
        JOB,
        "--keys site/NAME/keys",
        ["", DIRECT, DIRECT, DIRECT],
    )
}

/// Leaves the files as a release before roles wrote them.
fn remove_roles(cluster: &Cluster) {
    for node in fs::read_dir(cluster.path("site")).unwrap() {
        let keys = node.unwrap().path().join("keys");
        let dirs = ["accept", "upstream"].map(|dir| fs::read_dir(keys.join(dir)));
        for file in dirs.into_iter().flatten().flatten() {
            let path = file.unwrap().path();
            let text = fs::read_to_string(&path).unwrap();
            fs::write(&path, &text[..41]).unwrap();
        }
    }
}

/// Starts an edge with the keys of `name`, and waits until it has joined or been turned away.
fn joins_as_edge(site: &mut Site, name: &str, fog: &str) -> bool {
    let cluster = &mut site.cluster;
    let (process, port) = (format!("as-{name}"), cluster.fog_port(fog));
    let flags = format!(
        "edge --name {name} --keys site/{name}/keys --fog tcp://127.0.0.1:{port} --data-dir {process} \
         --http 127.0.0.1:0 --input t=tcp://127.0.0.1:0"
    );
    site.client(&process, &flags);
    site.cluster.wait_for("it has its answer", || {
        let edges = site.cluster.status()?.edges;
        let has_joined = edges.iter().any(|edge| edge.name == name);
        (has_joined || site.cluster.log(&process).contains("--keys")).then_some(has_joined)
    })
}

#[test]
fn only_an_edges_key_joins_as_an_edge_and_old_folders_get_their_roles_from_init() {
    let cluster = init();
    remove_roles(&cluster);
    let mut site = start(cluster);
    site.subscribe("trips/", "trips/queens knock", "--keys site/replay/keys");
    assert!(joins_as_edge(&mut site, "edge-1", "fog-1"));
    drop(site);

    let cluster = init();
    let accepted = "site/fog-1/keys/accept/meter.pub";
    let whole = cluster.read(accepted);
    remove_roles(&cluster);
    assert_succeeds(&cluster.path(""), "init site");
    assert_refused(&cluster.path(""), "init site", "already set up");
    assert_eq!(cluster.read(accepted), whole);
    // An edge does not start with nobody to accept.
    for client in ["replay", "meter"] {
        let own = cluster.path(&format!("site/{client}/keys/accept"));
        fs::create_dir(&own).unwrap();
        fs::copy(
            cluster.path("site/cloud/keys/cloud.pub"),
            own.join("any.pub"),
        )
        .unwrap();
    }
    let mut site = start(cluster);
    for (name, may) in [
        ("edge-1", true),
        ("replay", false),
        ("meter", false),
        ("fog-2", false),
    ] {
        assert_eq!(joins_as_edge(&mut site, name, "fog-1"), may, "{name}");
    }
}

#[test]
fn a_fog_does_not_take_another_for_its_cloud() {
    for has_roles in [true, false] {
        let mut cluster = init();
        if !has_roles {
            remove_roles(&cluster);
        }
        let keys = cluster.path("site/fog-2/keys");
        fs::copy(keys.join("fog-2.key"), keys.join("cloud.key")).unwrap();
        // Revoked, so that only `upstream/` still has it.
        fs::remove_file(cluster.path("site/fog-1/keys/accept/fog-2.pub")).unwrap();
        cluster.cloud(&cluster.write("job.sql", JOB), "--keys site/fog-2/keys");
        cluster.fog("fog-1", "--keys site/fog-1/keys");
        cluster.wait_for_log("fog-1", "--keys", 1);
        assert!(
            cluster
                .wait_for_status("it answers", |_| true)
                .fogs
                .is_empty()
        );
    }
}

#[test]
fn a_client_publishes_and_receives_only_under_its_prefixes() {
    let mut site = start(init());
    let meter = "--keys site/meter/keys --name meter";
    let anyone = "--keys site/replay/keys";
    site.subscribe("trips", "trips/queens knock", meter);
    site.publish(&format!("trips/bronx hidden {anyone}"));
    let forged = format!("pub alerts forged --to {} {meter}", site.publish);
    assert!(!site.client("forger", &forged).wait().unwrap().success());
    site.publish(&format!("trips/quiet hidden {meter}"));
    site.publish(&format!("trips/queens last {anyone}"));
    assert_eq!(site.wait_for_lines(1, |line| line != "knock"), ["last"]);

    let snooper = format!("sub fares --from {} {meter}", site.subscribe);
    site.client("snooper", &snooper);
    for fog in ["fog-1", "fog-2"] {
        let forbidden = "fogline_topic_dropped_total{reason=\"forbidden\"}";
        let is_counted = || site.cluster.metric(fog, forbidden) == Some(1.0);
        (site.cluster).wait_for("it is counted", || is_counted().then_some(()));
    }
    let later = site.cluster.read("site/fog-3/keys/accept/meter.pub");
    assert!(later.contains("publish = [\"trips/q\"]"), "{later}");
    assert!(
        !site
            .cluster
            .path("site/edge-1/keys/accept/meter.pub")
            .exists()
    );
}

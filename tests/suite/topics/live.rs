//! A cloud and fogs with publishers and subscribers.

use std::fs;
use std::io::Write;
use std::time::Instant;

use fogline_protocol::status::CloudStatus;
use rustix::process::Signal;

use super::site::{DIRECT, Site};
use crate::support::cluster::{Cluster, wait_for};
use crate::support::command::{assert_succeeds, fogline};
use crate::support::shared;

#[test]
fn a_subscriber_sees_every_message_once_and_in_order_across_fifty_moves() {
    let mut site = Site::start(Cluster::new(), "", "", ["", DIRECT, "", ""]);
    site.move_to("trips/queens", "fog-3");
    site.subscribe("trips/", "trips/queens knock", "");
    let words = format!("pub trips/queens --rate 2000 --to {}", site.publish);
    let mut input = site.client("pub", &words).stdin.take().unwrap();
    let before = site.wait_until("it answers", |_| true).moves;
    for round in 0..50 {
        input
            .write_all(
                (0..200)
                    .map(|number| format!("{}\n", round * 200 + number))
                    .collect::<String>()
                    .as_bytes(),
            )
            .unwrap();
        site.move_to("trips/queens", ["fog-1", "fog-2", "fog-3"][round % 3]);
    }
    let lines = site.wait_for_lines(10_000, |line| line != "knock");
    assert!(
        lines
            .into_iter()
            .eq((0..10_000).map(|number| number.to_string()))
    );
    assert!(
        !site.cluster.log("sub").contains("WARN"),
        "{}",
        site.cluster.log("sub")
    );

    let status = site.wait_until("it answers", |_| true);
    assert!(status.moves >= before + 50 && status.restarts == 0 && status.relayed_bytes > 0);
    let measured = site.cluster.metric(
        "fog-2",
        "fogline_topic_latency_seconds_count{topic=\"trips/queens\"}",
    );
    assert!(measured >= Some(10_000.0));
    assert!(site.cluster.command("topics status").contains("pinned"));
}

#[test]
fn a_topic_outlives_its_broker_stopping_the_cloud_dying_and_its_broker_dying() {
    let mut site = Site::start(Cluster::new(), "", "", ["", DIRECT, DIRECT, DIRECT]);
    site.move_to("fares", "fog-3");
    site.subscribe("fares", r#"fares {"fare":1}"#, "");
    let pass = |site: &mut Site, fare: u32| {
        let expected = format!("{{\"doubled\":{}}}", 2 * fare);
        wait_for("a message gets through", || {
            site.publish(&format!("fares {{\"fare\":0}} {{\"fare\":{fare}}}"));
            site.output().contains(&expected).then_some(())
        });
    };
    site.cluster.signal("fog-3", Signal::TERM);
    site.cluster.wait_for_success("fog-3");
    pass(&mut site, 2);
    site.wait_until("it has left", |status| status.brokers.len() == 2);
    site.cluster.restart("fog-3");
    site.wait_until("all are linked", |status| {
        status
            .brokers
            .iter()
            .filter(|broker| broker.direct.len() == 2)
            .count()
            == 3
    });
    site.move_to("fares", "fog-3");

    site.cluster.kill("cloud");
    pass(&mut site, 3);
    site.cluster.restart("cloud");
    // The table comes from disk before any broker has redialled. One that is killed by then has no
    // connection to close, and the cloud waits a whole link timeout for it.
    let status = site.wait_until("the brokers are back", |status| {
        let connected = status.brokers.iter().filter(|broker| broker.connected);
        connected.count() == 3
    });
    assert_eq!(status.topics[1].broker.as_deref(), Some("fog-3"));
    assert!(
        !site.cluster.log("sub").contains("WARN"),
        "{}",
        site.cluster.log("sub")
    );

    site.cluster.kill("fog-3");
    site.wait_until("it is placed again", |status| status.restarts > 0);
    pass(&mut site, 4);
    assert!(site.cluster.log("sub").contains("numbered anew") && !site.output().contains(":0}"));
}

#[test]
fn three_hundred_pyzmq_subscribers_hear_a_publisher_on_another_fog() {
    let site = Site::start(Cluster::new(), "", "", ["", DIRECT, "", ""]);
    site.move_to("trips/queens", "fog-3");
    if let Some(report) = site.run_pyzmq("--subscribers 300 --messages 5") {
        assert!(report.starts_with("1500 deliveries"), "{report}");
    }
}

#[test]
fn with_keys_only_their_holders_reach_topics() {
    let cluster = Cluster::new();
    assert_succeeds(
        &cluster.path(""),
        "init site --topics --fog fog-1,fog-2,fog-3",
    );
    let mut site = Site::start(
        cluster,
        "",
        "--keys site/NAME/keys",
        ["", DIRECT, DIRECT, DIRECT],
    );
    site.wait_until("all are linked", |status| {
        status.brokers.iter().all(|broker| broker.direct.len() == 2)
    });
    site.client(
        "stranger",
        &format!("pub trips/queens forged --to {}", site.publish),
    );
    site.cluster.wait_for("the stranger is refused", || {
        site.cluster
            .log("stranger")
            .contains("--keys")
            .then_some(())
    });
    site.subscribe("trips/", "trips/queens knock", "--keys site/replay/keys");
    if let Some(report) = site.run_pyzmq(
        "--curve site/replay/keys/replay.key site/fog-1/keys/fog-1.pub site/fog-2/keys/fog-2.pub",
    ) {
        assert!(report.starts_with("20 deliveries"), "{report}");
    }
    assert!(!site.output().contains("forged"));
    fs::remove_file(site.cluster.path("site/fog-2/keys/accept/replay.pub")).unwrap();
    site.cluster.wait_for("the subscriber is cut off", || {
        site.cluster.log("sub").contains("lost").then_some(())
    });
}

#[test]
fn replayed_trips_feed_a_job_whose_results_go_to_a_topic() {
    let Some(shared) = shared::dir() else { return };
    let job = "CREATE TABLE trips (pickup_zone INT, total DOUBLE) WITH (preset = 'tlc');
        CREATE TABLE dear (pickup_zone INT, total DOUBLE) WITH (connector = 'topic', topic = 'alerts/dear');
        INSERT INTO dear SELECT pickup_zone, total FROM trips WHERE total > 100;";
    let mut site = Site::start(Cluster::new(), job, "", [""; 4]);
    let input = format!("trips={}/zones/", site.subscribe.replace("tcp", "topic"));
    site.cluster.edge("edge-1", &["fog-3"], &[input], "");
    site.subscribe("alerts/", r#"zones/0 {"pickup_zone":0,"total":101}"#, "");

    let trips = shared.join("data/yellow_2025-02_sample5k.parquet");
    let mut replay = fogline(
        &shared,
        &format!(
            "replay --to {} --topic zones/{{pickup_zone}} --publishers 20",
            site.publish
        ),
    );
    assert!(replay.arg(&trips).output().unwrap().status.success());
    let run = fogline(&site.cluster.path(""), "run job.sql --input")
        .arg(format!("trips={}", trips.display()))
        .output()
        .unwrap();
    let rows = String::from_utf8(run.stdout).unwrap();
    let object = |(zone, total)| format!("{{\"pickup_zone\":{zone},\"total\":{total}}}");
    let mut expected: Vec<String> = rows
        .lines()
        .skip(1)
        .filter_map(|row| row.split_once(','))
        .map(object)
        .collect();
    let mut lines = site.wait_for_lines(expected.len(), |line| !line.contains(":0,"));
    expected.sort();
    lines.sort();
    assert!(expected.len() > 20 && lines == expected, "{lines:?}");
    assert!(!site.cluster.path("out/dear.csv").exists());
}

#[test]
fn topics_and_pins_are_kept_in_the_data_directory() {
    let mut site = Site::start(Cluster::new(), "", "", [""; 4]);
    site.move_to("fares", "fog-3");
    for node in ["cloud", "fog-1", "fog-2", "fog-3"] {
        site.cluster.kill(node);
    }
    site.cluster.cloud(&site.cluster.path("job.sql"), "");
    let status = site.wait_until("it answers", |_| true);
    let fares = &status.topics[1];
    assert_eq!(
        (fares.broker.as_deref(), fares.pinned),
        (Some("fog-3"), true)
    );

    site.cluster.kill("cloud");
    site.cluster.write("none.toml", "");
    site.cluster
        .cloud(&site.cluster.path("job.sql"), "--topics none.toml");
    assert!(site.wait_until("it answers", |_| true).topics.is_empty());
}

#[test]
fn a_hard_cap_holds_relayed_messages_back() {
    let cap = "--hard-cap --uplink-max 100KB/s";
    let mut site = Site::start(Cluster::new(), "", "", [cap, "", "", ""]);
    let is_paced = |status: &CloudStatus| {
        status
            .outlook
            .fogs
            .iter()
            .filter(|fog| fog.pace.is_some())
            .count()
            == 3
    };
    site.cluster
        .wait_for_status("every fog has its share", is_paced);
    site.subscribe("bulk", "bulk knock", "");
    let (start, line) = (Instant::now(), "x".repeat(1_000));
    let words = format!("pub bulk --to {}", site.publish);
    let mut input = site.client("pub", &words).stdin.take().unwrap();
    // As Windows ends its lines.
    input
        .write_all(format!("{line}\r\n").repeat(150).as_bytes())
        .unwrap();
    site.wait_for_lines(150, |its| its == line);
    // A slow machine only adds to this.
    assert!(start.elapsed().as_secs_f64() > 1.4);
    assert!(!site.output().contains('\r'));
}

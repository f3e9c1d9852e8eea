//! The MQTT source and sink, against a real Mosquitto.

use std::fs;
use std::ops::Range;

use rustix::process::Signal;

use crate::support::cluster::Cluster;
use crate::support::examples;
use crate::support::mosquitto::{Mosquitto, PASSWORD, USER};
use crate::support::workspace::Workspace;

const COPY: &str = "CREATE TABLE readings (n INT); INSERT INTO copy SELECT * FROM readings;";

fn cluster(job: &str, url: &str, edge_flags: &str) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.cloud(
        &cluster.write("job.sql", job),
        "--checkpoint-interval 100ms",
    );
    cluster.fog("fog-1", "");
    cluster.edge(
        "edge-1",
        &["fog-1"],
        &[format!("readings={url}")],
        edge_flags,
    );
    wait_for_subscription(&cluster, 1);
    cluster
}

fn wait_for_subscription(cluster: &Cluster, count: usize) {
    cluster.wait_for("the edge has subscribed", || {
        (cluster.log("edge-1").matches("subscribed to").count() >= count).then_some(())
    });
}

fn publish(broker: &Mosquitto, numbers: Range<u32>) {
    let mut sensor = broker.client();
    for n in numbers {
        sensor.publish(&format!("plant/{n}/heat"), &format!(r#"{{"n":{n}}}"#));
    }
}

fn wait_for_rows(cluster: &Cluster, count: u32) {
    let rows: String = (0..count).map(|n| format!("{n}\n")).collect();
    cluster.wait_for_text("out/copy.csv", &format!("n\n{rows}"));
}

#[test]
fn rows_arrive_once_across_a_stopped_edge_and_a_restarted_broker() {
    let Some(mut broker) = Mosquitto::start() else {
        return;
    };
    let url = format!("mqtt://127.0.0.1:{}/plant/+/heat", broker.port);
    let mut cluster = cluster(COPY, &url, "");
    // More than the broker sends ahead of acknowledgements, and none of them a row.
    let mut stranger = broker.client();
    for message in ["", "not JSON"].repeat(25) {
        stranger.publish("plant/0/heat", message);
    }
    stranger.publish("plant/0/noise", r#"{"n":-1}"#);
    publish(&broker, 0..100);
    cluster.signal("edge-1", Signal::TERM);
    cluster.wait_for_success("edge-1");
    publish(&broker, 100..200);
    cluster.restart("edge-1");
    wait_for_rows(&cluster, 200);

    wait_for_subscription(&cluster, 2);
    broker.kill();
    broker.resume();
    wait_for_subscription(&cluster, 3);
    publish(&broker, 200..250);
    wait_for_rows(&cluster, 250);
}

#[test]
fn a_row_that_is_not_synced_is_not_acknowledged() {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let url = format!("mqtt://127.0.0.1:{}/plant/#", broker.port);
    let mut cluster = cluster(COPY, &url, "--sync-interval 1h");
    publish(&broker, 0..10);
    cluster.wait_for("the edge has read the rows", || {
        let page = cluster.get("edge-1", "/api/v1/status")?;
        page.contains(r#""accepted":10"#).then_some(())
    });
    cluster.kill("edge-1");
    // No power cut can take more than this.
    fs::remove_dir_all(cluster.path("edge-1")).unwrap();
    cluster.edge("edge-1", &["fog-1"], &[format!("readings={url}")], "");
    wait_for_rows(&cluster, 10);
}

#[test]
fn tls_and_passwords_are_checked_and_no_password_is_logged() {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let url = |login: &str, host: &str| format!("mqtts://{login}@{host}:{}/#", broker.tls_port);
    let trust = format!(
        "--mqtt-ca-file={}",
        broker.path("certificate.pem").display()
    );
    let workspace = Workspace::new(COPY);
    for (password, host, help) in [
        ("wrong-guess", "localhost", "--mqtt-password-file"),
        (PASSWORD, "127.0.0.1", "--mqtt-ca-file"),
    ] {
        let input = format!("readings={}", url(&format!("{USER}:{password}"), host));
        let output = workspace.run(&input, &[&trust]);
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && log.contains(help), "{log}");
        assert!(!log.contains(password), "{log}");
    }

    let file = broker.path("password.txt");
    fs::write(&file, format!("{PASSWORD}\r\n")).unwrap();
    let flags = format!("{trust} --mqtt-password-file={}", file.display());
    let cluster = cluster(COPY, &url(USER, "localhost"), &flags);
    publish(&broker, 0..3);
    wait_for_rows(&cluster, 3);
}

#[test]
fn a_row_that_the_broker_has_not_taken_outlives_a_crash_of_the_cloud() {
    let (Some(sensors), Some(mut alarms)) = (Mosquitto::start(), Mosquitto::start()) else {
        return;
    };
    let job = examples::file("alerts.sql").replace("1883", &alarms.port.to_string());
    let mut cluster = cluster(&job, &format!("mqtt://127.0.0.1:{}/#", sensors.port), "");
    let (mut sensor, mut listener) = (sensors.client(), alarms.client());
    listener.subscribe("alerts");
    sensor.publish("oven", r#"{"celsius": 20}"#);
    sensor.publish("oven", r#"{"celsius": 95.5}"#);
    assert_eq!(listener.receive(), r#"{"sensor":"oven","celsius":95.5}"#);

    alarms.signal(Signal::STOP);
    sensor.publish("kiln", r#"{"celsius": 900.5}"#);
    cluster.wait_for("the sink holds up a checkpoint", || {
        cluster.log("cloud").contains("held up").then_some(())
    });
    cluster.kill("cloud");
    alarms.kill();
    alarms.resume();
    let mut listener = alarms.client();
    listener.subscribe("alerts");
    cluster.restart("cloud");
    while listener.receive() != r#"{"sensor":"kiln","celsius":900.5}"# {}
}

//! Results that go to a broker reach it, or the dead-letter file.

use rustix::process::Signal;

use super::{cluster, start_cloud_and_fog};
use crate::support::cluster::Cluster;
use crate::support::examples;
use crate::support::mosquitto::Mosquitto;
use crate::support::workspace::Workspace;

fn notes_job(port: u16, topic: &str) -> String {
    format!(
        "CREATE TABLE t (note VARCHAR);
         CREATE TABLE sent (note VARCHAR) WITH (connector = 'mqtt', url = 'mqtt://127.0.0.1:{port}/{topic}');
         INSERT INTO sent SELECT * FROM t; INSERT INTO copy SELECT * FROM t;"
    )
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
    cluster.wait_for_status("the row waits in the queue", |status| {
        status.stalled_sink.is_some() && status.sinks[0].queued_bytes > 0
    });
    cluster.kill("cloud");
    alarms.kill();
    alarms.resume();
    let mut listener = alarms.client();
    listener.subscribe("alerts");
    cluster.restart("cloud");
    while listener.receive() != r#"{"sensor":"kiln","celsius":900.5}"# {}
}

#[test]
fn a_row_that_is_too_large_for_the_broker_is_a_dead_letter_and_the_next_goes_on() {
    let limits = ["max_packet_size 1000", "message_size_limit 1000"];
    for (is_old, limit) in [(false, limits[0]), (false, limits[1]), (true, limits[0])] {
        let Some(broker) = Mosquitto::with(limit, "") else {
            return;
        };
        let (relay, mut listener, mut cluster) =
            (broker.relay(is_old), broker.client(), Cluster::new());
        listener.subscribe("notes");
        let large = "x".repeat(2000);
        let notes = cluster.write("t.csv", &format!("note\nfirst\n{large}\nlast\n"));
        start_cloud_and_fog(
            &mut cluster,
            &notes_job(relay.port, "notes"),
            "--exit-when-done",
        );
        cluster.edge(
            "edge-1",
            &["fog-1"],
            &[format!("t={}", notes.display())],
            "",
        );
        cluster.wait_for_success("cloud");
        assert_eq!(
            [listener.receive(), listener.receive()],
            [r#"{"note":"first"}"#, r#"{"note":"last"}"#]
        );
        let dead = cluster.read("out/_sent.dead.csv");
        assert!(
            dead.lines().count() == 2 && dead.contains(&large),
            "{limit}: {dead}"
        );
        assert_eq!(cluster.read("out/copy.csv"), cluster.read("t.csv"));
    }
}

#[test]
fn a_row_that_the_brokers_access_rules_deny_is_a_dead_letter() {
    let Some(broker) = Mosquitto::with("", "topic open/#") else {
        return;
    };
    for (topic, is_denied) in [("open/notes", false), ("closed/notes", true)] {
        let workspace = Workspace::new(&notes_job(broker.port, topic));
        workspace.write("t.csv", "note\na\nb\n");
        let output = workspace.run("t=t.csv", &["--out", "."]);
        assert_eq!(output.status.success(), !is_denied, "{output:?}");
        let dead = workspace.rows("_sent.dead.csv");
        let dead: Vec<_> = dead.iter().map(|row| row[2..].join(" ")).collect();
        let expected = ["a", "b"]
            .map(|note| format!(r#"the broker refuses it: not authorized {{"note":"{note}"}}"#));
        assert_eq!(dead, expected[..2 * usize::from(is_denied)]);
    }
}

#[test]
fn a_value_fills_one_level_of_the_topic_and_its_last_row_is_retained() {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let job = notes_job(broker.port, "notes/{note}/now").replace("now'", "now', retain = 'true'");
    let workspace = Workspace::new(&job);
    let long = "x".repeat(70_000);
    let notes = [
        r#""Küche 1-a""#,
        r#""a/#+$%""#,
        r#""\u0000\n\uffff""#,
        r#""""#,
        "null",
        &format!("\"{long}\""),
    ];
    workspace.write(
        "t.jsonl",
        notes.map(|note| format!("{{\"note\":{note}}}\n")).concat(),
    );
    assert_eq!(
        workspace.run("t=t.jsonl", &["--out", "."]).status.code(),
        Some(1)
    );
    assert_eq!(workspace.rows("_sent.dead.csv").len(), 1);

    let mut listener = broker.client();
    listener.subscribe("notes/+/now");
    let mut topics = [(); 5].map(|()| listener.receive_with_topic().0);
    topics.sort();
    let levels = [
        "%00%0A%EF%BF%BF",
        "%empty",
        "%null",
        "Küche 1-a",
        "a%2F%23%2B%24%25",
    ];
    assert_eq!(topics, levels.map(|level| format!("notes/{level}/now")));
}

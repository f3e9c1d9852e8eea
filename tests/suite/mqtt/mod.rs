//! The MQTT source and sink, against a real Mosquitto.

mod secrets;
mod sink;
mod source;

use std::ops::Range;

use crate::support::cluster::Cluster;
use crate::support::mosquitto::Mosquitto;

const COPY: &str = "CREATE TABLE readings (n INT); INSERT INTO copy SELECT * FROM readings;";

fn start_cloud_and_fog(cluster: &mut Cluster, job: &str, cloud_flags: &str) {
    let flags = format!("--checkpoint-interval 100ms {cloud_flags}");
    cluster.cloud(&cluster.write("job.sql", job), &flags);
    cluster.fog("fog-1", "");
}

fn cluster(job: &str, url: &str, edge_flags: &str) -> Cluster {
    let mut cluster = Cluster::new();
    start_cloud_and_fog(&mut cluster, job, "");
    cluster.edge(
        "edge-1",
        &["fog-1"],
        &[format!("readings={url}")],
        edge_flags,
    );
    cluster.wait_for_log("edge-1", "takes JSON at", 1);
    wait_for_subscription(&cluster, 1);
    cluster
}

fn wait_for_subscription(cluster: &Cluster, count: usize) {
    cluster.wait_for_log("edge-1", "subscribed to", count);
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

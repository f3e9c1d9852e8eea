//! An edge that reads from a broker counts each message once.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Instant;

use fogline_store::{FileDisk, Spool};
use rustix::process::Signal;

use super::{COPY, cluster, publish, start_cloud_and_fog, wait_for_rows, wait_for_subscription};
use crate::support::cluster::Cluster;
use crate::support::mosquitto::Mosquitto;

fn url(port: u16) -> String {
    format!("mqtt://127.0.0.1:{port}/plant/#")
}

fn accepted(cluster: &Cluster) -> usize {
    cluster
        .metric("edge-1", "fogline_rows_total")
        .unwrap_or(0.0) as usize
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

/// Each number is sent twice, in messages that are alike.
fn count_once_through_cuts_and_kills(is_old: bool, messages: usize, flags: &str) {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let relay = broker.relay(is_old);
    let mut cluster = cluster(COPY, &url(relay.port), flags);
    let (mut sensor, mut cuts) = (broker.client(), 0);
    for n in 0..messages {
        sensor.publish("plant/heat", &format!(r#"{{"n":{}}}"#, n / 2));
        let (fault, place) = (n / (messages / 20), n % (messages / 20));
        if place == messages / 40 && fault % 2 == 0 {
            cuts += relay.cut().min(1);
        } else if place == messages / 40 {
            cluster.kill("edge-1");
            cluster.restart("edge-1");
        } else if place == 0 {
            wait_for_subscription(&cluster, fault + 1);
        }
    }
    assert_eq!(cuts, 10);
    sensor.publish("plant/heat", r#"{"n":-1}"#);
    let rows: String = (0..messages).map(|n| format!("{}\n", n / 2)).collect();
    let found = cluster.wait_for("the last row has come", || {
        Some(cluster.read("out/copy.csv")).filter(|text| text.ends_with("-1\n"))
    });
    assert_eq!(found.lines().count(), messages + 2);
    assert!(found == format!("n\n{rows}-1\n"));
}

#[test]
fn twenty_thousand_messages_count_once_through_ten_cuts_and_ten_kills() {
    count_once_through_cuts_and_kills(false, 20_000, "");
}

#[test]
fn twenty_thousand_messages_count_once_with_a_sync_interval() {
    count_once_through_cuts_and_kills(false, 20_000, "--sync-interval 5s");
}

#[test]
fn messages_count_once_from_a_broker_without_version_5() {
    count_once_through_cuts_and_kills(true, 4_000, "--sync-interval 5s");
}

#[test]
fn the_sync_interval_does_not_hold_up_a_broker() {
    for (is_old, window) in [(false, 20), (false, 1), (true, 20), (true, 1)] {
        let settings = format!("max_inflight_messages {window}\nmax_queued_messages 1000");
        let Some(broker) = Mosquitto::with(&settings, "") else {
            return;
        };
        let relay = broker.relay(is_old);
        let cluster = cluster(COPY, &url(relay.port), "--sync-interval 1h");
        for round in 0..6 {
            publish(&broker, round * 250..(round + 1) * 250);
            cluster.wait_for("the edge keeps up", || {
                (accepted(&cluster) == (round as usize + 1) * 250).then_some(())
            });
        }
    }
}

#[test]
fn an_edge_that_has_never_had_a_job_keeps_more_than_the_broker_would() {
    let Some(broker) = Mosquitto::with("max_queued_messages 10", "") else {
        return;
    };
    let mut cluster = Cluster::new();
    let input = [format!("readings={}", url(broker.port))];
    cluster.edge("edge-1", &["fog-1"], &input, "");
    wait_for_subscription(&cluster, 1);
    publish(&broker, 0..100);
    cluster.wait_for_log("edge-1", "until the cloud sends a job", 1);
    cluster.kill("edge-1");
    cluster.restart("edge-1");
    wait_for_subscription(&cluster, 2);
    publish(&broker, 100..200);

    start_cloud_and_fog(&mut cluster, COPY, "");
    publish(&broker, 200..250);
    wait_for_rows(&cluster, 250);
    let backlogs = cluster.path("edge-1/backlog-*").display().to_string();
    assert_eq!(glob::glob(&backlogs).unwrap().count(), 0);
}

#[test]
fn retained_messages_are_read_once_though_the_edge_restarts_among_them() {
    for is_old in [false, true] {
        let Some(broker) = Mosquitto::start() else {
            return;
        };
        let (relay, mut sensor) = (broker.relay(is_old), broker.client());
        for n in 0..300 {
            sensor.publish_as(&format!("plant/{n}"), &format!(r#"{{"n":{n}}}"#), true);
        }
        // With no link and no room, the edge stops reading after its first batch.
        let mut cluster = Cluster::new();
        let input = [format!("readings={}", url(relay.port))];
        cluster.edge("edge-1", &["fog-1"], &input, "--spool-limit 1B");
        cluster.wait_for_log("edge-1", "input is held back", 1);
        cluster.kill("edge-1");
        start_cloud_and_fog(&mut cluster, COPY, "");
        cluster.edge("edge-1", &["fog-1"], &input, "");
        let has_rows = |count: usize| {
            let mut rows: Vec<usize> = cluster
                .read("out/copy.csv")
                .lines()
                .flat_map(str::parse)
                .collect();
            rows.sort_unstable();
            (rows.len() >= count).then(|| assert!(rows.into_iter().eq(0..count)))
        };
        cluster.wait_for("every retained message has come", || has_rows(300));

        assert!(relay.cut() > 0);
        wait_for_subscription(&cluster, 3);
        publish(&broker, 300..301);
        cluster.wait_for("a later one has come", || has_rows(301));
    }
}

#[test]
fn an_edge_that_is_pushed_back_goes_on_pinging() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut cluster = Cluster::new();
    let input = [format!(
        "readings={}",
        url(broker.local_addr().unwrap().port())
    )];
    cluster.edge("edge-1", &["fog-1"], &input, "--spool-limit 1B");
    broker.set_nonblocking(true).unwrap();
    let (mut edge, _) = cluster.wait_for("the edge connects", || broker.accept().ok());
    assert!(edge.read(&mut [0; 512]).unwrap() > 0);
    // It accepts the connection, with a keep-alive of one second.
    edge.write_all(b"\x20\x06\x00\x00\x03\x13\x00\x01").unwrap();
    assert!(edge.read(&mut [0; 512]).unwrap() > 0);
    edge.write_all(b"\x90\x04\x00\x01\x00\x01").unwrap();

    let message = [
        &b"\x30\x80\x80\x40\x00\x01t\x00"[..],
        &[b' '; (1 << 20) - 4],
    ]
    .concat();
    edge.set_write_timeout(Some(std::time::Duration::from_secs(2)))
        .unwrap();
    let taken = (0..500)
        .take_while(|_| edge.write_all(&message).is_ok())
        .count();
    assert!(taken < 500, "it was not pushed back");
    edge.set_nonblocking(true).unwrap();
    while edge.read(&mut [0; 512]).is_ok_and(|size| size > 0) {}
    for _ in 0..3 {
        let mut packet = [0; 2];
        cluster.wait_for("it pings", || edge.read_exact(&mut packet).ok());
        assert_eq!(packet, [0xc0, 0]);
    }
}

#[test]
fn edges_of_two_fleets_with_one_name_both_get_every_message() {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let fleets = [(); 2].map(|()| cluster(COPY, &url(broker.port), ""));
    publish(&broker, 0..50);
    for fleet in &fleets {
        wait_for_rows(fleet, 50);
        assert_eq!(fleet.log("edge-1").matches("subscribed to").count(), 1);
    }
}

#[test]
fn a_table_reads_several_filters_and_brokers_and_a_message_that_two_match_once() {
    let Some(one) = Mosquitto::start() else {
        return;
    };
    let Ok(probe) = TcpListener::bind("[::1]:0") else {
        return crate::support::skip("there is no IPv6 loopback");
    };
    let port = probe.local_addr().unwrap().port();
    drop(probe);
    let other = Mosquitto::with(&format!("listener {port} ::1\nallow_anonymous true"), "").unwrap();
    let filters = ["plant/+/heat", "plant/1/heat", "yard/#"];
    let mut inputs = filters
        .map(|filter| format!("readings=mqtt://127.0.0.1:{}/{filter}", one.port))
        .to_vec();
    inputs.push(format!("readings=mqtt://[::1]:{port}/plant/#"));
    let mut cluster = Cluster::new();
    start_cloud_and_fog(&mut cluster, COPY, "");
    cluster.edge("edge-1", &["fog-1"], &inputs, "");
    wait_for_subscription(&cluster, 2);
    publish(&one, 0..3);
    one.client().publish("yard/gate", r#"{"n":3}"#);
    wait_for_rows(&cluster, 4);
    publish(&other, 4..6);
    wait_for_rows(&cluster, 6);
}

#[test]
fn a_change_of_filters_keeps_what_has_waited_and_ends_what_is_unwanted() {
    for is_old in [false, true] {
        let Some(broker) = Mosquitto::start() else {
            return;
        };
        let (relay, mut sensor, mut cluster) =
            (broker.relay(is_old), broker.client(), Cluster::new());
        let inputs = |filters: [&str; 2]| {
            filters.map(|filter| format!("readings=mqtt://127.0.0.1:{}/{filter}", relay.port))
        };
        sensor.publish_as("plant/0/heat", r#"{"n":0}"#, true);
        start_cloud_and_fog(&mut cluster, COPY, "");
        cluster.edge("edge-1", &["fog-1"], &inputs(["plant/#", "shed/#"]), "");
        wait_for_rows(&cluster, 1);
        cluster.signal("edge-1", Signal::TERM);
        cluster.wait_for_success("edge-1");

        publish(&broker, 1..50);
        cluster.edge("edge-1", &["fog-1"], &inputs(["yard/#", "plant/#"]), "");
        wait_for_subscription(&cluster, 2);
        wait_for_rows(&cluster, 50);
        sensor.publish("shed/door", r#"{"n":-1}"#);
        sensor.publish("yard/gate", r#"{"n":50}"#);
        wait_for_rows(&cluster, 51);
    }
}

#[test]
fn an_upgraded_edge_keeps_its_client_id_until_another_client_takes_that() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut cluster = Cluster::new();
    Spool::open(FileDisk::open(cluster.path("edge-1")).unwrap(), 1 << 20, 7).unwrap();
    let input = [format!(
        "readings={}",
        url(broker.local_addr().unwrap().port())
    )];
    cluster.edge("edge-1", &["fog-1"], &input, "");
    broker.set_nonblocking(true).unwrap();
    let former = format!(
        "fogline-edge-1-readings-{:08x}",
        crc32fast::hash(b"plant/#")
    );
    for has_former_id in [true, false] {
        let (mut edge, _) = cluster.wait_for("the edge connects", || broker.accept().ok());
        let mut hello = [0; 512];
        assert!(edge.read(&mut hello).unwrap() > 0);
        assert_eq!(
            String::from_utf8_lossy(&hello).contains(&former),
            has_former_id
        );
        // It is accepted, and then told that its session has been taken over.
        edge.write_all(b"\x20\x03\x01\x00\x00\xe0\x01\x8e").unwrap();
        drop(edge.read_to_end(&mut Vec::new()));
    }
}

#[test]
fn a_filter_that_the_broker_denies_is_reported() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut cluster = Cluster::new();
    let input = [format!(
        "readings={}",
        url(broker.local_addr().unwrap().port())
    )];
    cluster.edge("edge-1", &["fog-1"], &input, "");
    broker.set_nonblocking(true).unwrap();
    let (mut edge, _) = cluster.wait_for("the edge connects", || broker.accept().ok());
    for answer in [&b"\x20\x03\x00\x00\x00"[..], b"\x90\x04\x00\x01\x00\x87"] {
        assert!(edge.read(&mut [0; 512]).unwrap() > 0);
        edge.write_all(answer).unwrap();
    }
    assert!(!cluster.wait("edge-1").success());
    assert!(
        cluster
            .log("edge-1")
            .contains("the filter `plant/#`: not authorized")
    );
}

#[test]
fn a_filter_that_an_acl_file_denies_in_silence_gets_a_warning() {
    let Some(broker) = Mosquitto::with("", "topic yard/#") else {
        return;
    };
    let cluster = cluster(COPY, &url(broker.port), "");
    publish(&broker, 0..3);
    cluster.wait_for_log("edge-1", "access rules", 1);
    assert_eq!(accepted(&cluster), 0);
}

#[test]
fn event_time_stands_still_while_the_broker_is_away() {
    let Some(mut broker) = Mosquitto::start() else {
        return;
    };
    let job = "CREATE TABLE readings (ts TIMESTAMP) WITH (event_time = 'ts', idle_timeout = '2 seconds');
        INSERT INTO counts SELECT count(*) AS n FROM TUMBLE(readings, ts, INTERVAL '1' SECOND) GROUP BY window_start;";
    let cluster = cluster(job, &url(broker.port), "");
    let row = r#"{"ts": "2025-01-01 00:00:00"}"#;
    broker.client().publish("plant/1/reading", row);
    cluster.wait_for("the row is read", || {
        (accepted(&cluster) == 1).then_some(())
    });
    broker.kill();

    // Silence would have closed the window after three seconds.
    let outage = Instant::now();
    let status =
        cluster.wait_for_status("the outage has lasted", |_| outage.elapsed().as_secs() >= 5);
    assert_eq!(status.queries[0].rows, 0);
    broker.resume();
    cluster.wait_for_text("out/counts.csv", "n\n1\n");
}

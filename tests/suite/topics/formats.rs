//! Version 3 of what brokers say and version 1 of what the cloud keeps, pinned as the other formats are.

use std::time::Duration;

use fastrand::Rng;
use fogline_base::encoding::{decode, encode};
use fogline_base::histogram::Histogram;
use fogline_store::{Disk, Document, MemoryDisk};
use fogline_topics::channel::{Body, Packet};
use fogline_topics::message::{
    Down, Handoff, PeerMessage, Report, SequencedPublish, TopicCounters, TopicReport, Up,
};
use fogline_topics::model::{Load, Model};
use fogline_topics::{Block, Delivery, Processing};

use crate::formats::golden;
use crate::support::golden_topics::{self, table};
use crate::wire_formats::assert_golden;

fn handoff(queue: Block) -> PeerMessage {
    PeerMessage::Handoff(Handoff {
        assignment: table().topics[0].assignment,
        next_number: 40,
        next_publishes: [(2, 5)].into(),
        credit_requests: [(2, 900)].into(),
        queue: vec![(-6, queue)],
        state: "windows".into(),
    })
}

#[test]
fn packets() {
    let bytes = "some".into();
    let bodies = [
        Body::Segment { offset: 0, bytes },
        Body::Poll,
        Body::Ack {
            received: 300,
            echo: -4,
        },
    ];
    let packets = bodies.map(|body| Packet {
        from: 2,
        to: 1,
        incarnations: (0, None),
        sent: 3,
        body,
    });
    assert_golden(
        "topic-packets",
        packets.iter().map(Packet::encode).collect(),
    );
}

#[test]
fn what_a_broker_tells_the_cloud_still_means_the_same() {
    let mut latency = Histogram::default();
    latency.record(2_000, 60);
    let counters = TopicCounters {
        published: 10,
        arrived: 60,
        processed: 60,
        rejected: 1,
        delivered: 59,
        cpu_micros: 60_000,
        latency,
    };
    let report = Report {
        interval: Duration::from_secs(3),
        job_cores: 0.25,
        direct_delays: vec![(2, Duration::from_micros(300))],
        topics: vec![TopicReport {
            stream: 7,
            span: 1_000,
            held: Some(3),
            is_stopped: false,
            queued: 2,
            counters,
        }],
    };
    let hello = Up::Hello {
        member: table().members[&1].clone(),
        has_clients: true,
        known: Some((1, table())),
    };
    let said = vec![
        hello,
        Up::Holding(vec![(7, 3)]),
        Up::Report(report),
        Up::Leaving,
        Up::Following,
        Up::Published(4),
    ];
    let topic = &golden_topics::run_controller(&said[..3]).status().topics[0];
    assert_eq!(
        (topic.broker.as_deref(), topic.moving, topic.queued),
        (Some("a"), false, 2)
    );
    assert_golden("topic-up", said);
}

#[test]
fn what_a_broker_is_told_still_means_the_same() {
    let (assignment, block) = (
        table().topics[0].assignment,
        Block::from_iter(["one", "two"]),
    );
    let mut listed = table();
    for (stream, processing) in [(8, Processing::None), (9, Processing::Sql("SELECT".into()))] {
        let mut entry = listed.topics[0].clone();
        (entry.name, entry.assignment.stream, entry.processing) =
            (stream.to_string(), stream, processing);
        listed.topics.push(entry);
    }
    let down = vec![
        Down::Table {
            you: 1,
            table: listed,
        },
        Down::Publish {
            topic: "trips".into(),
            block: block.clone(),
        },
    ];
    let delivery = Delivery {
        topic: "other".into(),
        stream: 11,
        first: 12,
        block: block.clone(),
    };
    let across = vec![
        PeerMessage::Subscribe("tr".into()),
        PeerMessage::Publish(SequencedPublish {
            assignment,
            origin: (2, 5),
            born: 13,
            block: block.clone(),
            sent: Some(15),
        }),
        PeerMessage::Deliver { born: 14, delivery },
        handoff(block),
        PeerMessage::Cancel("tr".into()),
        PeerMessage::Credit {
            stream: 7,
            through: 16,
        },
    ];
    // Two each from the cloud, the publish and the handoff's queue.
    let status = golden_topics::run_broker(&down, &across).status();
    assert_eq!(
        (status.topics["trips"].processed, status.counters.refusals),
        (6, 0)
    );
    assert_golden("topic-down", down);
    assert_golden("topic-across", across);
}

#[test]
fn an_empty_block_in_a_handoff_is_not_worked_on_for_ever() {
    let status = golden_topics::run_broker(&[], &[handoff(Block::default())]).status();
    assert_eq!(status.homed, 1);
}

fn memory() -> Vec<u8> {
    let mut disk = MemoryDisk::new();
    disk.write("topics", 0, &golden("topics/topics")).unwrap();
    Document::load(&mut disk, Document::Topics)
        .unwrap()
        .unwrap()
        .body
}

#[test]
fn the_clouds_file_still_holds_a_topic_its_home_and_its_pin() {
    let controller = golden_topics::recall(decode(&memory()).unwrap()).unwrap();
    let topic = &controller.status().topics[0];
    assert_eq!(
        (&*topic.name, topic.broker.as_deref(), topic.pinned),
        ("trips", Some("a"), true)
    );
    assert_eq!((topic.target_seconds, topic.work_seconds), (1.0, 0.001));
    assert_eq!(encode(&controller.snapshot().unwrap()), memory());
}

#[test]
fn a_model_still_predicts_the_same() {
    for (file, expected) in [
        ("model", [7170, 17558, 6319]),
        ("model-2", [4918, 11840, 5061]),
    ] {
        let json = String::from_utf8(golden(&format!("topics/{file}.json"))).unwrap();
        let model = Model::parse(&json).unwrap();
        let loads = [(0.002, 200.0), (0.001, 300.0)].map(|(work, rate)| Load { work, rate });
        let p90s = [model.p90s(&loads[..1], 1.0), model.p90s(&loads, 1.0)].concat();
        let micros: Vec<u64> = p90s.iter().map(|p90| (p90 * 1e6) as u64).collect();
        assert_eq!(micros, expected);
        assert_eq!(model.to_json(), json.trim_end());
    }
}

#[test]
fn brokers_and_the_cloud_outlive_any_mutated_message() {
    let files =
        ["packets", "up", "down", "across"].map(|name| golden(&format!("wire/topic-{name}")));
    for sound in files.into_iter().chain([memory()]) {
        let mut heard = 0;
        for seed in 0..300 {
            let (mut rng, mut bytes) = (Rng::with_seed(seed), sound.clone());
            let place = rng.usize(..sound.len());
            match seed % 3 {
                0 => drop(bytes.splice(place..=place, encode(&u64::MAX))),
                _ => bytes[place] ^= rng.u8(1..),
            }
            heard += golden_topics::hear(&bytes);
        }
        assert!(heard > 50, "only {heard} mutations were decoded");
    }
}

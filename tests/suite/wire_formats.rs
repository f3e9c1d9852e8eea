//! Version 3 of the messages and version 1 of the checkpoint's body, pinned as the stored formats are.

use std::fmt::Debug;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use fogline::node::cloud::checkpoint_store::{CheckpointStore, Disks};
use fogline::node::journal::recover;
use fogline_base::encoding::{decode, encode};
use fogline_connectors::csv;
use fogline_plan::graph::OpSet;
use fogline_protocol::frame::{Body, Chunk, Data, Frame, Reason, Stream};
use fogline_protocol::message::{
    CloudToFog, EdgeHello, EdgeToFog, FogHello, FogToCloud, FogToEdge, Hello, JobText, Moment,
    Record, Rejection, Report, RowTotals, Scrape, Spooled, Stamp, Status,
};
use fogline_protocol::progress::Position;
use fogline_protocol::shipped_job::JobParts;
use fogline_protocol::status::{EdgeQuery, QuotaStatus, SinkSummary};
use fogline_scheduler::{Arrivals, Capacity, FogSample, HalfSample, OpSample, Policy};
use fogline_store::{Disk, MemoryDisk};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::formats::golden;
use crate::support::golden_cloud;

pub fn assert_golden<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    name: &str,
    values: Vec<T>,
) {
    assert_eq!(
        decode(&golden(&format!("wire/{name}"))),
        Ok(values),
        "{name}"
    );
}

#[test]
fn frames() {
    let reasons = [
        Reason::Reset,
        Reason::Leaving,
        Reason::NoUplink,
        Reason::NameInUse,
        Reason::WrongName,
        Reason::BadName,
        Reason::Full,
        Reason::Retired,
        Reason::StaleSpool,
        Reason::Disconnected,
        Reason::Silent,
        Reason::Hole,
        Reason::Version(2),
        Reason::violation("why"),
        Reason::Deposed,
        Reason::NameInDoubt,
        Reason::OverQuota,
        Reason::FogFull,
        Reason::TooManyNames,
        Reason::Unreachable,
        Reason::Handshake,
    ];
    let hello = Hello::Fog(FogHello {
        name: "fog-1".into(),
        process: 2,
        parts: vec![3],
    });
    let mut chunks = vec![
        Chunk::Part(Stream::Rows, "in ".into()),
        Chunk::Last(Stream::Rows, "pieces".into()),
        Chunk::Time(8),
        Chunk::Keepalive(Duration::from_secs(120)),
    ];
    chunks.extend(Stream::ALL.map(|stream| Chunk::Credit(stream, 32_000)));
    let data = Data {
        received: 9,
        delay: 10,
        wants_answer: true,
        chunks,
    };
    let bodies = [Body::Open(encode(&hello).into()), Body::Data(data)];
    let bodies = bodies.into_iter().chain(reasons.map(Body::Close));
    let frames = (0..).zip(bodies).map(|(counter, body)| {
        Frame {
            link: 77,
            counter,
            body,
        }
        .encode()
    });
    assert_golden("frames", frames.collect());
}

#[test]
fn messages() {
    let (seq, slot, after, durable) = (1 << 32 | 3, 4, 2, 1);
    let (sql, rows) = (String::from("SELECT 1"), Bytes::from("rows"));
    let totals = RowTotals {
        late: 8,
        rejected: 9,
        is_disk_full: true,
        queries: vec![EdgeQuery {
            name: "alarms".into(),
            rows: 10,
            stopped: Some("why".into()),
            sink: Some(SinkSummary::default()),
            ..EdgeQuery::default()
        }],
        rejection: Rejection {
            at: None,
            reason: Some("bad".into()),
        },
    };
    let edge = EdgeHello {
        name: "edge-1".into(),
        process: 5,
        spool: 6,
        next_seq: seq,
    };
    assert_golden("hello", vec![Hello::Edge(edge)]);
    assert_golden(
        "record",
        vec![Record {
            table: 7,
            rows: 8,
            columns: rows.clone(),
            watermarks: vec![(7, -9)],
            stamp: Stamp {
                newest_row: Some(10),
                read_at: Some(Moment::at(11_000)),
            },
        }],
    );
    assert_golden(
        "edge-to-fog",
        vec![
            EdgeToFog::Batch {
                seq,
                record: rows.clone(),
            },
            EdgeToFog::Checkpoint,
            EdgeToFog::Goodbye,
            EdgeToFog::Totals(totals.clone()),
        ],
    );
    assert_golden(
        "fog-to-edge",
        vec![
            FogToEdge::Start {
                job: JobText {
                    sql: sql.clone(),
                    lookups: vec![("zones".into(), rows.clone())],
                },
                after,
                durable,
            },
            FogToEdge::Durable(seq),
            FogToEdge::Farewell,
        ],
    );
    assert_golden("spooled", vec![Spooled(seq)]);
    let scrape = Scrape {
        slot: Some(slot),
        is_urgent: true,
    };
    assert_golden("scrape", vec![scrape]);
    let status = Status {
        slot: Some(slot),
        delta: rows.clone(),
    };
    assert_golden("status", vec![status]);
    // The other kinds are in the golden uplink.
    let rest = vec![
        FogToCloud::Totals(slot, totals),
        FogToCloud::Present(slot),
        FogToCloud::Ready(1),
    ];
    assert_golden("fog-to-cloud", rest);
    let job = JobParts::new(JobText {
        sql,
        lookups: vec![("zones".into(), rows)],
    });
    assert_golden(
        "cloud-to-fog",
        vec![
            CloudToFog::Welcome {
                job: job.ship(&job.digests[1..]),
                fingerprint: 10,
                cut: OpSet::from_iter([1]),
            },
            CloudToFog::Attached {
                slot,
                lanes: vec![Position { seq, watermark: 9 }],
                after,
                durable,
            },
            CloudToFog::Evict {
                slot,
                reason: Reason::Retired,
            },
            CloudToFog::Durable { slot, seq },
            CloudToFog::Farewell(slot),
            CloudToFog::Cut(OpSet::from_iter([0, 70])),
            CloudToFog::Pace {
                period_micros: 1000,
                limit: Some(2.5),
            },
            CloudToFog::Term(7),
            CloudToFog::Closed(vec![9, -9]),
            CloudToFog::Probe(slot),
        ],
    );
}

#[test]
fn a_report() {
    let op = OpSample {
        rows_in: 1,
        rows_out: 2,
        batches_out: 3,
        bytes_out: 4,
        cpu_micros: 5,
        state_bytes: 6,
        flushes: 7,
        pending_bytes: 8,
    };
    let sample = FogSample {
        half: HalfSample {
            span_micros: 9,
            ops: vec![op],
        },
        capacity: Capacity {
            cores: 1.5,
            memory_bytes: 10,
            speed: 0.5,
        },
        backlog_bytes: 11,
        topic_backlog_bytes: 0,
        topics_fall_behind: false,
        arrivals: Arrivals {
            received: 12,
            spooled: 13,
            bursts: 14,
        },
        frame_bytes: 15,
    };
    let quota = QuotaStatus {
        limit_bytes: 16,
        used_bytes: 17,
        projected_bytes: 18,
        allowed_rate: 2.5,
        month_end: 19,
        is_used_up: true,
    };
    let report = Report {
        welcomes: 20,
        sample,
        unusable_batches: 21,
        expression_failures: 22,
        quota: Some(quota),
    };
    assert_golden("report", vec![report]);
}

/// The results of the windows that are open in the checkpoint on `disks`.
fn open_windows(disks: Disks<MemoryDisk>) -> String {
    let loaded = golden_cloud::job();
    let (mut store, resumed) = CheckpointStore::open(disks).unwrap();
    let mut global = resumed.unwrap().global.open(&loaded).unwrap();
    recover(&mut global, &mut store.reader().unwrap()).unwrap();
    global.advance(&[i64::MAX]).unwrap();
    let mut text = Vec::new();
    for (query, batch) in global.take_results() {
        csv::write_rows(&loaded.job.queries()[query].schema, &batch, &mut text);
    }
    String::from_utf8(text).unwrap()
}

/// The uplink carries fares of 2 and 4 as rows, moves its cut, and carries the same two again as a
/// partial's state. So this pins operator ids and aggregate states as well.
#[test]
fn an_uplink_and_its_checkpoint_still_mean_the_same() {
    let expected = "Harbour,4,12.0,3.0,4.0\n";
    let mut uplink: Vec<FogToCloud> = decode(&golden("cloud/uplink")).unwrap();
    // The checkpoint is from before the goodbye, which ends the edge's input.
    uplink.retain(|message| !matches!(message, FogToCloud::Goodbye(_)));
    let (heard, mut released) = (Disks::default(), Disks::<MemoryDisk>::default());
    golden_cloud::run(&golden_cloud::job(), &heard, &uplink).unwrap();
    let body = golden("cloud/checkpoint-body");
    let header = [&b"FOGLCKPT\x01\0"[..], &(body.len() as u64).to_le_bytes()].concat();
    let checksum = crc32fast::hash(&[&header[..], &body].concat()).to_le_bytes();
    let file = [&header[..], &checksum, &body].concat();
    released.data.write("checkpoint", 0, &file).unwrap();
    let checkpoint = |disks: &Disks<_>| {
        CheckpointStore::open(disks.clone())
            .unwrap()
            .1
            .unwrap()
            .checkpoint
    };
    let stored = checkpoint(&released);
    assert_eq!(stored.edges, checkpoint(&heard).edges);
    assert_eq!(stored.cuts, [("fog-1".into(), OpSet::from_iter([1]))]);
    let steered = stored.settings(Default::default());
    assert_eq!((steered.policy, steered.uplink_max.0), (Policy::Rcs, 20.0));
    assert_eq!(open_windows(heard), expected);
    assert_eq!(open_windows(released), expected);
}

#[test]
fn a_cloud_outlives_any_mutated_uplink() {
    let (job, sound) = (golden_cloud::job(), golden("cloud/uplink"));
    let mut delivered = 0;
    for seed in 0..1000 {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), sound.clone());
        bytes[rng.usize(..sound.len())] ^= rng.u8(1..);
        if let Ok(uplink) = decode::<Vec<FogToCloud>>(&bytes) {
            let disks = Disks::default();
            golden_cloud::run(&job, &disks, &uplink).unwrap();
            assert!(golden_cloud::run(&job, &disks, &[]).is_ok(), "seed {seed}");
            delivered += 1;
        }
    }
    assert!(delivered > 100);
}

//! A cloud that runs the golden job, for the format tests and the fuzz targets.

use std::sync::Arc;
use std::time::Duration;

use fogline::node::cloud::checkpoint_store::{CheckpointStore, Disks, PendingCheckpoint};
use fogline::node::cloud::resume::resume;
use fogline::node::journal::ReplayError;
use fogline_base::encoding::encode;
use fogline_protocol::cloud::CloudConfig;
use fogline_protocol::frame::{Body, Chunk, Data, Frame, Stream};
use fogline_protocol::half::Stopwatch;
use fogline_protocol::job_change::Revision;
use fogline_protocol::loaded_job::LoadedJob;
use fogline_protocol::message::{FogHello, FogToCloud, Hello};
use fogline_store::MemoryDisk;

pub fn job() -> LoadedJob {
    let job = fogline_sql::compile(include_str!("../../golden/cloud/job.sql")).unwrap();
    LoadedJob {
        job: Arc::new(job),
        lookups: Default::default(),
    }
}

/// Starts from what `disks` hold, hears `messages` from one fog, a second apart, and saves a checkpoint.
pub fn run(
    job: &LoadedJob,
    disks: &Disks<MemoryDisk>,
    messages: &[FogToCloud],
) -> Result<(), ReplayError> {
    let config = CloudConfig {
        state_limit: fogline_base::units::ByteSize(u64::MAX),
        settings: Default::default(),
        expected_edges: 1,
        max_wait: None,
        retention: fogline_plan::engine::Retention::FOREVER,
        link_timeout: Duration::from_secs(5),
        checkpoint_interval: Duration::ZERO,
        stopwatch: Stopwatch {
            cpu_time: Duration::default,
            speed: 1.0,
        },
        hands_off: false,
        term: None,
        cores: fogline_protocol::cores::Cores::ONE,
        framing: |_| 0,
        max_fogs: 1,
    };
    let mut now = Duration::ZERO;
    let (mut store, resumed) = CheckpointStore::open(disks.clone())?;
    let revision = Revision {
        loaded: job.clone(),
        fresh: Vec::new(),
        renamed: Vec::new(),
    };
    let mut cloud = resume(now, config, job, &revision, resumed, Some(store.reader()?))?;
    let hello = Hello::Fog(FogHello {
        name: "fog-1".into(),
        process: 1,
        parts: Vec::new(),
    });
    let bodies = [FogToCloud::Ready(1)]
        .iter()
        .chain(messages)
        .map(|message| {
            Body::Data(Data {
                received: u64::MAX,
                chunks: vec![Chunk::Last(Stream::Rows, encode(message).into())],
                ..Data::default()
            })
        });
    let bodies = [Body::Open(encode(&hello).into())]
        .into_iter()
        .chain(bodies);
    for (counter, body) in (0..).zip(bodies) {
        cloud.handle_frame(
            now,
            1,
            None,
            &Frame {
                link: 1,
                counter,
                body,
            }
            .encode(),
        );
        now += Duration::from_secs(1);
        cloud.handle_timeout(now, 0);
        cloud.poll_results(now, true);
        cloud.poll_effects(now, true);
    }
    cloud.status(now);
    let due = cloud.poll_checkpoint(now);
    store.stage(PendingCheckpoint {
        job: job.job.clone(),
        due: due.expect("a new cloud has a checkpoint due"),
        results: Default::default(),
    })?;
    Ok(store.finish()?)
}

//! Drives the cloud's state machine on real sockets and a real disk.

pub mod archive;
mod recording;
mod start;
mod writer;

use std::path::PathBuf;
use std::time::Duration;

use fogline_operators::Batch;
use tokio::sync::mpsc;
use tracing::{info, warn};

use self::archive::{Archive, Consignment};
use self::recording::Recording;
pub use self::start::{JobError, JobOptions};
use self::writer::Writer;
use super::host;
use super::process::{self, BURST, Clock, StopSignals, TICK};
use crate::observe::{self, Request};
use crate::protocol::cloud::{Cloud, CloudConfig};
use crate::protocol::frame::Reason;
use crate::protocol::half::Stopwatch;
use crate::scheduler::Settings;
use crate::store::FileDisk;
use crate::transport::{Event, Listener, Security};
use crate::units::ByteSize;

/// Fogs get no more credit while results of this size wait for a checkpoint.
const MAX_WAITING_RESULT_BYTES: usize = 16_000_000;

/// How long a stopping cloud waits for its last checkpoint.
const STOP_WAIT: Duration = Duration::from_secs(10);

pub struct Options {
    pub job: JobOptions,
    pub listen: String,
    pub data_dir: PathBuf,
    pub out: PathBuf,
    pub settings: Settings,
    pub record: Option<PathBuf>,
    pub expected_edges: usize,
    pub max_wait: Option<Duration>,
    pub exit_when_done: bool,
    pub checkpoint_interval: Duration,
    pub state_limit: ByteSize,
    pub link_timeout: Duration,
    pub security: Security,
    pub http: observe::Options,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    process::block_on(serve(options))
}

struct Driver {
    cloud: Cloud,
    clock: Clock,
    fogs: Listener,
    writer: Writer,
    recording: Option<Recording>,
    /// Since the last checkpoint.
    results: Vec<(usize, Batch)>,
    result_bytes: usize,
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let disk = FileDisk::open(&options.data_dir)?;
    let fogs = Listener::bind(&options.listen, &options.security).await?;
    let (mut archive, saved) = Archive::open(disk, FileDisk::unlocked(&options.out)?)?;
    let loaded = start::choose_job(options.job, saved.as_ref(), &mut archive)?;
    let config = CloudConfig {
        settings: options.settings,
        expected_edges: options.expected_edges,
        max_wait: options.max_wait,
        link_timeout: options.link_timeout,
        checkpoint_interval: options.checkpoint_interval,
        state_limit: options.state_limit,
        stopwatch: Stopwatch {
            cpu_time: host::thread_cpu,
            speed: host::speed(),
        },
        framing: options.security.framing(),
    };
    let cloud = Cloud::new(Duration::ZERO, config, loaded, saved)?;
    info!("listening on {}", fogs.endpoint());
    let (asker, mut requests) = mpsc::channel(16);
    observe::serve_cloud(options.http, asker).await?;
    let writer = Writer::start(archive)?;
    let mut driver = Driver {
        cloud,
        clock: Clock::start(),
        fogs,
        writer,
        recording: options.record.map(Recording::create).transpose()?,
        results: Vec::new(),
        result_bytes: 0,
    };
    loop {
        driver.receive_waiting();
        driver.step();
        if options.exit_when_done && driver.cloud.may_exit(driver.clock.now()) {
            info!("every edge has finished and every window is written");
            break;
        }
        tokio::select! {
            () = stop.recv() => break,
            event = driver.fogs.recv() => driver.on_fog(event),
            saved = driver.writer.saved() => saved.map(|()| driver.cloud.checkpoint_saved())?,
            Some(request) = requests.recv() => driver.answer(request),
            () = tokio::time::sleep(TICK) => {}
        }
    }
    driver.leave().await
}

impl Driver {
    fn receive_waiting(&mut self) {
        for _ in 0..BURST {
            let Some(event) = self.fogs.try_recv() else {
                break;
            };
            self.on_fog(event);
        }
    }

    fn on_fog(&mut self, event: Event) {
        let now = self.clock.now();
        match event {
            Event::Message { peer, name, bytes } => {
                self.cloud.receive(now, peer, name.as_deref(), &bytes)
            }
            Event::Gone { peer } => self.cloud.close(now, peer, Reason::Disconnected),
        }
    }

    fn step(&mut self) {
        let now = self.clock.now();
        self.cloud.tick(now, process::wall_time());
        self.recording
            .take_if(|recording| !recording.keep_up(now, &self.cloud));
        for (query, batch) in self.cloud.take_results(now) {
            self.result_bytes += batch
                .columns()
                .iter()
                .map(|array| array.get_array_memory_size())
                .sum::<usize>();
            self.results.push((query, batch));
        }
        if self.result_bytes >= MAX_WAITING_RESULT_BYTES / 2 {
            self.cloud.ask_for_checkpoint();
        }
        if let Some(checkpoint) = self.cloud.take_checkpoint(now) {
            let job = self.cloud.loaded_job().job.clone();
            self.writer.save(Consignment {
                job,
                checkpoint,
                results: std::mem::take(&mut self.results),
            });
            self.result_bytes = 0;
        }
        for (peer, frame) in self
            .cloud
            .take_frames(now, self.result_bytes < MAX_WAITING_RESULT_BYTES)
        {
            self.fogs.send(peer, frame);
        }
    }

    fn answer(&mut self, request: Request) {
        let now = self.clock.now();
        // The client may have gone, which is its own affair.
        match request {
            Request::Status(reply) => drop(reply.send(self.cloud.status(now))),
            Request::Command(command, reply) => drop(reply.send(self.cloud.command(now, command))),
        }
    }

    /// Writes the results that are final, so that a clean stop leaves nothing for a restart to add.
    async fn leave(mut self) -> anyhow::Result<()> {
        self.cloud.leave(self.clock.now());
        loop {
            self.cloud.ask_for_checkpoint();
            self.step();
            if self.cloud.is_saved() {
                break;
            }
            let Ok(saved) = tokio::time::timeout(STOP_WAIT, self.writer.saved()).await else {
                warn!("stopping without a last checkpoint; the edges will send those rows again");
                break;
            };
            saved.map(|()| self.cloud.checkpoint_saved())?;
        }
        self.fogs.close().await;
        Ok(())
    }
}

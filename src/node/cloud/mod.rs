//! Drives the cloud's state machine on real sockets and a real disk.

pub mod archive;
mod keeper;
mod parts;
mod recording;
mod rehearsal;
pub mod results;
mod scrapers;
mod start;
mod topics;
mod writer;

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};

use self::archive::{Archive, Consignment};
use self::keeper::Listing;
use self::recording::Recording;
pub use self::rehearsal::rehearse;
use self::results::Results;
use self::scrapers::Scrapers;
pub use self::start::JobOptions;
use self::topics::{Input, Output, Topics};
use self::writer::Writer;
use super::host;
use super::process::{self, BURST, Clock, StopSignals, TICK};
use crate::connectors::MqttAccess;
use crate::connectors::sinks::{NetworkSinks, SinkAccess, Ticket};
use crate::graph::Sink;
use crate::observe::{self, LatestResults, Request, TopicPin};
use crate::protocol::cloud::{Cloud, CloudConfig};
use crate::protocol::frame::Reason;
use crate::protocol::half::Stopwatch;
use crate::protocol::job_change::JobChange;
use crate::protocol::status::CommandError;
use crate::scheduler::Settings;
use crate::store::FileDisk;
use crate::topics::channel::Packet;
use crate::transport::{Event, Listener, Security};
use crate::units::ByteSize;

/// Fogs get no more credit while results of this size wait for a checkpoint.
const MAX_WAITING_RESULT_BYTES: usize = 16_000_000;

/// How long a stopping cloud waits for its last checkpoint.
const STOP_WAIT: Duration = Duration::from_secs(10);

/// How long it then waits for brokers to take the results that go to topics.
const TOPIC_WAIT: Duration = Duration::from_secs(2);

pub struct Options {
    pub job: JobOptions,
    pub topics: Option<Listing>,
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
    pub mqtt: MqttAccess,
    pub http: observe::Options,
}

impl Options {
    fn config(&self) -> CloudConfig {
        CloudConfig {
            settings: self.settings,
            expected_edges: self.expected_edges,
            max_wait: self.max_wait,
            link_timeout: self.link_timeout,
            checkpoint_interval: self.checkpoint_interval,
            state_limit: self.state_limit,
            stopwatch: Stopwatch {
                cpu_time: host::thread_cpu,
                speed: host::speed(),
            },
            framing: self.security.framing(),
        }
    }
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
    results: Results,
    latest: LatestResults,
    sinks: NetworkSinks,
    sink_access: SinkAccess,
    /// Of the sinks that a change of job has closed since the last checkpoint.
    last_tickets: Vec<Ticket>,
    /// Those who wait to hear that their change of job is saved.
    changers: Vec<oneshot::Sender<Result<(), CommandError>>>,
    scrapers: Scrapers,
    topics: Topics,
    framing: fn(usize) -> u64,
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let disk = FileDisk::open(&options.data_dir)?;
    let fogs = Listener::bind(&options.listen, &options.security).await?;
    let (mut archive, saved) = Archive::open(disk.clone(), FileDisk::unlocked(&options.out)?)?;
    if saved.is_some() {
        info!("resuming from the checkpoint");
    }
    let config = options.config();
    let revision = start::choose_job(options.job, saved.as_ref(), &mut archive.job_file)?;
    let mut results = Results::default();
    results.start_afresh(revision.fresh);
    let sink_access = SinkAccess {
        mqtt: options.mqtt,
        security: options.security.clone(),
    };
    let sinks = NetworkSinks::default().for_job(&revision.loaded.job, &sink_access)?;
    let cloud = Cloud::new(Duration::ZERO, config, revision.loaded, saved)?;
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
        results,
        latest: LatestResults::default(),
        sinks,
        sink_access,
        last_tickets: Vec::new(),
        changers: Vec::new(),
        scrapers: Scrapers::default(),
        topics: Topics::start(disk, options.topics, options.link_timeout)?,
        framing: options.security.framing(),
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
            Some(output) = driver.topics.outputs.recv() => driver.on_topics(output),
            Some(request) = requests.recv() => driver.answer(request),
            () = tokio::time::sleep(TICK) => {}
        }
    }
    driver.leave().await
}

impl Driver {
    fn receive_waiting(&mut self) {
        for _ in 0..BURST {
            if let Ok(output) = self.topics.outputs.try_recv() {
                self.on_topics(output);
            } else if let Some(event) = self.fogs.try_recv() {
                self.on_fog(event);
            } else {
                break;
            }
        }
    }

    fn on_fog(&mut self, event: Event) {
        let now = self.clock.now();
        match event {
            Event::Message { peer, name, bytes } if Packet::is_one(&bytes) => {
                let framing = (self.framing)(bytes.len());
                self.topics.tell(Input::Frame {
                    peer,
                    name,
                    bytes,
                    framing,
                });
            }
            Event::Message { peer, name, bytes } => {
                self.cloud.receive(now, peer, name.as_deref(), &bytes)
            }
            Event::Gone { peer } => {
                self.topics.tell(Input::Gone(peer));
                self.cloud.close(now, peer, Reason::Disconnected);
            }
        }
    }

    fn on_topics(&mut self, output: Output) {
        match output {
            Output::Frames(frames) => frames
                .into_iter()
                .for_each(|(peer, frame)| self.fogs.send(peer, frame)),
            Output::UplinkBytes(counts) => counts
                .iter()
                .for_each(|(fog, &bytes)| self.cloud.count_uplink(fog, bytes)),
            Output::Drained => {}
        }
    }

    async fn drain_topics(&mut self) {
        self.topics.tell(Input::Drain);
        loop {
            tokio::select! {
                event = self.fogs.recv() => self.on_fog(event),
                output = self.topics.outputs.recv() => match output {
                    None | Some(Output::Drained) => return,
                    Some(output) => self.on_topics(output),
                },
            }
        }
    }

    fn step(&mut self) {
        let now = self.clock.now();
        self.cloud.tick(now, process::wall_time());
        self.recording
            .take_if(|recording| !recording.keep_up(now, &self.cloud));
        self.collect_results(now);
        self.latest.tick(now);
        if self.results.bytes() >= MAX_WAITING_RESULT_BYTES / 2 {
            self.cloud.ask_for_checkpoint();
        }
        if let Some(checkpoint) = self.cloud.take_checkpoint(now) {
            let consignment = Consignment {
                job: self.cloud.loaded_job().job.clone(),
                checkpoint,
                results: std::mem::take(&mut self.results),
            };
            let mut tickets = self.sinks.tickets();
            tickets.append(&mut self.last_tickets);
            self.writer.save(consignment, tickets);
        }
        if self.cloud.is_job_saved() {
            for changer in self.changers.drain(..) {
                changer.send(Ok(())).ok();
            }
        }
        self.scrapers.serve(now, &mut self.cloud);
        let accepting = self.results.bytes() < MAX_WAITING_RESULT_BYTES;
        for (peer, frame) in self.cloud.take_frames(now, accepting) {
            self.fogs.send(peer, frame);
        }
    }

    fn collect_results(&mut self, now: Duration) {
        for (query, batch) in self.cloud.take_results(now) {
            let query = &self.cloud.loaded_job().job.queries()[query];
            self.latest.add(query, &batch);
            if let Sink::Topic(topic) = &query.sink {
                let (topic, schema) = (topic.clone(), query.schema.clone());
                self.topics.tell(Input::Results {
                    topic,
                    schema,
                    batch,
                });
                continue;
            }
            self.sinks.send(query, &batch);
            self.results.add(query, batch);
        }
    }

    /// Everything that can fail comes before anything is changed.
    fn change_job(&mut self, now: Duration, change: &JobChange) -> Result<(), CommandError> {
        let refused = |error: anyhow::Error| CommandError::Refused(format!("{error:#}"));
        let revision = change.revise(self.cloud.loaded_job())?;
        let sinks = self.sinks.for_job(&revision.loaded.job, &self.sink_access);
        let sinks = sinks.map_err(|error| refused(error.into()))?;
        self.collect_results(now);
        let changed = self.cloud.change_job(now, revision.loaded);
        changed.map_err(|error| refused(error.into()))?;
        if !self.cloud.is_job_saved() && self.recording.take().is_some() {
            warn!("the recording ends here, because a trace holds one job");
        }
        self.latest
            .change_job(&self.cloud.loaded_job().job, &revision.fresh);
        self.results.start_afresh(revision.fresh);
        self.last_tickets.extend(self.sinks.replace(sinks));
        Ok(())
    }

    fn answer(&mut self, request: Request) {
        let now = self.clock.now();
        // The client may have gone, which is its own affair.
        match request {
            Request::Job(reply) => drop(reply.send(self.cloud.loaded_job().job.sql().to_owned())),
            Request::Change(change, reply) => match self.change_job(now, &change) {
                Ok(()) => self.changers.push(reply),
                refusal => drop(reply.send(refusal)),
            },
            Request::Status(reply) => {
                let mut status = self.cloud.status(now);
                status.stalled_sink = self.writer.stalled_sink();
                self.topics.tell(Input::Status(Box::new(status), reply));
            }
            Request::PinTopic(TopicPin { topic, fog }, reply) => {
                self.topics.tell(Input::Pin { topic, fog, reply })
            }
            Request::View(view) => view.answer(now, &self.cloud, &mut self.latest),
            Request::Scrape(target, reply) => self.scrapers.add(target, reply),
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
        drop(tokio::time::timeout(TOPIC_WAIT, self.drain_topics()).await);
        self.fogs.close().await;
        Ok(())
    }
}

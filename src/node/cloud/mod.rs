//! Drives the cloud's state machine on real sockets and a real disk.

pub mod archive;
mod election;
mod failover;
pub mod hand_off;
mod keeper;
mod options;
mod parts;
mod recording;
mod rehearsal;
pub mod results;
mod scrapers;
mod start;
mod topics;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};

use self::archive::{Archive, Consignment};
pub use self::election::{Ensemble, Stranger};
use self::hand_off::LaneFiles;
pub use self::options::Options;
use self::recording::Recording;
pub use self::rehearsal::rehearse;
use self::results::Results;
use self::scrapers::Scrapers;
pub use self::start::JobOptions;
use self::topics::{Input, Output, Topics};
use self::writer::Writer;
use super::process::{self, BURST, Clock, Naps, StopSignals};
use crate::connectors::sinks::{Licence, NetworkSinks, SinkAccess, Ticket};
use crate::graph::Sink;
use crate::observe::{self, LatestResults, Request, Standby, TopicPin};
use crate::protocol::cloud::Cloud;
use crate::protocol::frame::Reason;
use crate::protocol::job_change::JobChange;
use crate::protocol::status::CommandError;
use crate::store::{FileDisk, Term};
use crate::topics::channel::Packet;
use crate::transport::{Event, Listener};

/// Fogs get no more credit while results of this size wait for a checkpoint.
const MAX_WAITING_RESULT_BYTES: usize = 16_000_000;

/// How long a stopping cloud waits for its last checkpoint.
const STOP_WAIT: Duration = Duration::from_secs(10);

/// How long it then waits for brokers to take the results that go to topics.
const TOPIC_WAIT: Duration = Duration::from_secs(2);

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
    hands_off: bool,
    framing: fn(usize) -> u64,
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    if let Some(ensemble) = &options.zookeeper {
        return failover::take_turns(&options, ensemble, &mut stop).await;
    }
    let mut data = FileDisk::open(&options.data_dir)?;
    Term::end_all(&mut data)?;
    let driver = Driver::start(&options, data, FileDisk::unlocked(&options.out)?, None).await?;
    let (asker, mut requests) = mpsc::channel(16);
    observe::serve_cloud(options.http.clone(), asker, Standby::default()).await?;
    driver.run(&options, &mut stop, &mut requests, None).await
}

impl Driver {
    async fn start(
        options: &Options,
        data: FileDisk,
        out: FileDisk,
        term: Option<&Term>,
    ) -> anyhow::Result<Self> {
        let fogs = Listener::bind(&options.listen, &options.security).await?;
        let (mut archive, saved) = Archive::open(data.clone(), out)?;
        if saved.is_some() {
            info!("resuming from the checkpoint");
        }
        let revision = start::choose_job(options, saved.as_ref(), &mut archive.job_file)?;
        if let Some(lanes) = &options.lanes {
            archive.hand_off(Box::new(LaneFiles(lanes.clone())), &revision.loaded.job)?;
        }
        let mut results = Results::default();
        results.start_afresh(revision.fresh);
        let sink_access = SinkAccess {
            mqtt: options.mqtt.clone(),
            security: options.security.clone(),
            licence: term
                .cloned()
                .map(|term| Arc::new(move || term.is_current()) as Licence),
        };
        let sinks = NetworkSinks::default().for_job(&revision.loaded.job, &sink_access)?;
        let config = options.config(term.map(|term| term.number));
        let cloud = Cloud::new(Duration::ZERO, config, revision.loaded, saved)?;
        info!("listening on {}", fogs.endpoint());
        Ok(Driver {
            cloud,
            clock: Clock::start(),
            fogs,
            writer: Writer::start(archive)?,
            recording: options.record.clone().map(Recording::create).transpose()?,
            results,
            latest: LatestResults::default(),
            sinks,
            sink_access,
            last_tickets: Vec::new(),
            changers: Vec::new(),
            scrapers: Scrapers::default(),
            topics: Topics::start(data, options.topics.clone(), options.link_timeout)?,
            hands_off: options.lanes.is_some(),
            framing: options.security.framing(),
        })
    }

    /// Until it is stopped or done. It fails when its `term` is over.
    async fn run(
        mut self,
        options: &Options,
        stop: &mut StopSignals,
        requests: &mut mpsc::Receiver<Request>,
        term: Option<&Term>,
    ) -> anyhow::Result<()> {
        let mut naps = Naps::new(options.link_timeout);
        loop {
            self.receive_waiting();
            anyhow::ensure!(term.is_none_or(Term::is_current), Reason::Deposed);
            self.step();
            if options.exit_when_done && self.cloud.may_exit(self.clock.now()) {
                info!("every edge has finished and every window is written");
                break;
            }
            let due_in = self.cloud.next_due().saturating_sub(self.clock.now());
            tokio::select! {
                () = stop.recv() => break,
                event = self.fogs.recv() => self.on_fog(event),
                saved = self.writer.saved() => saved.map(|()| self.cloud.checkpoint_saved())?,
                Some(output) = self.topics.outputs.recv() => self.on_topics(output),
                Some(request) = requests.recv() => self.answer(request),
                () = naps.take(due_in) => {}
            }
        }
        // It was asked to stop, and has nothing left to save.
        if term.is_some_and(|term| !term.is_current()) {
            return Ok(());
        }
        self.leave().await
    }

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
        if let Some((batches, watermarks)) = self.cloud.take_lane_rows() {
            self.results.add_lane_rows(batches, watermarks);
        }
    }

    /// Everything that can fail comes before anything is changed.
    fn change_job(&mut self, now: Duration, change: &JobChange) -> Result<(), CommandError> {
        let refused = |error: anyhow::Error| CommandError::Refused(format!("{error:#}"));
        let revision = change.revise(self.cloud.loaded_job())?;
        if self.hands_off {
            start::keep_job(&self.cloud.loaded_job().job, &revision.loaded.job)?;
        }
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

//! Drives the cloud's state machine on real sockets and a real disk.

pub mod checkpoint_store;
mod dry_run;
mod election;
mod failover;
pub mod hand_off;
mod job_changes;
mod latest_log;
mod options;
mod placement_store;
mod recording;
pub mod released_ids;
pub mod result_files;
pub mod resume;
mod saving;
mod scrapers;
pub mod served_files;
mod start;
pub mod stored;
mod topics;
pub(super) mod writer;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};

use self::checkpoint_store::{CheckpointStore, Disks};
pub use self::dry_run::dry_run;
pub use self::election::{Ensemble, ForeignCloud};
use self::hand_off::LaneFiles;
pub use self::options::Options;
use self::recording::Recording;
use self::scrapers::Scrapers;
pub use self::start::JobOptions;
use self::topics::{Input, Output, Topics};
use super::process::{self, BURST, Clock, StopSignals};
use super::targets::Targets;
use crate::observe::{self, LatestResults, Request, Standby, TopicPin};
use fogline_base::timer::TICK;
use fogline_connectors::{Access, DeliveryOptions, LeaderCheck};
use fogline_protocol::cloud::Cloud;
use fogline_protocol::frame::Reason;
use fogline_protocol::job_change::JobChange;
use fogline_protocol::status::CommandError;
use fogline_store::{FileDisk, JOURNAL, QUEUES, Term, full_disk};
use fogline_transport::{Event, Listener};

/// What its key and its logs call it.
pub const NAME: &str = fogline_transport::CLOUD;

/// How long a stopping cloud waits for its last corrections and its last checkpoint.
const STOP_WAIT: Duration = Duration::from_secs(10);

/// How long it then waits for receivers. What they have not taken stays in the queues.
const SINK_WAIT: Duration = Duration::from_secs(2);

/// How many changes of job may wait for the disk.
const MAX_WAITING_CHANGES: usize = 16;

type Reply = oneshot::Sender<Result<(), CommandError>>;

pub fn run(mut options: Options) -> anyhow::Result<()> {
    options.max_fogs = super::descriptors::make_room_for_fogs(options.max_fogs);
    process::block_on(serve(options))
}

struct Driver {
    cloud: Cloud,
    clock: Clock,
    fogs: Listener,
    targets: Targets,
    recording: Option<Recording>,
    latest: LatestResults,
    /// These wait until no checkpoint is being saved.
    changes: VecDeque<(JobChange, Reply)>,
    /// Waits to hear that its change has taken effect.
    changer: Option<Reply>,
    scrapers: Scrapers,
    topics: Topics,
    hands_off: bool,
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    if let Some(ensemble) = &options.zookeeper {
        return failover::take_turns(&options, ensemble, &mut stop).await;
    }
    let mut data = FileDisk::open(&options.data_dir)?;
    Term::end_all(&mut data)?;
    let driver = Driver::start(&options, data, FileDisk::public(&options.out)?, None).await?;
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
        let fogs = options.bind().await?;
        let journal = data.subdirectory(JOURNAL)?.patient();
        let disks = Disks {
            data: data.clone(),
            journal,
            out,
        };
        let (mut checkpoints, resumed) = CheckpointStore::open(disks)?;
        if resumed.is_some() {
            info!("resuming from the checkpoint");
        }
        let reader = Some(checkpoints.reader()?);
        let (number, job_file) = (term.map(|term| term.number), &mut checkpoints.job_file);
        let (cloud, revision) = start::start_cloud(options, number, resumed, job_file, reader)?;
        if let Some(lanes) = &options.lanes {
            checkpoints.hand_off(Box::new(LaneFiles(lanes.clone())), &revision.loaded.job)?;
        }
        let latest = checkpoints.keep_latest();
        let topics = Topics::start(data.clone(), options.topics.clone(), options.link_timeout)?;
        let delivery = DeliveryOptions {
            access: Access {
                brokers: Some(topics.publisher()),
                gauges: Some(options.http.gauges.clone()),
                ..options.access.clone()
            },
            queues: Some(data.subdirectory(QUEUES)?),
            queue_limit: options.sink_queue.0,
            dead_letter_dir: Some(options.out.clone()),
            is_leader: term
                .cloned()
                .map(|term| Arc::new(move || term.is_current()) as LeaderCheck),
        };
        let (data_dir, out) = (&options.data_dir, &options.out);
        let targets = Targets::start(checkpoints, &revision, delivery, data_dir, out)?;
        info!("listening on {}", fogs.endpoint());
        Ok(Driver {
            cloud,
            clock: Clock::start(),
            fogs,
            targets,
            recording: options.record.clone().map(Recording::create).transpose()?,
            latest,
            changes: VecDeque::new(),
            changer: None,
            scrapers: Scrapers::default(),
            topics,
            hands_off: options.lanes.is_some(),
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
        loop {
            self.receive_waiting();
            anyhow::ensure!(term.is_none_or(Term::is_current), Reason::Deposed);
            self.step()?;
            if options.exit_when_done
                && self.cloud.may_exit(self.clock.now())
                && self.targets.sinks.is_drained()
            {
                info!("every edge has finished and every window is written");
                break;
            }
            let timeout = self
                .clock
                .sleep_until(self.cloud.poll_timeout(self.clock.now()));
            let has_room = self.targets.has_room();
            tokio::select! {
                () = stop.recv() => break,
                event = self.fogs.recv() => self.on_fog(event),
                saved = self.targets.writer.saved() => self.on_saved(saved?),
                output = self.targets.repaired.recv(), if has_room => self.on_repaired(output)?,
                Some(output) = self.topics.outputs.recv() => self.on_topics(output),
                Some(request) = requests.recv() => self.answer(request, options),
                () = timeout => {}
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
        self.tell_topics();
    }

    fn on_fog(&mut self, event: Event) {
        let now = self.clock.now();
        match event {
            Event::Message { peer, name, bytes } => {
                self.cloud.handle_frame(now, peer, name.as_deref(), &bytes)
            }
            Event::Gone { peer } => self.cloud.handle_close(now, peer, Reason::Disconnected),
        }
    }

    fn tell_topics(&mut self) {
        for (peer, event) in self.cloud.poll_topic_events() {
            self.topics.tell(Input::Link(peer, event));
        }
    }

    fn on_topics(&mut self, frames: Output) {
        for (peer, frame) in frames {
            self.cloud.send_to_broker(peer, frame);
        }
    }

    /// The brokers are among the receivers, so their frames must still flow.
    async fn drain_sinks(&mut self) {
        while !self.targets.sinks.is_drained() {
            tokio::select! {
                event = self.fogs.recv() => self.on_fog(event),
                Some(output) = self.topics.outputs.recv() => self.on_topics(output),
                () = tokio::time::sleep(TICK) => {}
            }
            self.transmit(false);
        }
    }

    fn step(&mut self) -> anyhow::Result<()> {
        let now = self.clock.now();
        self.cloud.handle_timeout(now, process::wall_time());
        self.recording
            .take_if(|recording| !recording.keep_up(now, &self.cloud));
        if !self.changes.is_empty() && self.cloud.can_change_job() {
            self.cloud.flush_own_halves();
        }
        self.collect_results(now);
        self.targets.sinks.tick(now);
        let unsaved = self.cloud.unsaved_bytes();
        if self.targets.wants_checkpoint(unsaved) {
            self.cloud.ask_for_checkpoint();
        }
        self.follow_changes(now)?;
        if let Some(checkpoint) = self.cloud.poll_checkpoint(now) {
            self.save(self.cloud.loaded_job().job.clone(), checkpoint);
        }
        self.scrapers.serve(now, &mut self.cloud);
        self.transmit(self.targets.takes_rows(unsaved));
        Ok(())
    }

    fn transmit(&mut self, accepting: bool) {
        self.tell_topics();
        for (peer, frame) in self.cloud.poll_effects(self.clock.now(), accepting) {
            self.fogs.send(peer, frame);
        }
    }

    fn answer(&mut self, request: Request, options: &Options) {
        let now = self.clock.now();
        // The client may have gone, which is its own affair.
        match request {
            Request::Job(reply) => drop(reply.send(self.cloud.loaded_job().job.sql().to_owned())),
            Request::Change(_, reply) if self.changes.len() >= MAX_WAITING_CHANGES => {
                let why = format!(
                    "{MAX_WAITING_CHANGES} changes are waiting for the cloud's disk already"
                );
                drop(reply.send(Err(CommandError::Refused(why))));
            }
            Request::Change(change, reply) => self.changes.push_back((change, reply)),
            Request::Status(reply) => {
                let mut status = self.cloud.status(now);
                status.full_disk = full_disk();
                status.sinks.splice(..0, self.targets.sinks.status());
                let stalled = status.sinks.iter().find(|sink| sink.stalled.is_some());
                status.stalled_sink = stalled.map(|sink| sink.target.clone());
                self.topics.tell(Input::Status(Box::new(status), reply));
            }
            Request::PinTopic(TopicPin { topic, fog }, reply) => {
                self.topics.tell(Input::Pin { topic, fog, reply })
            }
            Request::Files(query, reply) => drop(reply.send(self.files_of(&query, &options.out))),
            Request::TopicHistory(asked) => self.topics.tell(Input::History(asked)),
            Request::View(view) => view.answer(now, &mut self.cloud, &self.latest),
            Request::Scrape(target, reply) => self.scrapers.add(target, reply),
            Request::Command(command, reply) => {
                drop(reply.send(self.cloud.handle_command(now, command)))
            }
        }
    }

    /// Writes the results that are final, so that a clean stop leaves nothing for a restart to add.
    async fn leave(mut self) -> anyhow::Result<()> {
        self.cloud.stop();
        self.changes.clear();
        let deadline = tokio::time::Instant::now() + STOP_WAIT;
        loop {
            self.receive_waiting();
            self.cloud.ask_for_checkpoint();
            self.step()?;
            if self.cloud.is_saved() && !self.cloud.owes_results() {
                break;
            }
            tokio::select! {
                saved = self.targets.writer.saved() => self.on_saved(saved?),
                output = self.targets.repaired.recv() => self.on_repaired(output)?,
                () = tokio::time::sleep(TICK) => {}
            }
            if tokio::time::Instant::now() >= deadline {
                warn!("stopping with results left to write; the next start writes them");
                break;
            }
        }
        drop(tokio::time::timeout(SINK_WAIT, self.drain_sinks()).await);
        self.cloud.leave(self.clock.now());
        self.transmit(false);
        self.fogs.close().await;
        Ok(())
    }
}

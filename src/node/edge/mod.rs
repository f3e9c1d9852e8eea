//! Drives an edge on real inputs, a real disk and real sockets.

mod conversion;
mod declarations;
mod inlet;
mod newest;
pub mod queries;
mod reader;
mod rejections;
mod session;
pub mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};

use self::inlet::Inlet;
pub use self::inlet::WhenFull;
use self::queries::Queries;
use self::store::EdgeStore;
use super::pipe::Pipe;
use super::process::{self, BURST, Clock, StopSignals};
use super::upstream::Upstream;
use crate::observe;
use fogline_base::timer::TICK;
use fogline_base::units::ByteSize;
use fogline_connectors::{
    Access, Durability, IntakeOptions, LiveInput, WallClock, live_positions, stored_time,
};
use fogline_protocol::edge::{Edge, EdgeConfig};
use fogline_protocol::frame::Reason;
use fogline_protocol::loaded_job::LoadedJob;
use fogline_protocol::message::RowTotals;
use fogline_protocol::status::{EdgeQuery, EdgeStatus, SinkSummary};
use fogline_store::{FileDisk, full_disk};
use fogline_transport::DialEvent;

/// How long a stopping edge waits for its source to hand over what it has read.
const STOP_WAIT: Duration = Duration::from_secs(2);

/// Keeps a huge `--sync-interval` within what a clock can count.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1 << 30);

pub struct Options {
    pub name: String,
    /// None for the edge of a site.
    pub fogs: Vec<String>,
    pub data_dir: PathBuf,
    pub spool_limit: u64,
    pub when_full: WhenFull,
    /// The least time between two syncs of the spool.
    pub sync_interval: Duration,
    pub intake: IntakeOptions,
    pub access: Access,
    pub link_timeout: Duration,
    pub http: observe::Options,
    /// What to run until the cloud has sent a job, and when its file was written.
    pub first_job: Option<(LoadedJob, i64)>,
    pub queries: queries::Options,
}

/// What the edge of a site has in place of a socket and a port.
pub struct Site {
    pub(super) fog: Pipe,
    pub(super) requests: mpsc::Receiver<oneshot::Sender<EdgeStatus>>,
    /// It closes when the fog stops.
    pub(super) stop: oneshot::Receiver<()>,
}

pub fn run(options: Options, site: Option<Site>) -> anyhow::Result<()> {
    process::block_on(serve(options, site))
}

/// All that can wait for the disk. It is lent to another thread for that.
struct Storage {
    store: EdgeStore<FileDisk>,
    /// Dropped ahead of the queries, which must hear that no more will be synced.
    inlet: Inlet,
    queries: Queries,
}

/// All that must not.
struct Driver {
    edge: Edge,
    fog: Upstream,
    clock: Clock,
    requests: mpsc::Receiver<oneshot::Sender<EdgeStatus>>,
    /// These two are as of when the storage was last at hand.
    status: EdgeStatus,
    next_seq: u64,
    has_warned_of_spool: bool,
    is_sync_urgent: bool,
}

async fn serve(mut options: Options, site: Option<Site>) -> anyhow::Result<()> {
    options.sync_interval = options.sync_interval.min(LONGEST_INTERVAL);
    let mut stop = StopSignals::listen()?;
    let mut fog = Upstream::new(options.fogs.clone(), options.access.security.clone())?;
    let mut storage = Storage::open(&options)?;
    let config = EdgeConfig {
        name: options.name,
        fogs: options.fogs.len(),
        link_timeout: options.link_timeout,
        process: process::random()?,
    };
    let (requests, mut fog_stop) = match site {
        Some(site) => {
            fog.pipe = Some(site.fog);
            (site.requests, Some(site.stop))
        }
        None => {
            let (asker, requests) = mpsc::channel(16);
            observe::serve_node(options.http, asker).await?;
            (requests, None)
        }
    };
    let mut driver = Driver {
        edge: Edge::new(config, storage.store.spool().id()),
        fog,
        clock: Clock::start(),
        requests,
        status: EdgeStatus {
            spool_limit_bytes: options.spool_limit,
            ..EdgeStatus::default()
        },
        next_seq: 0,
        has_warned_of_spool: false,
        is_sync_urgent: false,
    };

    let mut next_sync = Instant::now() + options.sync_interval;
    let mut stop_by = None;
    let outcome = loop {
        let may_sync = driver.is_sync_urgent || Instant::now() >= storage.sync_due(next_sync);
        if storage.has_work(may_sync) {
            let written;
            (storage, written) = driver
                .lend(storage, move |storage| storage.write(may_sync))
                .await?;
            match written {
                Ok(true) => next_sync = Instant::now() + options.sync_interval,
                Ok(false) => {}
                Err(error) => break Err(error),
            }
        }
        match driver.step(&mut storage).await {
            Ok(false) if storage.has_changes() => continue,
            Ok(false) => {}
            Ok(true) => {
                info!("the cloud has checkpointed all input");
                break Ok(());
            }
            Err(error) => break Err(error),
        }
        let now = Instant::now();
        if stop_by.is_some_and(|deadline| now >= deadline || !storage.inlet.is_reading()) {
            break Ok(());
        }
        let storage_due_in = match storage.inlet.sync_due() {
            Some(due) => due
                .saturating_duration_since(now)
                .clamp(Duration::from_micros(1), TICK),
            None if stop_by.is_none() && storage.store.is_at_rest() && !storage.awaits_sync() => {
                Duration::MAX
            }
            None => TICK,
        };
        let clock = driver.clock.now();
        let due_in = storage_due_in.min(driver.edge.poll_timeout(clock) - clock);
        tokio::select! {
            () = stopped(&mut stop, &mut fog_stop) => {
                stop_by.get_or_insert(now + STOP_WAIT);
                storage.inlet.close();
            }
            () = driver.wait() => {}
            () = storage.inlet.wait() => {}
            () = storage.queries.wait() => {}
            () = tokio::time::sleep(due_in) => {}
        }
    };
    outcome.and(driver.leave(storage).await)
}

/// By a signal, or once by the end of its own fog.
async fn stopped(signals: &mut StopSignals, fog: &mut Option<oneshot::Receiver<()>>) {
    let Some(ended) = fog else {
        return signals.recv().await;
    };
    tokio::select! {
        () = signals.recv() => {}
        _ = ended => *fog = None,
    }
}

impl Storage {
    fn open(options: &Options) -> anyhow::Result<Self> {
        let mut disk = FileDisk::open(&options.data_dir)?;
        let (session, former_session) = session::names(&mut disk, options)?;
        let mut store = EdgeStore::open(disk.clone(), options.spool_limit, process::random()?)?;
        let wall = WallClock::default();
        (stored_time(store.resume())?.into_iter()).for_each(|time| wall.resume(time));
        if let Some((job, written)) = &options.first_job {
            store.start_with(job);
            if wall.estimate().is_none() {
                wall.resume(*written);
            }
        }
        let queries = Queries::open(options.queries.clone(), disk, wall.clone(), &mut store)?;
        let durability = Durability {
            session: &session,
            former_session: former_session.as_deref(),
            positions: &live_positions(store.resume())?,
            backlog_dir: &options.data_dir,
            backlog_limit: options.spool_limit,
        };
        let live = LiveInput::open_all(&options.intake.inputs, &options.access, Some(durability))?;
        let inlet = Inlet::new(
            options.intake.clone(),
            live,
            options.when_full,
            options.sync_interval,
            wall,
            queries.feed.clone(),
        );
        Ok(Storage {
            store,
            inlet,
            queries,
        })
    }

    fn has_changes(&self) -> bool {
        self.store.has_changes() || self.queries.is_behind(&self.store)
    }

    /// The interval never holds up a sender.
    fn sync_due(&self, by_interval: Instant) -> Instant {
        self.inlet
            .sync_due()
            .map_or(by_interval, |due| due.min(by_interval))
    }

    fn awaits_sync(&self) -> bool {
        self.store.has_unsynced() || self.inlet.awaits_sync()
    }

    fn has_work(&self, may_sync: bool) -> bool {
        self.inlet.has_work() || self.has_changes() || (may_sync && self.awaits_sync())
    }

    /// Tells whether it has synced.
    fn write(&mut self, may_sync: bool) -> anyhow::Result<bool> {
        self.store.write_changes()?;
        self.queries.follow_job(&mut self.store)?;
        self.inlet.pump(&mut self.store, BURST)?;
        let is_asked = self
            .inlet
            .sync_due()
            .is_some_and(|due| due <= Instant::now());
        let syncs = self.awaits_sync() && (may_sync || is_asked || self.store.must_sync());
        if syncs {
            self.inlet.sync(&mut self.store)?;
        }
        Ok(syncs)
    }
}

/// A sink that is well is not worth its bytes on the uplink.
fn for_the_cloud(query: &EdgeQuery) -> EdgeQuery {
    let is_unwell =
        |sink: &SinkSummary| sink.stalled.is_some() || sink.is_filling() || sink.dead_letters > 0;
    EdgeQuery {
        sink: query.sink.clone().filter(is_unwell),
        ..query.clone()
    }
}

impl Driver {
    /// Keeps the link alive and the status served while another thread does `work`.
    async fn lend<T: Send + 'static>(
        &mut self,
        mut storage: Storage,
        work: impl FnOnce(&mut Storage) -> T + Send + 'static,
    ) -> anyhow::Result<(Storage, T)> {
        let mut lent = tokio::task::spawn_blocking(move || {
            let outcome = work(&mut storage);
            (storage, outcome)
        });
        loop {
            tokio::select! {
                biased;
                returned = &mut lent => return Ok(returned?),
                () = self.wait() => {}
                () = tokio::time::sleep(TICK) => {}
            }
            self.edge.handle_timeout(self.clock.now(), self.next_seq);
            self.transmit().await?;
        }
    }

    /// Returns true when the edge's work is done.
    async fn step(&mut self, storage: &mut Storage) -> anyhow::Result<bool> {
        let Storage {
            store,
            inlet,
            queries,
        } = storage;
        for _ in 0..BURST {
            let Some(event) = self.fog.try_recv() else {
                break;
            };
            self.on_fog(event);
        }
        let report = queries.report(store)?;
        (inlet.is_checkpoint_waiting, self.is_sync_urgent) = (report.is_waiting, report.is_urgent);
        inlet.hold_if_full(store);
        self.edge.set_totals(RowTotals {
            queries: report.queries.iter().map(for_the_cloud).collect(),
            is_disk_full: store.is_disk_full() || full_disk().is_some(),
            ..inlet.totals()
        });
        (self.status.queries, self.status.state_bytes) = (report.queries, report.state_bytes);
        let done = store.step(&mut self.edge, self.clock.now())?;
        if let Some(time) = store.take_cloud_time() {
            inlet.wall.set(time);
        }
        inlet.is_attached = self.edge.is_attached();
        if !queries.is_behind(store) {
            inlet.follow_job(store)?;
        }
        self.watch_spool(store, inlet.when_full);
        self.next_seq = store.spool().next_seq();
        self.status.tables = inlet.rows.values().cloned().collect();
        self.status.spool_bytes = store.spool().bytes();
        self.status.damaged_batches = store.damaged_batches();
        self.status.conversion_failures = store.conversion_failures();
        self.transmit().await?;
        Ok(done && queries.is_settled())
    }

    /// A replay fills the spool as a matter of course, so this is only for an edge without a link.
    fn watch_spool(&mut self, store: &EdgeStore<FileDisk>, when_full: WhenFull) {
        let is_filling = store.spool().is_filling() && store.is_for_cloud();
        if is_filling && !self.edge.is_attached() && !self.has_warned_of_spool {
            let limit = ByteSize(self.status.spool_limit_bytes);
            let outcome = match when_full {
                WhenFull::Shed => "rows for the cloud are dropped",
                WhenFull::Block if self.status.queries.is_empty() => "input is held back",
                WhenFull::Block => {
                    "input is held back, and so are this edge's own queries; with --when-full shed they go on"
                }
            };
            warn!("the spool is over half full; at {limit} {outcome}");
            self.has_warned_of_spool = true;
        }
        self.has_warned_of_spool &= is_filling;
    }

    async fn transmit(&mut self) -> anyhow::Result<()> {
        if self.edge.is_scraped() {
            self.edge.send_status(observe::pack(&self.status()));
        }
        Ok(self
            .fog
            .apply(self.edge.poll_effects(self.clock.now()))
            .await?)
    }

    /// Deals with one message or request. Cancelling the wait loses nothing.
    async fn wait(&mut self) {
        tokio::select! {
            event = self.fog.recv() => self.on_fog(event),
            Some(reply) = self.requests.recv() => drop(reply.send(self.status())),
        }
    }

    fn on_fog(&mut self, event: DialEvent) {
        match event {
            DialEvent::Message(frame) => self.edge.handle_frame(self.clock.now(), &frame),
            DialEvent::Gone | DialEvent::Failed(_) => self
                .edge
                .handle_close(self.clock.now(), Reason::Disconnected),
        }
    }

    fn status(&self) -> EdgeStatus {
        EdgeStatus {
            connected: self.edge.is_attached(),
            sent_bytes: self.fog.sent_bytes,
            link_resets: self.edge.link_resets(),
            ..self.status.clone()
        }
    }

    async fn leave(mut self, storage: Storage) -> anyhow::Result<()> {
        let (storage, synced) = self
            .lend(storage, |last| last.inlet.finish(&mut last.store))
            .await?;
        self.edge.leave(self.clock.now());
        self.transmit().await?;
        self.fog.close().await;
        // This closes the live inputs, after their last acknowledgements.
        drop(storage);
        synced
    }
}

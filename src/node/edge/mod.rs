//! Drives an edge on real inputs, a real disk and real sockets.

mod conversion;
mod declarations;
mod inlet;
mod newest;
mod reader;
mod session;
pub mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tracing::info;

use self::inlet::Inlet;
pub use self::inlet::WhenFull;
use self::store::EdgeStore;
use super::process::{self, BURST, Clock, StopSignals};
use super::upstream::Upstream;
use crate::observe;
use fogline_base::timer::TICK;
use fogline_connectors::{Access, Durability, IntakeOptions, LiveInput, live_positions};
use fogline_protocol::edge::{Edge, EdgeConfig};
use fogline_protocol::frame::Reason;
use fogline_protocol::status::EdgeStatus;
use fogline_store::FileDisk;
use fogline_transport::DialEvent;

/// How long a stopping edge waits for its source to hand over what it has read.
const STOP_WAIT: Duration = Duration::from_secs(2);

/// Keeps a huge `--sync-interval` within what a clock can count.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1 << 30);

pub struct Options {
    pub name: String,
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
}

pub fn run(options: Options) -> anyhow::Result<()> {
    process::block_on(serve(options))
}

/// All that can wait for the disk. It is lent to another thread for that.
struct Storage {
    store: EdgeStore<FileDisk>,
    inlet: Inlet,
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
}

async fn serve(mut options: Options) -> anyhow::Result<()> {
    options.sync_interval = options.sync_interval.min(LONGEST_INTERVAL);
    let mut stop = StopSignals::listen()?;
    let fog = Upstream::new(options.fogs.clone(), options.access.security.clone())?;
    let mut storage = Storage::open(&options)?;
    let config = EdgeConfig {
        name: options.name,
        fogs: options.fogs.len(),
        link_timeout: options.link_timeout,
        process: process::random()?,
    };
    let (asker, requests) = mpsc::channel(16);
    observe::serve_node(options.http, asker).await?;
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
    };

    let mut next_sync = Instant::now() + options.sync_interval;
    let mut stop_by = None;
    let outcome = loop {
        let may_sync = Instant::now() >= storage.sync_due(next_sync);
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
            Ok(false) if storage.store.has_changes() => continue,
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
            None if stop_by.is_none() && storage.store.is_at_rest() => Duration::MAX,
            None => TICK,
        };
        let clock = driver.clock.now();
        let due_in = storage_due_in.min(driver.edge.poll_timeout(clock) - clock);
        tokio::select! {
            () = stop.recv() => {
                stop_by.get_or_insert(now + STOP_WAIT);
                storage.inlet.close();
            }
            () = driver.wait() => {}
            () = storage.inlet.wait() => {}
            () = tokio::time::sleep(due_in) => {}
        }
    };
    outcome.and(driver.leave(storage).await)
}

impl Storage {
    fn open(options: &Options) -> anyhow::Result<Self> {
        let mut disk = FileDisk::open(&options.data_dir)?;
        let (session, former_session) = session::names(&mut disk, options)?;
        let store = EdgeStore::open(disk, options.spool_limit, process::random()?)?;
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
        );
        Ok(Storage { store, inlet })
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
        self.inlet.has_work() || self.store.has_changes() || (may_sync && self.awaits_sync())
    }

    /// Tells whether it has synced.
    fn write(&mut self, may_sync: bool) -> anyhow::Result<bool> {
        self.store.write_changes()?;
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
    async fn step(&mut self, Storage { store, inlet }: &mut Storage) -> anyhow::Result<bool> {
        for _ in 0..BURST {
            let Some(event) = self.fog.try_recv() else {
                break;
            };
            self.on_fog(event);
        }
        self.edge.set_totals(inlet.totals());
        let done = store.step(&mut self.edge, self.clock.now())?;
        if let Some(time) = store.take_cloud_time() {
            inlet.wall.set(time);
        }
        inlet.is_attached = self.edge.is_attached();
        inlet.follow_job(store)?;
        self.next_seq = store.spool().next_seq();
        self.status.tables = inlet.rows.values().cloned().collect();
        self.status.spool_bytes = store.spool().bytes();
        self.status.damaged_batches = store.damaged_batches();
        self.status.conversion_failures = store.conversion_failures();
        self.transmit().await?;
        Ok(done)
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

//! Drives an edge on real inputs, a real disk and real sockets.

mod inlet;
mod newest;
mod reader;
pub mod station;

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::mpsc;
use tracing::info;

use self::inlet::Inlet;
pub use self::inlet::WhenFull;
use self::station::Station;
use super::process::{self, BURST, Clock, Naps, StopSignals};
use super::upstream::Upstream;
use crate::connectors::IntakeOptions;
use crate::observe;
use crate::protocol::edge::EdgeConfig;
use crate::protocol::frame::Reason;
use crate::protocol::status::EdgeStatus;
use crate::store::FileDisk;
use crate::transport::DialEvent;

/// How long a stopping edge waits for its source to hand over what it has read.
const STOP_WAIT: Duration = Duration::from_secs(1);

pub struct Options {
    pub name: String,
    pub fogs: Vec<String>,
    pub data_dir: PathBuf,
    pub spool_limit: u64,
    pub when_full: WhenFull,
    /// The least time between two syncs of the spool.
    pub sync_interval: Duration,
    pub intake: IntakeOptions,
    pub link_timeout: Duration,
    pub http: observe::Options,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    process::block_on(serve(options))
}

struct Driver {
    station: Station<FileDisk>,
    inlet: Inlet,
    fog: Upstream,
    clock: Clock,
    spool_limit_bytes: u64,
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let config = EdgeConfig {
        name: options.name,
        fogs: options.fogs.len(),
        link_timeout: options.link_timeout,
        process: process::random()?,
    };
    let mut driver = Driver {
        fog: Upstream::new(options.fogs, options.intake.security.clone())?,
        station: Station::open(
            FileDisk::open(&options.data_dir)?,
            options.spool_limit,
            process::random()?,
            config,
        )?,
        inlet: Inlet::new(options.intake, options.when_full),
        clock: Clock::start(),
        spool_limit_bytes: options.spool_limit,
    };
    let (asker, mut requests) = mpsc::channel(16);
    observe::serve_node(options.http, asker).await?;

    let mut next_sync = Duration::ZERO;
    let mut stop_by = None;
    let mut naps = Naps::new(options.link_timeout);
    let outcome = loop {
        let now = driver.clock.now();
        match driver.step(now, now >= next_sync).await {
            Ok(false) => {}
            Ok(true) => {
                info!("the cloud has checkpointed all input");
                break Ok(());
            }
            Err(error) => break Err(error),
        }
        if now >= next_sync {
            next_sync = now.saturating_add(options.sync_interval);
        }
        if stop_by.is_some_and(|deadline| now >= deadline || !driver.inlet.is_reading()) {
            break Ok(());
        }
        let is_at_rest = stop_by.is_none() && driver.station.is_at_rest();
        tokio::select! {
            () = stop.recv() => {
                stop_by.get_or_insert(now + STOP_WAIT);
                driver.inlet.close();
            }
            event = driver.fog.recv() => driver.on_fog(event),
            reading = driver.inlet.recv() => driver.inlet.take(&mut driver.station, reading)?,
            Some(reply) = requests.recv() => drop(reply.send(driver.status())),
            () = naps.take(if is_at_rest { Duration::MAX } else { Duration::ZERO }) => {}
        }
    };
    outcome.and(driver.leave().await)
}

impl Driver {
    /// Returns true when the edge's work is done.
    async fn step(&mut self, now: Duration, may_sync: bool) -> anyhow::Result<bool> {
        for _ in 0..BURST {
            let Some(event) = self.fog.try_recv() else {
                break;
            };
            self.on_fog(event);
        }
        self.inlet.pump(&mut self.station, BURST)?;
        if may_sync || self.station.must_sync() {
            self.inlet.sync(&mut self.station)?;
        }
        let done = self.station.step(now)?;
        if let Some(time) = self.station.take_cloud_time() {
            self.inlet.wall.set(time);
        }
        if self.station.edge.is_scraped() {
            self.station.edge.send_status(observe::pack(&self.status()));
        }
        let effects = self.station.edge.take_effects(now);
        if !effects.is_empty() {
            self.fog.apply(effects).await?;
            // The socket runs on this thread too. Its frames must leave before the next sync blocks it.
            tokio::task::yield_now().await;
        }
        // The step may have brought a job, or made room.
        self.inlet.pump(&mut self.station, 0)?;
        Ok(done)
    }

    fn on_fog(&mut self, event: DialEvent) {
        match event {
            DialEvent::Message(frame) => self.station.edge.receive(self.clock.now(), &frame),
            DialEvent::Gone => self
                .station
                .edge
                .close(self.clock.now(), Reason::Disconnected),
        }
    }

    fn status(&self) -> EdgeStatus {
        EdgeStatus {
            connected: self.station.edge.is_attached(),
            tables: self.inlet.rows.values().cloned().collect(),
            spool_bytes: self.station.spool().bytes(),
            spool_limit_bytes: self.spool_limit_bytes,
            damaged_batches: self.station.damaged_batches(),
            sent_bytes: self.fog.sent_bytes,
            link_resets: self.station.edge.link_resets(),
        }
    }

    async fn leave(mut self) -> anyhow::Result<()> {
        self.inlet.sync(&mut self.station)?;
        let now = self.clock.now();
        self.station.edge.leave(now);
        self.fog.apply(self.station.edge.take_effects(now)).await?;
        self.fog.close().await;
        Ok(())
    }
}

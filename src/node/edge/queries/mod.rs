//! The queries with `at = 'edge'`, as the rest of the edge sees them.
//!
//! They get each batch ahead of the spool, so no sync delays an alarm. The spool is their write-ahead
//! log: a checkpoint names the last batch that it holds, and a restart replays those after it.

mod engine;
mod job_change;
mod saving;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use tokio::sync::{mpsc, watch};

use self::engine::Engine;
use self::job_change::NextJob;
use super::store::EdgeStore;
use fogline_base::encoding;
use fogline_base::units::ByteSize;
use fogline_connectors::{Access, Background, WallClock, stored_progress};
use fogline_protocol::message::Record;
use fogline_protocol::status::EdgeQuery;
use fogline_store::{Disk, FileDisk};

/// Their folder in the data directory.
const FOLDER: &str = "queries";

/// Batches that may wait for the queries. When they are all taken, the source is pushed back.
const QUEUE: usize = 4;

#[derive(Clone)]
pub struct Options {
    pub name: String,
    pub out: PathBuf,
    pub state_limit: ByteSize,
    /// For each network sink, on disk.
    pub sink_queue: ByteSize,
    pub sync_interval: Duration,
    pub access: Access,
}

/// Becomes the spool's last seq as of some batch, once the spool is synced that far.
type Synced = watch::Receiver<Option<u64>>;
pub type SyncNotice = watch::Sender<Option<u64>>;

fn synced_through(seq: u64) -> Synced {
    watch::channel(Some(seq)).1
}

/// Takes the reader's batches to the queries, while there are any.
#[derive(Clone, Default)]
pub struct Feed {
    batches: Arc<OnceLock<mpsc::Sender<(Bytes, Synced)>>>,
    is_open: Arc<AtomicBool>,
    is_held: Arc<AtomicBool>,
}

impl Feed {
    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }

    /// What the queries have had must be spooled, so a full spool pushes back ahead of them.
    pub fn set_held(&self, is_held: bool) {
        self.is_held.store(is_held, Ordering::SeqCst);
    }

    pub fn is_held(&self) -> bool {
        self.is_open() && self.is_held.load(Ordering::SeqCst)
    }

    /// It blocks while the queries are behind.
    pub fn send(&self, record: &Record) -> Option<SyncNotice> {
        let batches = self.batches.get().filter(|_| self.is_open())?;
        let (notice, synced) = watch::channel(None);
        let sent = batches.blocking_send((encoding::encode(record).into(), synced));
        sent.ok().map(|()| notice)
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Report {
    pub queries: Vec<EdgeQuery>,
    pub state_bytes: u64,
    /// The last batch that the saved checkpoint holds.
    saved: u64,
    /// Whether a checkpoint waits for the spool, and whether that is worth an early sync.
    pub is_waiting: bool,
    pub is_urgent: bool,
    /// Whether every result so far has reached its target.
    is_settled: bool,
    failure: Option<String>,
}

enum Order {
    Job(Box<NextJob>),
    Checkpoint,
}

struct Running {
    orders: mpsc::UnboundedSender<Order>,
    /// What was saved when a checkpoint was last ordered.
    hurried_at: Option<u64>,
    reports: watch::Receiver<Report>,
    _thread: Background,
}

pub struct Queries {
    options: Options,
    data: FileDisk,
    wall: WallClock,
    pub feed: Feed,
    /// From the first job that has such a query.
    running: Option<Running>,
    /// How many of the store's jobs it has followed.
    jobs_followed: u64,
    /// The spool's last batch when the feed was opened.
    first_seq: u64,
}

impl Queries {
    /// Takes up the queries of an earlier process, and gives them what they lack of the spool.
    pub fn open(
        options: Options,
        data: FileDisk,
        wall: WallClock,
        store: &mut EdgeStore<FileDisk>,
    ) -> anyhow::Result<Self> {
        let mut queries = Queries {
            options,
            data,
            wall,
            feed: Feed::default(),
            running: None,
            jobs_followed: 0,
            first_seq: 0,
        };
        // It is tried now, so that no later job can find it unusable.
        if !queries.options.out.starts_with(queries.data.path("")) {
            FileDisk::public(&queries.options.out)?;
        }
        if queries.data.path(FOLDER).exists() {
            queries.start(store)?;
        }
        queries.follow_job(store)?;
        Ok(queries)
    }

    fn start(&mut self, store: &mut EdgeStore<FileDisk>) -> anyhow::Result<()> {
        let disk = self.data.subdirectory(FOLDER)?;
        let engine = Engine::open(self.options.clone(), disk, self.wall.clone(), store);
        let engine = engine.context("cannot start this edge's own queries")?;
        let ((batches, fed), (orders, ordered)) = (mpsc::channel(QUEUE), mpsc::unbounded_channel());
        let reports = engine.reports.subscribe();
        self.feed.batches.get_or_init(|| batches);
        (self.feed.is_open).store(engine.has_queries(), Ordering::SeqCst);
        let run = |dismissal| engine.run(fed, ordered, dismissal);
        self.running = Some(Running {
            orders,
            hurried_at: None,
            reports,
            _thread: Background::spawn("queries", run)?,
        });
        Ok(())
    }

    pub fn is_behind(&self, store: &EdgeStore<FileDisk>) -> bool {
        self.jobs_followed != store.jobs_taken()
    }

    /// It must be called before a reader starts on the store's job. It can wait for the disk.
    pub fn follow_job(&mut self, store: &mut EdgeStore<FileDisk>) -> anyhow::Result<()> {
        if !self.is_behind(store) {
            return Ok(());
        }
        self.jobs_followed = store.jobs_taken();
        let Some(Ok(job)) = store.job().map(fogline_sql::compile_edge_part) else {
            return Ok(());
        };
        let has_queries = !job.queries().is_empty();
        if has_queries && self.running.is_none() {
            self.start(store)?;
        }
        let Some(running) = &self.running else {
            return Ok(());
        };
        if !self.feed.is_open() {
            self.first_seq = store.spool().synced();
        }
        let next = NextJob {
            job,
            lookups: store.lookups().to_vec(),
            declarations: store.declarations().clone(),
            progress: stored_progress(store.resume())?,
            synced: synced_through(self.first_seq),
        };
        // If the thread has gone, its report says why.
        running.orders.send(Order::Job(Box::new(next))).ok();
        self.feed.is_open.store(has_queries, Ordering::SeqCst);
        Ok(())
    }

    /// Tells the store which batches a restart would still need. It fails if the queries have.
    pub fn report(&mut self, store: &mut EdgeStore<FileDisk>) -> anyhow::Result<Report> {
        let Some(running) = &mut self.running else {
            return Ok(Report::default());
        };
        let has_ended = running.reports.has_changed().is_err();
        let report = running.reports.borrow_and_update().clone();
        if has_ended {
            let why = report.failure.as_deref().unwrap_or("their thread crashed");
            anyhow::bail!("this edge's own queries have failed: {why}");
        }
        store.needed_after = (self.feed.is_open()).then(|| report.saved.max(self.first_seq));
        if store.waits_for_queries()
            && running.hurried_at.replace(report.saved) != Some(report.saved)
        {
            running.orders.send(Order::Checkpoint).ok();
        }
        Ok(report)
    }

    pub fn is_settled(&self) -> bool {
        (self.running.as_ref()).is_none_or(|running| running.reports.borrow().is_settled)
    }

    /// Until there is a new report. Cancelling the wait loses nothing.
    pub async fn wait(&mut self) {
        match &mut self.running {
            Some(running) => drop(running.reports.changed().await),
            None => std::future::pending().await,
        }
    }
}

//! Takes results to other systems: a queue, a thread and a dead-letter file for each query, so
//! that no receiver holds up another, or a checkpoint.

mod barrier;
mod dead_letters;
mod keys;
mod piece;
mod queue;
mod room;
mod task;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use fogline_operators::{Batch, Schema};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tracing::{info, warn};

pub use self::barrier::FlushBarrier;
pub use self::keys::RowKeys;
pub(crate) use self::piece::Kind;
pub use self::piece::{Piece, Position, TableChange};
use self::queue::Queue;
pub use self::room::room;
use self::task::{Cancelled, Shared, SinkTask};
use super::connector::{Listens, SinkKind};
use super::{Access, Background, InputError, Sink, registry};
use fogline_base::units::ByteSize;
use fogline_plan::graph::{Job, Query, Target};
use fogline_protocol::status::SinkSummary;
use fogline_store::{Disk, FileDisk};

/// A sink is stalled once rows have waited this long for its receiver.
const STALLED_AFTER: Duration = Duration::from_secs(2);

const TICK: Duration = Duration::from_millis(500);

/// Whether this process may still send.
pub type LeaderCheck = Arc<dyn Fn() -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub struct DeliveryOptions {
    pub access: Access,
    /// The folder of the queues. Without it, rows wait in memory only.
    pub queues: Option<FileDisk>,
    /// For each queue, on disk.
    pub queue_limit: u64,
    pub dead_letter_dir: Option<PathBuf>,
    pub is_leader: Option<LeaderCheck>,
}

/// The network sinks of a job, by the names of their queries.
pub struct Deliveries {
    options: DeliveryOptions,
    queries: BTreeMap<String, Delivery>,
    next_tick: Duration,
    /// What the queues may still take of their disk, as of the last tick.
    room: u64,
}

struct Delivery {
    /// `None` once it has been cancelled.
    query: Option<Query>,
    target: String,
    shared: Arc<Shared>,
    has_warned: bool,
    /// Dropped ahead of the thread, which ends when this closes.
    changes: UnboundedSender<Option<Box<dyn Sink>>>,
    _thread: Background,
}

/// The sinks of a next job that are not open yet.
pub struct OpenedSinks(Vec<(Query, Box<dyn Sink>)>);

/// Whether the query's connector keeps a table. Its rows then go through a [`Position`], and leave
/// only once their checkpoint is durable.
pub fn is_table(query: &Query) -> bool {
    registry::sink(query).is_some_and(|kind| kind.rules.is_table)
}

/// Whether a row that has gone is sent as a deletion.
pub fn sends_deletes(query: &Query) -> bool {
    query.deletes() || is_in_memory(query)
}

/// Whether the query's sink keeps the rows that stand in this process's memory.
pub fn is_in_memory(query: &Query) -> bool {
    registry::sink(query).is_some_and(|kind| kind.rules.is_in_memory)
}

/// Finds what would keep a query's sink from opening, without a socket.
pub fn check_sink(query: &Query, access: &Access) -> Result<Listens, InputError> {
    kind(query)?.map_or(Ok(None), |kind| (kind.check)(query, access))
}

fn kind(query: &Query) -> Result<Option<&'static SinkKind>, InputError> {
    match (&query.target, registry::sink(query)) {
        (Target::Connector(name), None) => Err(InputError::Usage(format!(
            "this build has no connector `{name}`"
        ))),
        (_, kind) => Ok(kind),
    }
}

impl Deliveries {
    /// Opens the sinks of `job`, and takes up the queues that an earlier process has left.
    pub fn start(job: &Job, options: DeliveryOptions) -> anyhow::Result<Self> {
        let left = options.queues.clone().map(|mut disk| disk.list());
        let mut left = left.transpose()?.unwrap_or_default();
        left.retain(|name| !name.starts_with('.'));
        let mut deliveries = Deliveries {
            options,
            queries: BTreeMap::new(),
            next_tick: Duration::ZERO,
            room: u64::MAX,
        };
        let opened = deliveries.open(job)?;
        deliveries.change_job(job, opened)?;
        for name in left {
            if !deliveries.queries.contains_key(&name) {
                deliveries.add(&name, None, Box::new(Cancelled))?;
            }
            let shared = &deliveries.queries[&name].shared;
            shared.queue.recover()?;
            shared.has_rows.notify_one();
        }
        Ok(deliveries)
    }

    /// The part of a change of job that can be refused. It changes nothing.
    pub fn open(&self, job: &Job) -> anyhow::Result<OpenedSinks> {
        let mut opened = Vec::new();
        for query in job.queries() {
            let running = self.queries.get(&query.name);
            if running.is_some_and(|running| running.query.as_ref() == Some(query)) {
                continue;
            }
            let open = |kind: &SinkKind| (kind.open)(query, &self.options.access);
            let sink = kind(query).and_then(|kind| kind.map_or(Ok(None), open));
            let sink = sink.with_context(|| format!("cannot open the sink of `{}`", query.name))?;
            opened.extend(sink.map(|sink| (query.clone(), sink)));
        }
        Ok(OpenedSinks(opened))
    }

    /// The rows that wait for a query that is reset go to its new target. Those of one that has
    /// ended get a moment to leave, and then become dead letters.
    pub fn change_job(&mut self, job: &Job, opened: OpenedSinks) -> std::io::Result<()> {
        for (query, sink) in opened.0 {
            let Some(delivery) = self.queries.get_mut(&query.name) else {
                self.add(&query.name.clone(), Some(query), sink)?;
                continue;
            };
            *delivery.shared.keys() = sink.needs_keys().then(RowKeys::new);
            (delivery.query, delivery.target) = (Some(query), sink.name());
            delivery.changes.send(Some(sink)).ok();
        }
        for delivery in self.queries.values_mut() {
            let has_ended = |query: &mut Query| !job.queries().contains(query);
            if let Some(ended) = delivery.query.take_if(has_ended) {
                (delivery.shared.awaits_checkpoint).store(is_table(&ended), Ordering::SeqCst);
                delivery.changes.send(None).ok();
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &str,
        query: Option<Query>,
        sink: Box<dyn Sink>,
    ) -> std::io::Result<()> {
        let options = &self.options;
        let (queues, folder) = (options.queues.clone(), name.to_owned());
        let make_disk = move || {
            let queues = queues.as_ref().expect("only a node with a disk persists");
            queues.subdirectory(&folder)
        };
        let shared = Arc::new(Shared {
            queue: Queue::new(Box::new(make_disk), options.queue_limit),
            has_rows: Default::default(),
            is_interrupted: Default::default(),
            awaits_checkpoint: Default::default(),
            health: Default::default(),
            keys: sink.needs_keys().then(RowKeys::new).into(),
        });
        let task = SinkTask {
            query: name.to_owned(),
            shared: shared.clone(),
            dead_letter_file: self.dead_letter_file(name),
            is_leader: options.is_leader.clone(),
            rows: None,
            has_warned: false,
        };
        let (changes, changed) = unbounded_channel();
        let delivery = Delivery {
            query,
            target: sink.name(),
            shared,
            has_warned: false,
            changes,
            _thread: Background::spawn("sink", |_| task.run(sink, changed))?,
        };
        self.queries.insert(name.to_owned(), delivery);
        Ok(())
    }

    pub fn dead_letter_file(&self, query: &str) -> Option<PathBuf> {
        let dir = self.options.dead_letter_dir.as_ref()?;
        Some(dead_letters::path(dir, query))
    }

    pub fn serves(&self, query: &Query) -> bool {
        (self.queries.get(&query.name)).is_some_and(|delivery| delivery.query.is_some())
    }

    /// Sends rows that appear for the first time, and have their due times in a first column. It never
    /// waits, and does nothing for a query with a file or a table.
    pub fn send(&self, query: &str, schema: &Schema, rows: &Batch) {
        let sends_messages = |query: &Query| !is_table(query);
        let delivery = self.queries.get(query);
        let Some(delivery) = delivery.filter(|own| own.query.as_ref().is_some_and(sends_messages))
        else {
            return;
        };
        let mut rows = piece::with_due_last(rows);
        if let Some(keys) = &mut *delivery.shared.keys() {
            rows = keys.add_to(&rows);
        }
        (delivery.shared).push(Piece::messages(schema, &rows, Kind::First));
    }

    /// Sends changes to a table that no crash can undo any more. If the query has gone, their rows
    /// become dead letters.
    pub fn send_to_table(&mut self, query: &str, pieces: Vec<Piece>) -> std::io::Result<()> {
        if !self.queries.contains_key(query) {
            self.add(query, None, Box::new(Cancelled))?;
        }
        self.queries[query].shared.push(pieces);
        Ok(())
    }

    /// For a checkpoint that holds all the rows so far.
    pub fn keys(&self) -> BTreeMap<String, RowKeys> {
        let of = |(query, own): (&String, &Delivery)| {
            Some((query.clone(), own.shared.keys().as_ref()?.snapshot()))
        };
        self.queries.iter().filter_map(of).collect()
    }

    /// Goes on from a checkpoint's, so that a row that is made again has the key that it had.
    pub fn resume_keys(&self, query: &str, saved: RowKeys) {
        if let Some(delivery) = self.queries.get(query)
            && let Some(keys) = &mut *delivery.shared.keys()
        {
            *keys = saved;
        }
    }

    pub fn barrier(&self) -> FlushBarrier {
        let queues = self.queries.iter();
        FlushBarrier::new(queues.map(|(name, own)| (name.clone(), own.shared.clone())))
    }

    /// Warns of queues that are filling, and removes those of ended queries once they are empty.
    pub fn tick(&mut self, now: Duration) {
        if now < self.next_tick {
            return;
        }
        self.next_tick = now + TICK;
        if let Some(queues) = self
            .options
            .queues
            .as_ref()
            .filter(|_| !self.queries.is_empty())
        {
            self.room = room(&queues.path(""));
        }
        for sink in self.status() {
            let SinkSummary { query, target, .. } = &sink;
            let Some(delivery) = self.queries.get_mut(query) else {
                continue;
            };
            match (
                std::mem::replace(&mut delivery.has_warned, sink.is_filling()),
                sink.is_filling(),
            ) {
                (false, true) => warn!(
                    %query,
                    "the queue for {target} is over half full; at {} it holds back every query",
                    ByteSize(sink.limit_bytes)
                ),
                (true, false) => info!(%query, "the queue for {target} has room again"),
                _ => {}
            }
            let has_ended = delivery.query.is_none() && !delivery.shared.awaits_checkpoint();
            if has_ended && delivery.shared.queue.is_empty() {
                self.queries.remove(query);
                // If this fails, the next start finds the queue empty.
                drop(
                    (self.options.queues.as_ref()).map(|queues| queues.remove_subdirectory(query)),
                );
            }
        }
    }

    /// Whether a queue has reached its limit, so that the owner must stop making results.
    pub fn is_full(&self) -> bool {
        let mut deliveries = self.queries.values();
        deliveries.any(|delivery| delivery.shared.queue.stored_bytes() >= self.limit(delivery))
    }

    /// The queue of an ended query grows no more, and so holds nothing back.
    fn limit(&self, delivery: &Delivery) -> u64 {
        let fitting = self
            .room
            .saturating_add(delivery.shared.queue.stored_bytes());
        match delivery.query {
            Some(_) => self.options.queue_limit.min(fitting).max(1),
            None => u64::MAX,
        }
    }

    pub fn is_drained(&self) -> bool {
        self.queues().all(Queue::is_empty)
    }

    pub fn rows_in_memory(&self) -> usize {
        self.queues().map(Queue::rows_in_memory).sum()
    }

    fn queues(&self) -> impl Iterator<Item = &Queue<FileDisk>> {
        self.queries.values().map(|delivery| &delivery.shared.queue)
    }

    pub fn status(&self) -> Vec<SinkSummary> {
        let summary = |(query, delivery): (&String, &Delivery)| {
            let health = delivery.shared.health();
            let is_stalled =
                (health.waiting_since).is_some_and(|since| since.elapsed() > STALLED_AFTER);
            let why =
                || (health.trouble.clone()).unwrap_or_else(|| "it is slow to take them".into());
            SinkSummary {
                query: query.clone(),
                target: delivery.target.clone(),
                queued_bytes: delivery.shared.queue.stored_bytes(),
                limit_bytes: self.limit(delivery),
                stalled: is_stalled.then(why),
                dead_letters: health.dead_letters,
            }
        };
        self.queries.iter().map(summary).collect()
    }
}

//! The thread that runs an edge's own queries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::{error, warn};

use super::saving::Saving;
use super::{Options, Order, Report, Synced, synced_through};
use crate::node::cloud::checkpoint_store::{CheckpointStore, Disks};
use crate::node::edge::conversion::Converter;
use crate::node::edge::store::EdgeStore;
use crate::node::journal;
use crate::node::targets::Targets;
use fogline_base::encoding;
use fogline_connectors::{DeliveryOptions, WallClock};
use fogline_operators::Batch;
use fogline_plan::engine::{Global, Local, for_windows};
use fogline_protocol::columns;
use fogline_protocol::job_change::Revision;
use fogline_protocol::loaded_job::{LoadedJob, decode_lookups};
use fogline_protocol::message::Record;
use fogline_protocol::status::EdgeQuery;
use fogline_store::{Disk, FileDisk, JOURNAL, QUEUES};

/// The least time between two reports, and how often sinks that have rows are looked at.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// How long a stopping edge waits for its last checkpoint, and then for receivers.
const STOP_WAIT: Duration = Duration::from_secs(10);
const SINK_WAIT: Duration = Duration::from_secs(2);

pub struct Engine {
    pub(super) options: Options,
    pub(super) wall: WallClock,
    pub(super) loaded: LoadedJob,
    pub(super) local: Local,
    pub(super) converter: Converter,
    pub(super) targets: Targets,
    pub(super) saving: Saving,
    /// By each table's name in lower case, the time up to which its rows have come.
    pub(super) progress: BTreeMap<String, i64>,
    /// By query, its rows and corrections since the process started.
    pub(super) counts: BTreeMap<String, (u64, u64)>,
    /// The queries of a job that could not be started, with the reason.
    pub(super) refused: Vec<EdgeQuery>,
    pub reports: watch::Sender<Report>,
    /// Set while the last report may be out of date.
    next_report: Option<Instant>,
    started: Instant,
}

impl Engine {
    pub fn open(
        options: Options,
        data: FileDisk,
        wall: WallClock,
        spool: &mut EdgeStore<FileDisk>,
    ) -> anyhow::Result<Self> {
        let disks = Disks {
            journal: data.subdirectory(JOURNAL)?.patient(),
            out: FileDisk::public(&options.out)?,
            data: data.clone(),
        };
        let (mut store, resumed) = CheckpointStore::open(disks)?;
        let saved = resumed.as_ref().map(|resumed| resumed.checkpoint.clone());
        let saved = saved.unwrap_or_default();
        let job = fogline_sql::compile_edge_part(&saved.job.sql)?;
        let loaded = LoadedJob {
            lookups: decode_lookups(&job, &saved.job.lookups)
                .map_err(|why| anyhow!("cannot run the checkpoint's job: {why}"))?,
            job: Arc::new(job),
        };
        let mut global = match resumed {
            Some(resumed) => resumed.global.open(&loaded)?,
            None => Global::with_journal(loaded.job.clone(), &loaded.lookups)?,
        };
        journal::recover(&mut global, &mut store.reader()?)?;
        global.limit_state(options.state_limit);
        let delivery = DeliveryOptions {
            access: options.access.clone(),
            queues: Some(data.subdirectory(QUEUES)?),
            queue_limit: options.sink_queue.0,
            dead_letter_dir: Some(options.out.clone()),
            ..DeliveryOptions::default()
        };
        let unchanged = Revision {
            loaded: loaded.clone(),
            fresh: Vec::new(),
            renamed: Vec::new(),
        };
        let spool_id = spool.spool().id();
        let own = saved.edges.iter().find(|edge| edge.spool == spool_id);
        let seq = own.map_or(0, |own| own.highest);
        let mut engine = Engine {
            targets: Targets::start(store, &unchanged, delivery, &data.path(""), &options.out)?,
            local: Local::around(global, &loaded.lookups)?,
            converter: Converter::default(),
            saving: Saving::new(spool_id, seq),
            progress: saved.progress,
            counts: BTreeMap::new(),
            refused: Vec::new(),
            reports: watch::Sender::default(),
            next_report: None,
            started: Instant::now(),
            loaded,
            options,
            wall,
        };
        (engine.converter).follow(&engine.loaded.job, spool.declarations());
        engine.replay(spool, seq)?;
        engine.report();
        Ok(engine)
    }

    fn replay(&mut self, spool: &mut EdgeStore<FileDisk>, mut seq: u64) -> anyhow::Result<()> {
        while self.has_queries()
            && let Some((next, record)) = spool.read_after(seq)?
        {
            seq = next;
            self.push(record, synced_through(seq))?;
        }
        Ok(())
    }

    pub fn has_queries(&self) -> bool {
        !self.loaded.job.queries().is_empty()
    }

    pub async fn run(
        mut self,
        mut batches: mpsc::Receiver<(Bytes, Synced)>,
        mut orders: mpsc::UnboundedReceiver<Order>,
        dismissal: oneshot::Receiver<()>,
    ) {
        let serve = async {
            tokio::select! {
                failure = self.serve(&mut batches, &mut orders, |_| false) => failure?,
                _ = dismissal => {}
            }
            batches.close();
            self.leave(&mut batches, &mut orders).await
        };
        if let Err(error) = serve.await {
            error!("this edge's own queries have stopped: {error:#}");
            (self.reports).send_modify(|report| report.failure = Some(format!("{error:#}")));
        }
    }

    /// Until it `is_done`. Cancelling it loses nothing.
    async fn serve(
        &mut self,
        batches: &mut mpsc::Receiver<(Bytes, Synced)>,
        orders: &mut mpsc::UnboundedReceiver<Order>,
        is_done: impl Fn(&mut Self) -> bool,
    ) -> anyhow::Result<()> {
        loop {
            let next_refresh = self.local.schedule_refreshes(self.started.elapsed())?;
            self.collect_results();
            let next_checkpoint = self.follow_checkpoints()?;
            self.targets.sinks.tick(self.started.elapsed());
            if self.next_report.is_some_and(|due| due <= Instant::now()) {
                self.report();
            }
            if batches.is_empty() && is_done(self) {
                return Ok(());
            }
            let timers = [self.next_report, self.started.checked_add(next_refresh)];
            let due = timers.into_iter().flatten().fold(next_checkpoint, Ord::min);
            let takes_rows = (self.targets).takes_rows(self.local.global().unsaved_bytes());
            let has_room = self.targets.has_room();
            // A job comes ahead of the batches that were read under it.
            tokio::select! {
                biased;
                Some(order) = orders.recv() => match order {
                    Order::Job(next) => self.follow(*next)?,
                    Order::Checkpoint => self.saving.hurry(),
                },
                saved = self.targets.writer.saved() => self.on_saved(saved?),
                output = self.targets.repaired.recv(), if has_room => self.on_repaired(output)?,
                synced = self.saving.next_synced() => match synced {
                    Some(pending) => self.targets.save(pending),
                    // The edge is stopping, and its source will send those rows again.
                    None => return Ok(()),
                },
                Some((record, synced)) = batches.recv(), if takes_rows => self.push(record, synced)?,
                () = tokio::time::sleep_until(due.into()) => continue,
            }
            (self.next_report).get_or_insert_with(|| Instant::now() + REPORT_INTERVAL);
        }
    }

    /// Saves all that it has, so that a restart sends no row again.
    async fn leave(
        &mut self,
        batches: &mut mpsc::Receiver<(Bytes, Synced)>,
        orders: &mut mpsc::UnboundedReceiver<Order>,
    ) -> anyhow::Result<()> {
        self.saving.is_ending = true;
        let saved = self.serve(batches, orders, Engine::is_saved);
        match tokio::time::timeout(STOP_WAIT, saved).await {
            Ok(outcome) => outcome?,
            Err(_) => warn!("stopping with results left to write; the next start writes them"),
        }
        let deadline = Instant::now() + SINK_WAIT;
        while !self.targets.sinks.is_drained() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// Takes an encoded [`Record`].
    fn push(&mut self, record: Bytes, synced: Synced) -> anyhow::Result<()> {
        self.saving.note_batch(record.len(), synced);
        let job = self.loaded.job.clone();
        let Ok(record) = encoding::decode::<Record>(&self.converter.convert(0, record)) else {
            error!("a spooled batch cannot be read, and this edge's own queries go on without it");
            return Ok(());
        };
        let mut rows = Batch::new(Vec::new(), 0);
        for table in job.tables() {
            if table.key == record.table && record.rows > 0 && job.source(table.key).is_some() {
                match columns::decode(&record.columns, &table.schema) {
                    Ok(decoded) => rows = decoded,
                    Err(error) => error!("{} rows are skipped: {error}", record.rows),
                }
            }
            let own = record.watermarks.iter().find(|(key, _)| *key == table.key);
            let is_time = |time: &i64| ![i64::MIN, i64::MAX].contains(&for_windows(*time));
            if let Some(watermark) = own.map(|&(_, watermark)| watermark).filter(is_time) {
                let delay = table.max_delay.as_micros().try_into().unwrap_or(i64::MAX);
                (self.progress).insert(
                    table.name.to_ascii_lowercase(),
                    watermark.saturating_add(delay),
                );
            }
        }
        (self.local).push_with_watermarks(record.table, &rows, &record.watermarks)?;
        self.saving.is_ending |= record.watermarks.iter().all(|&(_, time)| time == i64::MAX);
        // The limit is on the global part, so what the partials hold must soon be there.
        let partials = self.local.state_bytes() - self.local.global().state_bytes();
        match partials as u64 > self.options.state_limit.0 / 8 {
            true => self.local.flush()?,
            false => self.local.flush_late_rows()?,
        }
        self.collect_results();
        Ok(())
    }

    pub(super) fn collect_results(&mut self) {
        let global = self.local.global();
        let changes = global.take_changes();
        for (query, change) in &changes {
            let query = &global.job().queries()[*query];
            let (rows, ..) = self.counts.entry(query.name.clone()).or_default();
            *rows = change.count(query, *rows);
        }
        self.targets.add(global, changes);
    }

    pub(super) fn report(&mut self) {
        let (mut sinks, is_saved) = (self.targets.sinks.status(), self.is_saved());
        let is_drained = self.targets.sinks.is_drained();
        let global = self.local.global();
        let queries = self.loaded.job.queries().iter().enumerate();
        let queries = queries.map(|(index, query)| {
            let (rows, corrections) = self.counts.get(&query.name).copied().unwrap_or_default();
            let sink = sinks.iter().position(|sink| sink.query == query.name);
            let progress = global.progress(index);
            EdgeQuery {
                name: query.name.clone(),
                rows,
                corrections,
                late_rows: progress.late_rows,
                set_aside_rows: progress.set_aside_rows,
                stopped: global.stopped(index).map(str::to_owned),
                sink: sink.map(|sink| sinks.swap_remove(sink)),
            }
        });
        let is_refused = |query: &EdgeQuery| self.refused.iter().any(|own| own.name == query.name);
        let queries = queries.filter(|query| !is_refused(query));
        let report = Report {
            queries: queries.chain(self.refused.clone()).collect(),
            state_bytes: self.local.state_bytes() as u64,
            saved: self.saving.saved,
            is_waiting: self.saving.is_waiting(),
            is_urgent: self.saving.is_waiting() && self.saving.is_urgent,
            is_settled: is_saved && is_drained,
            failure: None,
        };
        (self.reports).send_if_modified(|last| std::mem::replace(last, report) != *last);
        self.next_report = (!is_drained).then(|| Instant::now() + REPORT_INTERVAL);
    }
}

//! Moves an edge's input into its spool, and follows changes of job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tracing::warn;

use super::queries::{Feed, SyncNotice};
use super::reader::{EncodedBatch, Reader, Reading};
use super::rejections::Rejections;
use super::store::EdgeStore;
use fogline_connectors::{Cadence, End, InputError, IntakeOptions, LiveInput, Receipt, WallClock};
use fogline_plan::graph::{Job, Table};
use fogline_protocol::message::{Record, RowTotals};
use fogline_protocol::status::TableRows;
use fogline_sql as sql;
use fogline_store::FileDisk;

/// What to do with new rows while the spool or the disk is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum WhenFull {
    /// Stop reading until there is room
    #[default]
    Block,
    /// Drop new rows, and count them. Queries at the edge still get them
    Shed,
}

enum Stage {
    /// No reader is at work.
    Closed,
    /// Without a job that fits the inputs, live messages are kept as they come.
    Keeping(Reader),
    /// Those can be kept no longer.
    AwaitingJob,
    Reading(Reader),
    Ended,
}

pub struct Inlet {
    options: IntakeOptions,
    pub when_full: WhenFull,
    sync_interval: Duration,
    pub wall: WallClock,
    feed: Feed,
    job: Option<Arc<Job>>,
    /// The stored job does not fit the inputs, but the cloud may have a newer one.
    is_job_unfit: bool,
    stage: Stage,
    /// While no reader has them.
    live: Vec<LiveInput>,
    closing: bool,
    /// Not yet dealt with, or waiting for room in the spool.
    held: Option<Reading>,
    /// A watermark without rows, kept out of the spool while there is no link to send it on.
    unsent: Option<EncodedBatch>,
    pub is_attached: bool,
    /// For each live input's batches that have been spooled, but not yet synced.
    receipts: BTreeMap<usize, Receipt>,
    /// Likewise for the batches that the edge's own queries have had, each with its seq.
    notices: Vec<(SyncNotice, u64)>,
    /// The last of those without its rows, if it was shed. Their checkpoint needs its position in
    /// the spool, or a restart would give them those rows again.
    shed: Option<(Record, Vec<u8>)>,
    pub is_checkpoint_waiting: bool,
    pub rows: BTreeMap<String, TableRows>,
    rejections: Rejections,
    start: Instant,
}

impl Inlet {
    pub fn new(
        options: IntakeOptions,
        live: Vec<LiveInput>,
        when_full: WhenFull,
        sync_interval: Duration,
        wall: WallClock,
        feed: Feed,
    ) -> Self {
        Inlet {
            options,
            when_full,
            sync_interval,
            wall,
            feed,
            job: None,
            is_job_unfit: false,
            stage: Stage::Closed,
            live,
            closing: false,
            held: None,
            unsent: None,
            is_attached: false,
            receipts: BTreeMap::new(),
            notices: Vec::new(),
            shed: None,
            is_checkpoint_waiting: false,
            rows: BTreeMap::new(),
            rejections: Rejections::default(),
            start: Instant::now(),
        }
    }

    fn reader(&mut self) -> Option<&mut Reader> {
        match &mut self.stage {
            Stage::Keeping(reader) | Stage::Reading(reader) => Some(reader),
            _ => None,
        }
    }

    /// Until there is something new to [`pump`](Self::pump). Cancelling the wait loses nothing.
    pub async fn wait(&mut self) {
        let has_room = self.held.is_none();
        match self.reader().filter(|_| has_room) {
            Some(reader) => self.held = Some(reader.recv().await),
            None => std::future::pending().await,
        }
    }

    /// Stops the source. What it has read is still spooled.
    pub fn close(&mut self) {
        self.closing = true;
        self.reader()
            .into_iter()
            .for_each(|reader| reader.ask_to_stop());
    }

    pub fn is_reading(&mut self) -> bool {
        self.reader().is_some()
    }

    pub fn has_work(&self) -> bool {
        self.held.is_some() || (self.unsent.is_some() && self.is_attached)
    }

    /// When a sender will be waiting for the next sync.
    pub fn sync_due(&self) -> Option<Instant> {
        self.receipts
            .values()
            .filter_map(|receipt| receipt.due)
            .min()
    }

    /// Spools what is waiting, up to `limit` batches.
    pub fn pump(&mut self, store: &mut EdgeStore<FileDisk>, limit: usize) -> anyhow::Result<()> {
        if let Some(batch) = self
            .unsent
            .take()
            .filter(|_| !matches!(self.held, Some(Reading::Batch(_))))
        {
            self.spool(store, batch)?;
        }
        for _ in 0..limit {
            match self.held.take().or_else(|| self.reader()?.try_recv()) {
                Some(Reading::Batch(batch)) => self.spool(store, batch)?,
                Some(Reading::Over(end, live)) => self.end_reading(store, end, live)?,
                None => break,
            }
            if self.held.is_some() {
                break;
            }
        }
        store.set_input_ended(matches!(self.stage, Stage::Ended));
        Ok(())
    }

    fn end_reading(
        &mut self,
        store: &mut EdgeStore<FileDisk>,
        end: Result<End, InputError>,
        live: Vec<LiveInput>,
    ) -> anyhow::Result<()> {
        self.live = live;
        self.stage = match (end, &self.stage) {
            (Ok(End::Finished), _) => Stage::Ended,
            (Ok(End::Stopped), Stage::Keeping(_)) => Stage::AwaitingJob,
            (Ok(End::Stopped), _) => Stage::Closed,
            (Err(error), Stage::Reading(_)) if error.is_usage() && !store.has_heard_job() => {
                warn!("waiting for the cloud's job, because with the stored one: {error}");
                self.is_job_unfit = true;
                Stage::Closed
            }
            (Err(error), _) => {
                self.stage = Stage::Closed;
                self.sync(store)?;
                return Err(error.into());
            }
        };
        Ok(())
    }

    /// Syncs the spool, and only then lets senders discard their copies.
    pub fn sync(&mut self, store: &mut EdgeStore<FileDisk>) -> anyhow::Result<()> {
        if let Some((record, resume)) = self.shed.as_ref().filter(|_| self.is_checkpoint_waiting)
            && store.append_past_limit(record, resume)?
        {
            self.shed = None;
        }
        if store.has_unsynced() {
            self.options.pace.while_syncing(|| store.sync())?;
        }
        match store.has_unsynced() {
            true => self
                .receipts
                .values_mut()
                .for_each(|receipt| receipt.due = None),
            false => {
                (std::mem::take(&mut self.receipts).into_values()).for_each(Receipt::confirm);
                for (notice, seq) in self.notices.extract_if(.., |_| self.shed.is_none()) {
                    notice.send_replace(Some(seq));
                }
            }
        }
        Ok(())
    }

    /// Makes all that has been received durable, as the edge stops.
    pub fn finish(&mut self, store: &mut EdgeStore<FileDisk>) -> anyhow::Result<()> {
        self.is_checkpoint_waiting = true;
        self.sync(store)?;
        Ok(self.live.iter_mut().try_for_each(LiveInput::store_unread)?)
    }

    pub fn awaits_sync(&self) -> bool {
        let may_notify = self.shed.is_none() || self.is_checkpoint_waiting;
        !self.receipts.is_empty() || (may_notify && !self.notices.is_empty())
    }

    pub fn hold_if_full(&self, store: &EdgeStore<FileDisk>) {
        (self.feed).set_held(self.when_full == WhenFull::Block && store.spool().is_full());
    }

    fn spool(
        &mut self,
        store: &mut EdgeStore<FileDisk>,
        mut batch: EncodedBatch,
    ) -> anyhow::Result<()> {
        let is_end =
            |&(table, watermark): &(_, i64)| table == batch.record.table && watermark == i64::MAX;
        let ends = batch.record.watermarks.iter().any(is_end);
        let is_bare =
            batch.record.rows == 0 && batch.rejected == 0 && batch.receipt.is_none() && !ends;
        let may_wait = is_bare && !self.is_attached;
        // The end of a table's input is never shed: windows wait for it.
        let must_keep = !is_bare && (self.when_full == WhenFull::Block || ends);
        let spooled = match batch.notice {
            Some(_) if must_keep => store.append_past_limit(&batch.record, &batch.resume)?,
            _ => !may_wait && store.append(&batch.record, &batch.resume)?,
        };
        self.hold_if_full(store);
        // Any later batch has later watermarks.
        self.unsent = None;
        if !spooled && must_keep {
            self.held = Some(Reading::Batch(batch));
            return Ok(());
        }
        if spooled {
            self.shed = None;
        } else if batch.notice.is_some() && (!is_bare || self.shed.is_some()) {
            let record = Record {
                rows: 0,
                columns: Default::default(),
                ..batch.record.clone()
            };
            self.shed = Some((record, batch.resume.clone()));
        }
        let seq = store.spool().next_seq().saturating_sub(1);
        (self.notices).extend(batch.notice.take().map(|notice| (notice, seq)));
        if !spooled && is_bare {
            self.unsent = Some(batch);
            return Ok(());
        }
        let rows = self.rows_of(&batch.table);
        *(if spooled {
            &mut rows.accepted
        } else {
            &mut rows.shed
        }) += u64::from(batch.record.rows);
        rows.late += batch.late;
        rows.rejected += batch.rejected;
        if let Some(reason) = &batch.rejection_reason {
            (self.rejections).note(self.start.elapsed(), &batch.table, reason);
        }
        self.receipts.extend(batch.receipt);
        Ok(())
    }

    pub fn totals(&mut self) -> RowTotals {
        RowTotals {
            late: self.rows.values().map(|rows| rows.late).sum(),
            rejected: self.rows.values().map(|rows| rows.rejected).sum(),
            rejection: (self.rejections).latest(self.start.elapsed(), self.wall.now()),
            ..RowTotals::default()
        }
    }

    fn rows_of(&mut self, table: &str) -> &mut TableRows {
        let new = || TableRows {
            table: table.to_owned(),
            ..TableRows::default()
        };
        self.rows.entry(table.to_owned()).or_insert_with(new)
    }

    /// Starts or stops the reader, as the job requires.
    pub fn follow_job(&mut self, store: &EdgeStore<FileDisk>) -> anyhow::Result<()> {
        if self.closing {
            return Ok(());
        }
        self.options.pace.set_prompt(self.feed.is_open());
        self.wall.set_stands_alone(self.feed.is_open());
        if let Some(text) = store
            .job()
            .filter(|text| self.job.as_ref().is_none_or(|job| job.sql() != *text))
        {
            let job = sql::compile(text).context("this edge cannot read the cloud's job")?;
            let changed = self
                .job
                .as_ref()
                .is_some_and(|old| self.reads_otherwise(old, &job));
            if let (Stage::Reading(reader), true) = (&self.stage, changed) {
                reader.ask_to_stop();
            }
            for table in self
                .fed_tables(&job)
                .map(|table| table.name.clone())
                .collect::<Vec<_>>()
            {
                self.rows_of(&table);
            }
            self.job = Some(Arc::new(job));
        }
        self.is_job_unfit &= !store.has_heard_job();
        let job = self.job.clone().filter(|_| !self.is_job_unfit);
        match (&self.stage, job) {
            (Stage::Closed | Stage::AwaitingJob, Some(job)) => {
                let (live, resume) = (
                    std::mem::take(&mut self.live),
                    store.resume().map(<[u8]>::to_vec),
                );
                let (wall, feed) = (self.wall.clone(), self.feed.clone());
                let reader = Reader::start(job, self.options.clone(), live, resume, wall, feed);
                self.stage = Stage::Reading(reader?);
            }
            (Stage::Closed, None) => {
                let live = std::mem::take(&mut self.live);
                self.stage = Stage::Keeping(Reader::keep_unread(live, self.sync_interval)?);
            }
            (Stage::Keeping(reader), Some(_)) => reader.ask_to_stop(),
            _ => {}
        }
        Ok(())
    }

    /// A silent source must tell its time as often as the new windows need.
    fn reads_otherwise(&self, old: &Job, new: &Job) -> bool {
        let inputs = || self.options.inputs.iter().filter(|input| input.is_live());
        let has_new_cadence = |table: &Table| {
            inputs().any(|input| input.feeds(table))
                && Cadence::of(old, table) != Cadence::of(new, table)
        };
        !self.fed_tables(old).eq(self.fed_tables(new)) || self.fed_tables(new).any(has_new_cadence)
    }

    fn fed_tables<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Table> {
        job.tables()
            .iter()
            .filter(|table| self.options.inputs.iter().any(|input| input.feeds(table)))
    }
}

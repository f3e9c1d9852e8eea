//! Moves an edge's input into its spool, and follows changes of job.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use tracing::warn;

use super::reader::{Parcel, Reader, Reading};
use super::station::Station;
use crate::connectors::{IntakeOptions, Receipt, WallClock};
use crate::graph::{Job, Table};
use crate::protocol::status::TableRows;
use crate::sql;
use crate::store::FileDisk;

/// What to do with new rows while the spool or the disk is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum WhenFull {
    /// Stop reading until there is room
    #[default]
    Block,
    /// Drop new rows, and count them
    Shed,
}

enum Stage {
    /// The job's inputs have yet to be opened.
    Closed,
    Reading(Reader),
    /// The stored job does not fit the inputs, but the cloud may have a newer one.
    AwaitingCloud,
    Ended,
}

pub struct Inlet {
    options: IntakeOptions,
    when_full: WhenFull,
    pub wall: WallClock,
    job: Option<Arc<Job>>,
    stage: Stage,
    closing: bool,
    /// Waiting for room in the spool.
    held: Option<Parcel>,
    /// A watermark without rows, kept out of the spool while there is no link to send it on.
    unsent: Option<Parcel>,
    /// For batches that have been spooled, but not yet synced.
    receipts: Vec<Receipt>,
    pub rows: BTreeMap<String, TableRows>,
}

impl Inlet {
    pub fn new(options: IntakeOptions, when_full: WhenFull) -> Self {
        Inlet {
            options,
            when_full,
            wall: WallClock::default(),
            job: None,
            stage: Stage::Closed,
            closing: false,
            held: None,
            unsent: None,
            receipts: Vec::new(),
            rows: BTreeMap::new(),
        }
    }

    /// Never finishes while there is nothing to read, or no room for it.
    pub async fn recv(&mut self) -> Reading {
        match &mut self.stage {
            Stage::Reading(reader) if self.held.is_none() => reader.recv().await,
            _ => std::future::pending().await,
        }
    }

    /// Stops the source. What it has read is still spooled.
    pub fn close(&mut self) {
        self.closing = true;
        if let Stage::Reading(reader) = &self.stage {
            reader.ask_to_stop();
        }
    }

    pub fn is_reading(&self) -> bool {
        matches!(self.stage, Stage::Reading(_))
    }

    /// Spools what is waiting, up to `limit` batches.
    pub fn pump(&mut self, station: &mut Station<FileDisk>, limit: usize) -> anyhow::Result<()> {
        self.follow_job(station)?;
        if let Some(parcel) = self.held.take() {
            self.spool(station, parcel)?;
        }
        if let Some(parcel) = self.unsent.take() {
            self.spool(station, parcel)?;
        }
        for _ in 0..limit {
            let (Stage::Reading(reader), None) = (&mut self.stage, &self.held) else {
                break;
            };
            let Some(reading) = reader.try_recv() else {
                break;
            };
            self.take(station, reading)?;
        }
        station.set_input_ended(matches!(self.stage, Stage::Ended));
        Ok(())
    }

    pub fn take(
        &mut self,
        station: &mut Station<FileDisk>,
        reading: Reading,
    ) -> anyhow::Result<()> {
        match reading {
            Reading::Parcel(parcel) => self.spool(station, parcel)?,
            Reading::Ended => self.stage = Stage::Ended,
            Reading::Stopped => self.stage = Stage::Closed,
            Reading::Failed(error) if error.is_usage() && !station.has_heard_job() => {
                warn!("waiting for the cloud's job, because with the stored one: {error}");
                self.stage = Stage::AwaitingCloud;
            }
            Reading::Failed(error) => {
                self.sync(station)?;
                return Err(error.into());
            }
        }
        Ok(())
    }

    /// Syncs the spool, and only then lets senders discard their copies.
    pub fn sync(&mut self, station: &mut Station<FileDisk>) -> anyhow::Result<()> {
        if station.has_unsynced() {
            self.options.pace.while_syncing(|| station.sync())?;
        }
        if !station.has_unsynced() {
            self.receipts.drain(..).for_each(Receipt::confirm);
        }
        Ok(())
    }

    fn spool(&mut self, station: &mut Station<FileDisk>, parcel: Parcel) -> anyhow::Result<()> {
        let is_end =
            |&(table, watermark): &(_, i64)| table == parcel.record.table && watermark == i64::MAX;
        let ends = parcel.record.watermarks.iter().any(is_end);
        let is_bare = parcel.record.rows == 0
            && parcel.late + parcel.rejected == 0
            && parcel.receipt.is_empty()
            && !ends;
        let may_wait = is_bare && !station.edge.is_attached();
        let spooled = !may_wait && station.append(&parcel.record, &parcel.resume)?;
        // Any later parcel has later watermarks.
        self.unsent = None;
        if !spooled && is_bare {
            self.unsent = Some(parcel);
            return Ok(());
        }
        // The end of a table's input is never shed: windows wait for it.
        if !spooled && (self.when_full == WhenFull::Block || ends) {
            self.held = Some(parcel);
            return Ok(());
        }
        let rows = self.rows_of(&parcel.table);
        *(if spooled {
            &mut rows.accepted
        } else {
            &mut rows.shed
        }) += u64::from(parcel.record.rows);
        rows.late += parcel.late;
        rows.rejected += parcel.rejected;
        if !parcel.receipt.is_empty() {
            self.receipts.push(parcel.receipt);
        }
        Ok(())
    }

    fn rows_of(&mut self, table: &str) -> &mut TableRows {
        let new = || TableRows {
            table: table.to_owned(),
            ..TableRows::default()
        };
        self.rows.entry(table.to_owned()).or_insert_with(new)
    }

    fn follow_job(&mut self, station: &Station<FileDisk>) -> anyhow::Result<()> {
        let Some(text) = station.job().filter(|_| !self.closing) else {
            return Ok(());
        };
        if self.job.as_ref().is_none_or(|job| job.sql() != text) {
            let job = sql::compile(text).context("this edge cannot read the cloud's job")?;
            let changed = self
                .job
                .as_ref()
                .is_some_and(|old| !self.fed_tables(old).eq(self.fed_tables(&job)));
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
        let may_open = match self.stage {
            // A broker would send a new connection all that the old one has yet to confirm.
            Stage::Closed => self.receipts.is_empty(),
            Stage::AwaitingCloud => station.has_heard_job(),
            Stage::Reading(_) | Stage::Ended => false,
        };
        if let Some(job) = self.job.clone().filter(|_| may_open) {
            let resume = station.resume().map(<[u8]>::to_vec);
            self.stage = Stage::Reading(Reader::start(
                job,
                self.options.clone(),
                resume,
                self.wall.clone(),
            )?);
        }
        Ok(())
    }

    fn fed_tables<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Table> {
        job.tables()
            .iter()
            .filter(|table| self.options.inputs.iter().any(|input| input.feeds(table)))
    }
}

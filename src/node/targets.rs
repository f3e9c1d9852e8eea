//! Takes a global part's results to their sinks and to the checkpoint thread. The cloud has one of
//! these, and so has an edge with queries of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use fogline_connectors::{Deliveries, DeliveryOptions, OpenedSinks};
use fogline_plan::engine::{Change, Global};
use fogline_plan::graph::Job;
use fogline_protocol::cloud::DueCheckpoint;
use fogline_protocol::job_change::Revision;
use fogline_store::FileDisk;
use tokio::sync::mpsc;
use tracing::warn;

use super::cloud::checkpoint_store::{CheckpointStore, PendingCheckpoint};
use super::cloud::writer::{RepairOutput, Writer};
use super::results::{Results, late};

/// No windows close while results of this size wait for a checkpoint, and no more rows are taken.
const MAX_WAITING_BYTES: usize = 16_000_000;

/// Nor are they while this much waits for the journal.
const MAX_UNSAVED_BYTES: u64 = 64_000_000;

const LATE_WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Targets {
    pub writer: Writer,
    pub repaired: mpsc::Receiver<RepairOutput>,
    /// What the next checkpoint will hold.
    pub results: Results,
    pub sinks: Deliveries,
    late_file: PathBuf,
    next_late_warning: Instant,
}

impl Targets {
    /// `out` is the folder of results.
    pub fn start(
        store: CheckpointStore<FileDisk>,
        revision: &Revision,
        delivery: DeliveryOptions,
        data_dir: &Path,
        out: &Path,
    ) -> anyhow::Result<Self> {
        let mut results = Results::default();
        results.change_job(revision);
        let mut sinks = Deliveries::start(&revision.loaded.job, delivery)?;
        let saved = store.sinks();
        for (query, keys) in saved.keys {
            if !results.reset.contains(&query) {
                sinks.resume_keys(&query, keys);
            }
        }
        let unsent = saved.tables.unsent();
        for (query, pieces) in unsent.context("the checkpoint's rows for a table are damaged")? {
            sinks.send_to_table(&query, pieces)?;
        }
        let (writer, repaired) = Writer::start(store, data_dir.to_owned())?;
        Ok(Targets {
            writer,
            repaired,
            results,
            sinks,
            late_file: out.join(late::FILE),
            next_late_warning: Instant::now(),
        })
    }

    /// New rows leave at once as messages. All else waits for a checkpoint.
    pub fn add(&mut self, global: &mut Global, changes: Vec<(usize, Change)>) {
        for (index, change) in changes {
            if let Change::Append(rows) = &change {
                let query = &global.job().queries()[index];
                (self.sinks).send(&query.name, &query.schema, rows);
            }
            self.results.add(global, index, change);
        }
        self.results.add_set_aside(global);
    }

    pub fn has_room(&self) -> bool {
        self.results.bytes() < MAX_WAITING_BYTES
    }

    /// `unsaved` bytes of rows wait for the journal.
    pub fn wants_checkpoint(&self, unsaved: u64) -> bool {
        self.results.bytes() >= MAX_WAITING_BYTES / 2 || unsaved >= MAX_UNSAVED_BYTES / 8
    }

    pub fn takes_rows(&self, unsaved: u64) -> bool {
        self.has_room() && unsaved < MAX_UNSAVED_BYTES && !self.sinks.is_full()
    }

    /// To be followed by the new job's first checkpoint.
    pub fn change_job(&mut self, revision: &Revision, sinks: OpenedSinks) -> std::io::Result<()> {
        self.results.change_job(revision);
        self.sinks.change_job(&revision.loaded.job, sinks)
    }

    /// Adds the results so far to a checkpoint.
    pub fn seal(&mut self, job: Arc<Job>, due: DueCheckpoint) -> PendingCheckpoint {
        let mut results = std::mem::take(&mut self.results);
        results.keys = self.sinks.keys();
        if !results.late.is_empty() {
            self.warn_of_late_rows();
        }
        PendingCheckpoint { job, due, results }
    }

    pub fn save(&mut self, pending: PendingCheckpoint) {
        self.writer.save(pending, self.sinks.barrier());
    }

    pub fn warn_of_late_rows(&mut self) {
        if Instant::now() >= self.next_late_warning {
            self.next_late_warning = Instant::now() + LATE_WARNING_INTERVAL;
            let file = self.late_file.display();
            warn!("rows have come too late to be counted; they are listed in {file}");
        }
    }
}

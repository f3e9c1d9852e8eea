//! The cloud's disk: checkpoints, and the result files that follow them exactly once.

use std::sync::Arc;

use fogline_operators::Batch;
use serde::{Deserialize, Serialize};

use crate::connectors::csv;
use crate::graph::{Job, Query};
use crate::protocol::checkpoint::Checkpoint;
use crate::protocol::encoding;
use crate::store::{Disk, Document, Outbox, OutboxState, StoreError};

/// The body of the checkpoint file.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub checkpoint: Checkpoint,
    pub outbox: OutboxState,
    /// The text of `--job` when it was last applied, which tells whether it has been edited.
    pub job_file: Option<String>,
}

/// A checkpoint, and the results that came about since the one before.
pub struct Consignment {
    pub job: Arc<Job>,
    pub checkpoint: Checkpoint,
    pub results: Vec<(usize, Batch)>,
}

pub struct Archive<D> {
    disk: D,
    outbox: Outbox<D>,
    pub job_file: Option<String>,
    /// Staged, but not yet saved and committed.
    unfinished: Option<Checkpoint>,
}

impl<D: Disk> Archive<D> {
    /// Gives the last checkpoint, after writing whatever results of it a crash cut short.
    pub fn open(mut disk: D, out: D) -> Result<(Self, Option<Checkpoint>), StoreError> {
        let body = Document::load(&mut disk, Document::Checkpoint)?;
        let stored = body
            .map(|body| encoding::decode::<Stored>(&body))
            .transpose();
        let stored = stored.map_err(|error| StoreError::Damaged {
            path: disk.path("checkpoint"),
            reason: error.to_string(),
        })?;
        let (checkpoint, outbox, job_file) = match stored {
            Some(stored) => (Some(stored.checkpoint), stored.outbox, stored.job_file),
            None => (None, OutboxState::default(), None),
        };
        Ok((
            Archive {
                disk,
                outbox: Outbox::open(out, outbox)?,
                job_file,
                unfinished: None,
            },
            checkpoint,
        ))
    }

    /// Makes the next checkpoint start this query's file afresh.
    pub fn restart(&mut self, query: &Query) {
        self.outbox.forget(&file_name(query));
    }

    /// To be followed by [`finish`](Self::finish) until that succeeds.
    pub fn stage(
        &mut self,
        Consignment {
            job,
            checkpoint,
            results,
        }: Consignment,
    ) {
        let names: Vec<String> = job.queries().iter().map(file_name).collect();
        let cancelled = self
            .outbox
            .files()
            .filter(|file| !names.iter().any(|name| name == file));
        for file in cancelled.map(str::to_owned).collect::<Vec<_>>() {
            self.outbox.forget(&file);
        }
        let mut text = Vec::new();
        for (query, name) in job.queries().iter().zip(&names) {
            text.clear();
            csv::write_header(&query.schema, &mut text);
            self.outbox.begin(name, &text);
        }
        for (query, batch) in results {
            text.clear();
            csv::write_rows(&job.queries()[query].schema, &batch, &mut text);
            self.outbox.stage(&names[query], &text);
        }
        self.unfinished = Some(checkpoint);
    }

    /// Saves the checkpoint with the rows in it, and only then appends them to their files.
    pub fn finish(&mut self) -> Result<(), StoreError> {
        if let Some(checkpoint) = &self.unfinished {
            let stored = Stored {
                checkpoint: checkpoint.clone(),
                outbox: self.outbox.state(),
                job_file: self.job_file.clone(),
            };
            Document::save(
                &mut self.disk,
                Document::Checkpoint,
                &encoding::encode(&stored),
            )?;
            self.unfinished = None;
        }
        self.outbox.commit()
    }
}

fn file_name(query: &Query) -> String {
    format!("{}.csv", query.name)
}

//! The cloud's disk: checkpoints, and the result files that follow them exactly once.

use std::collections::BTreeSet;
use std::sync::Arc;

use fogline_operators::Batch;

use super::hand_off::{HandOffError, LaneLog, LaneWriter, LanesState};
use super::parts::{self, Parts};
use super::results::Results;
use super::stored::Stored;
use fogline_base::encoding;
use fogline_connectors::{Lines, file_name};
use fogline_plan::graph::{FileFormat, Job, Query, Target};
use fogline_protocol::checkpoint::Checkpoint;
use fogline_store::{Disk, Document, Outbox, StoreError};

/// A checkpoint, and the results that came about since the one before.
pub struct PendingCheckpoint {
    pub job: Arc<Job>,
    pub checkpoint: Checkpoint,
    pub results: Results,
}

pub struct CheckpointStore<D> {
    disk: D,
    outbox: Outbox<D>,
    parts: Parts<D>,
    pub job_file: Option<String>,
    /// The checkpoint's, until [`hand_off`](Self::hand_off) takes them.
    saved_lanes: LanesState,
    lanes: Option<LaneWriter>,
    /// Staged, but not yet saved and committed.
    unfinished: Option<Checkpoint>,
}

impl<D: Disk + Clone> CheckpointStore<D> {
    /// Gives the last checkpoint, after writing whatever results of it a crash cut short.
    pub fn open(mut disk: D, out: D) -> Result<(Self, Option<Checkpoint>), StoreError> {
        let body = Document::load(&mut disk, Document::Checkpoint)?;
        let stored = Stored::decode(&disk, body)?;
        let (checkpoint, outbox, last_parts, job_file, saved_lanes) = match stored {
            Some(stored) => (
                Some(stored.checkpoint),
                stored.outbox,
                stored.last_parts,
                stored.job_file,
                stored.lanes,
            ),
            None => Default::default(),
        };
        Ok((
            CheckpointStore {
                parts: Parts::new(out.clone(), last_parts),
                outbox: Outbox::open(out, disk.clone(), outbox)?,
                disk,
                job_file,
                saved_lanes,
                lanes: None,
                unfinished: None,
            },
            checkpoint,
        ))
    }

    /// From now on lanes are written to `log`, and no result files.
    pub fn hand_off(&mut self, log: Box<dyn LaneLog>, job: &Job) -> Result<(), HandOffError> {
        self.lanes = Some(LaneWriter::open(
            log,
            job,
            std::mem::take(&mut self.saved_lanes),
        )?);
        Ok(())
    }

    /// To be followed by [`finish`](Self::finish) until that succeeds.
    pub fn stage(&mut self, pending: PendingCheckpoint) -> Result<(), StoreError> {
        if let Some(lanes) = &mut self.lanes {
            lanes.stage(&pending.job, &pending.results.lanes);
            self.unfinished = Some(pending.checkpoint);
            return Ok(());
        }
        let Results { rows, fresh, .. } = &pending.results;
        // A query that has been cancelled keeps its file until its last rows are in it.
        let queries = pending.job.queries();
        let going_on = queries.iter().filter(|query| !fresh.contains(&query.name));
        let with_rows = rows.values().map(|(query, _)| query);
        let kept: BTreeSet<_> = going_on.chain(with_rows).filter_map(lasting_file).collect();
        let known: Vec<_> = self.outbox.files().map(str::to_owned).collect();
        for file in known.iter().filter(|file| !kept.contains(*file)) {
            self.outbox.forget(file);
        }
        for (query, batches) in rows.values() {
            self.stage_rows(query, batches)?;
            match query.target {
                _ if !fresh.contains(&query.name) => {}
                Target::File(FileFormat::Parquet) => {
                    self.parts.set_aside(&mut self.outbox, query)?
                }
                _ => self.outbox.set_aside(lasting_file(query).as_slice())?,
            }
        }
        for query in queries {
            self.stage_rows(query, &[])?;
        }
        self.unfinished = Some(pending.checkpoint);
        Ok(())
    }

    fn stage_rows(&mut self, query: &Query, batches: &[Batch]) -> Result<(), StoreError> {
        let Target::File(format) = query.target else {
            return Ok(());
        };
        let Some(lines) = Lines::new(format, &query.schema) else {
            return self.parts.stage(&mut self.outbox, query, batches);
        };
        let file = file_name(&query.name, format);
        self.outbox.begin(&file, &lines.header())?;
        for batch in batches {
            self.outbox.stage(&file, &lines.rows(batch));
        }
        Ok(())
    }

    /// Saves the checkpoint with the rows in it, and only then appends them to their files.
    pub fn finish(&mut self) -> Result<(), StoreError> {
        if let Some(checkpoint) = &self.unfinished {
            let stored = Stored {
                checkpoint: checkpoint.clone(),
                outbox: self.outbox.state(),
                last_parts: self.parts.last.clone(),
                job_file: self.job_file.clone(),
                lanes: self
                    .lanes
                    .as_ref()
                    .map(LaneWriter::state)
                    .unwrap_or_default(),
            };
            Document::save(
                &mut self.disk,
                Document::Checkpoint,
                &encoding::encode(&stored),
            )?;
            self.unfinished = None;
        }
        self.lanes.as_mut().map(LaneWriter::commit).transpose()?;
        self.outbox.commit()
    }
}

/// The file by which the outbox knows `query` from one checkpoint to the next.
fn lasting_file(query: &Query) -> Option<String> {
    match query.target {
        Target::File(FileFormat::Parquet) => Some(parts::first(&query.name)),
        Target::File(format) => Some(file_name(&query.name, format)),
        Target::Connector(_) => None,
    }
}

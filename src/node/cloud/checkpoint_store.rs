//! The cloud's disk: the journal, checkpoints, and the result files that follow them exactly once.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::hand_off::{HandOffError, LaneLog, LaneWriter, LanesState};
use super::latest_log::LatestLog;
use super::result_files::{ResultFiles, Staged};
use super::stored::{self, JOB_PREFIX, ROSTER_PREFIX, Resumed, Stored, StoredJob, StoredSinks};
use crate::node::journal::JournalWriter;
use crate::node::results::Results;
use crate::node::results::parts::Parts;
use crate::observe::{CommitLock, LatestResults};
use fogline_base::encoding;
use fogline_connectors::RowKeys;
use fogline_plan::engine::History;
use fogline_plan::graph::Job;
use fogline_protocol::checkpoint::{Checkpoint, Roster};
use fogline_protocol::cloud::DueCheckpoint;
use fogline_store::{Disk, Document, JournalReader, JournalState, Outbox, StoreError};

/// A checkpoint, and the changes to results that came about since the one before.
pub struct PendingCheckpoint {
    pub job: Arc<Job>,
    /// Its repairs are not the store's affair.
    pub due: DueCheckpoint,
    pub results: Results,
}

/// The data directory, the journal's folder in it, and the folder of results.
#[derive(Clone, Default)]
pub struct Disks<D> {
    pub data: D,
    pub journal: D,
    pub out: D,
}

pub struct CheckpointStore<D> {
    disk: D,
    journal: JournalWriter<D>,
    files: ResultFiles<D>,
    keys: BTreeMap<String, RowKeys>,
    /// The text of `--job` when it was last applied.
    pub job_file: Option<String>,
    /// What the journal's folder has of the job, after the number of that file.
    job: (u64, Option<StoredJob>),
    /// The same of the fogs.
    roster: (u64, Roster),
    latest: LatestLog,
    keeps_latest: bool,
    /// The checkpoint's, until [`hand_off`](Self::hand_off) takes them.
    saved_lanes: LanesState,
    lanes: Option<LaneWriter>,
    /// Staged, but not yet saved and committed.
    unfinished: Option<(Checkpoint, History, JournalState)>,
    pub commits: CommitLock,
}

impl<D: Disk + Clone> CheckpointStore<D> {
    /// Gives the last checkpoint, after writing whatever results of it a crash cut short.
    pub fn open(mut disks: Disks<D>) -> Result<(Self, Option<Resumed>), StoreError> {
        let body = Document::load(&mut disks.data, Document::Checkpoint)?;
        let (mut stored, resumed) = stored::read(&disks.data, &mut disks.journal, body)?.unzip();
        let stored = stored.take().unwrap_or_default();
        // A correction may have been sent under the next revision, and then lost in a crash.
        let revisions = stored.revisions.into_iter();
        let revisions = revisions.map(|(query, last)| (query, last.saturating_add(1)));
        let roster = resumed.as_ref().map(|own| own.checkpoint.fogs.clone());
        let rosters = stored.journal.numbered_blobs(ROSTER_PREFIX);
        let store = CheckpointStore {
            roster: (
                rosters.last().copied().unwrap_or(0),
                roster.unwrap_or_default(),
            ),
            latest: LatestLog::open(&mut disks.journal, &stored.journal),
            keeps_latest: false,
            journal: JournalWriter::open(disks.journal.clone(), stored.journal, &stored.history)?,
            files: ResultFiles {
                digests: Default::default(),
                parts: Parts::new(disks.out.clone(), stored.last_parts),
                outbox: Outbox::open(disks.out, disks.data.clone(), disks.journal, stored.outbox)?,
                revisions: revisions.collect(),
                tables: stored.sinks.tables,
            },
            keys: stored.sinks.keys,
            disk: disks.data,
            job_file: resumed
                .as_ref()
                .and_then(|resumed| resumed.job_file.clone()),
            job: (stored.job, None),
            saved_lanes: stored.lanes,
            lanes: None,
            unfinished: None,
            commits: CommitLock::default(),
        };
        Ok((store, resumed))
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

    /// From now on each query's latest rows are kept too, for the dashboard.
    pub fn keep_latest(&mut self) -> LatestResults {
        self.keeps_latest = true;
        self.latest.shown()
    }

    /// As of the last checkpoint.
    pub fn sinks(&self) -> StoredSinks {
        StoredSinks {
            keys: self.keys.clone(),
            tables: self.files.tables.clone(),
        }
    }

    /// It sees all that has been staged.
    pub fn reader(&mut self) -> Result<JournalReader<D>, StoreError> {
        self.journal.files.reader()
    }

    /// To be followed by [`finish`](Self::finish) until that succeeds.
    pub fn stage(&mut self, pending: PendingCheckpoint) -> Result<Staged, StoreError> {
        let PendingCheckpoint { job, due, results } = pending;
        let history = self.journal.add(due.global, due.retention, due.wall)?;
        let earlier_tables = self.files.tables.begin(due.wall);
        self.keys.clone_from(&results.keys);
        if self.keeps_latest {
            self.latest.stage(&mut self.journal.files, &job, &results)?;
        }
        if self.roster.1 != due.checkpoint.fogs {
            self.roster = (self.roster.0.wrapping_add(1), due.checkpoint.fogs.clone());
            let body = encoding::encode(&self.roster.1);
            self.replace_blob(ROSTER_PREFIX, self.roster.0, &body)?;
        }
        let staged = match &mut self.lanes {
            Some(lanes) => {
                let (lines, set_aside) = lanes.stage(&job, results.lanes);
                self.files.list_late(&lines)?;
                Staged {
                    set_aside,
                    ..Staged::default()
                }
            }
            None => self.files.stage(&mut self.journal, &job, &results)?,
        };
        self.stage_job((due.checkpoint.job.clone(), self.job_file.clone()))?;
        self.unfinished = Some((due.checkpoint, history, self.journal.files.sync()?));
        Ok(Staged {
            earlier_tables,
            ..staged
        })
    }

    /// With its lookup tables it can be large, so it is written only when it has changed.
    fn stage_job(&mut self, job: StoredJob) -> Result<(), StoreError> {
        let (number, stored) = &mut self.job;
        if stored.as_ref() == Some(&job) {
            return Ok(());
        }
        *number = number.wrapping_add(1);
        let (number, body) = (*number, encoding::encode(stored.insert(job)));
        self.replace_blob(JOB_PREFIX, number, &body)
    }

    fn replace_blob(&mut self, prefix: &str, number: u64, body: &[u8]) -> Result<(), StoreError> {
        let files = &mut self.journal.files;
        files.keep_blobs(|other| !other.starts_with(prefix));
        files.write_blob(&format!("{prefix}{number}"), body)
    }

    /// Saves the checkpoint with the rows in it, and only then writes them to their files.
    pub fn finish(&mut self) -> Result<(), StoreError> {
        if let Some((checkpoint, history, journal)) = self.unfinished.clone() {
            let stored = Stored {
                checkpoint,
                job: self.job.0,
                history,
                journal,
                outbox: self.files.outbox.state(),
                last_parts: self.files.parts.last.clone(),
                revisions: self.files.revisions.clone(),
                sinks: self.sinks(),
                lanes: self
                    .lanes
                    .as_ref()
                    .map(LaneWriter::state)
                    .unwrap_or_default(),
            };
            Document::save(&mut self.disk, Document::Checkpoint, &stored.encode())?;
            self.unfinished = None;
        }
        self.journal.files.remove_obsolete()?;
        self.lanes.as_mut().map(LaneWriter::commit).transpose()?;
        self.commits.commit(|| self.files.outbox.commit())
    }
}

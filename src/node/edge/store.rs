//! What an edge keeps on disk, and how that follows its side of the protocol. The real node and the
//! simulator both drive it.
//!
//! Only `append`, `sync` and `write_changes` can wait for a sync, so a driver may run those on another
//! thread while it keeps the link alive.

use std::time::Duration;

use bytes::Bytes;
use tracing::{error, info, warn};

use super::conversion::Converter;
use super::declarations::Declarations;
use fogline_base::encoding;
use fogline_plan::graph::Job;
use fogline_protocol::edge::{Edge, EdgeEvent};
use fogline_protocol::frame::Reason;
use fogline_protocol::loaded_job::LoadedJob;
use fogline_protocol::message::{JobText, Record};
use fogline_protocol::sample::RecentRows;
use fogline_sql::{self as sql, SqlError};
use fogline_store::{Damage, Disk, Document, Spool, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum EdgeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this edge is refused: {0}")]
    Refused(Reason),
    #[error("this edge cannot read the cloud's job: {0}")]
    Job(SqlError),
}

pub struct EdgeStore<D> {
    disk: D,
    spool: Spool<D>,
    job: Option<String>,
    /// Those that the job's edge part reads, if they have come in this run.
    lookups: Vec<(String, Bytes)>,
    jobs_taken: u64,
    /// False if all of the job's queries run at the edge.
    is_for_cloud: bool,
    heard_job: bool,
    /// Whether the job is the cloud's, and so on disk or about to be.
    is_job_stored: bool,
    is_job_unsaved: bool,
    declarations: Declarations,
    converter: Converter,
    recent: RecentRows,
    /// Batches under this are from before this run.
    first_seq: u64,
    /// The cloud has every batch through this one.
    acknowledged: u64,
    /// The edge's own queries would need the batches after this one again, if they were restarted.
    pub needed_after: Option<u64>,
    resume: Option<Vec<u8>>,
    cloud_time: Option<i64>,
    unsynced: bool,
    disk_full: bool,
    input_ended: bool,
    damaged_batches: u64,
}

fn is_for_cloud(job: &Job) -> bool {
    !job.queries().is_empty() || job.edge_part().is_none()
}

impl<D: Disk + Clone> EdgeStore<D> {
    /// `fresh_id` becomes the spool's id if the disk has none.
    pub fn open(mut disk: D, spool_limit: u64, fresh_id: u64) -> Result<Self, StoreError> {
        let (spool, recovery) = Spool::open(disk.clone(), spool_limit, fresh_id)?;
        let job = match Document::load(&mut disk, Document::Job) {
            Ok(job) => job.and_then(|sql| String::from_utf8(sql.body).ok()),
            Err(error @ StoreError::Damaged { .. }) => {
                warn!("waiting for the cloud to send the job again, because {error}");
                None
            }
            Err(error) => return Err(error),
        };
        let mut declarations = Declarations::load(&mut disk)?;
        // Nothing is spooled under a job that does not compile, and its reader says what is wrong.
        let compiled = job.as_deref().and_then(|text| sql::compile(text).ok());
        compiled.iter().for_each(|job| declarations.add(job));
        let mut store = EdgeStore {
            declarations,
            converter: Converter::default(),
            recent: RecentRows::default(),
            first_seq: spool.next_seq(),
            disk,
            spool,
            is_job_stored: job.is_some(),
            jobs_taken: u64::from(job.is_some()),
            job,
            lookups: Vec::new(),
            is_for_cloud: compiled.as_ref().is_none_or(is_for_cloud),
            heard_job: false,
            is_job_unsaved: false,
            acknowledged: 0,
            needed_after: None,
            resume: recovery.resume,
            cloud_time: None,
            unsynced: false,
            disk_full: false,
            input_ended: false,
            damaged_batches: 0,
        };
        store.report(recovery.damage);
        Ok(store)
    }

    /// The last job that the cloud sent, in this run or an earlier one.
    pub fn job(&self) -> Option<&str> {
        self.job.as_deref()
    }

    /// For an edge that has never had a job from the cloud. It is not stored.
    pub fn start_with(&mut self, job: &LoadedJob) {
        if self.job.is_none() {
            self.declarations.add(&job.job);
            self.is_for_cloud = is_for_cloud(&job.job);
            let JobText { sql, lookups } = job.to_text();
            (self.job, self.lookups, self.jobs_taken) = (Some(sql), lookups, 1);
        }
    }

    pub fn lookups(&self) -> &[(String, Bytes)] {
        &self.lookups
    }

    /// It rises with every link, whether or not the job has changed.
    pub fn jobs_taken(&self) -> u64 {
        self.jobs_taken
    }

    pub(super) fn declarations(&self) -> &Declarations {
        &self.declarations
    }

    /// The next synced batch, as it was spooled.
    pub fn read_after(&mut self, seq: u64) -> Result<Option<(u64, Bytes)>, StoreError> {
        self.spool.read_after(seq)
    }

    /// Whether the job has come from the cloud in this run.
    pub fn has_heard_job(&self) -> bool {
        self.heard_job
    }

    /// What the source needs to go on after the last batch in the spool.
    pub fn resume(&self) -> Option<&[u8]> {
        self.resume.as_deref()
    }

    /// The cloud's clock, if it has been heard since the last call.
    pub fn take_cloud_time(&mut self) -> Option<i64> {
        self.cloud_time.take()
    }

    pub fn spool(&self) -> &Spool<D> {
        &self.spool
    }

    pub fn damaged_batches(&self) -> u64 {
        self.damaged_batches
    }

    pub fn conversion_failures(&self) -> u64 {
        self.converter.failures()
    }

    pub fn is_disk_full(&self) -> bool {
        self.disk_full
    }

    pub fn has_unsynced(&self) -> bool {
        self.unsynced
    }

    /// Whether it waits only for rows and messages, and for no timer but the heartbeat's.
    pub fn is_at_rest(&self) -> bool {
        !self.unsynced && !self.disk_full
    }

    /// Spools a batch, or returns false if there is no room for it yet.
    pub fn append(&mut self, record: &Record, resume: &[u8]) -> Result<bool, StoreError> {
        if self.spool.is_full() {
            return Ok(false);
        }
        self.append_past_limit(record, resume)
    }

    /// For the few batches that a checkpoint of the edge's own queries may wait for.
    pub fn append_past_limit(
        &mut self,
        record: &Record,
        resume: &[u8],
    ) -> Result<bool, StoreError> {
        let appended = (self.declarations.save(&mut self.disk))
            .and_then(|()| self.spool.append(&encoding::encode(record), resume))
            .map(drop);
        if self.unless_disk_full(appended)? {
            self.unsynced = true;
            self.resume = Some(resume.to_vec());
            self.recent.add(record);
        }
        Ok(!self.disk_full)
    }

    /// Commits every batch so far as one group. Only then may they be sent.
    pub fn sync(&mut self) -> Result<(), StoreError> {
        if self.unsynced {
            let synced = self.spool.sync();
            self.unsynced = !self.unless_disk_full(synced)?;
        }
        Ok(())
    }

    fn unless_disk_full(&mut self, outcome: Result<(), StoreError>) -> Result<bool, StoreError> {
        match (outcome, self.disk_full) {
            (Ok(()), false) => {}
            (Ok(()), true) => {
                info!("the disk has room again");
                self.disk_full = false;
            }
            (Err(error), _) if !error.is_full() => return Err(error),
            (Err(_), true) => {}
            (Err(error), false) => {
                warn!("input is held back: {error}");
                self.disk_full = true;
            }
        }
        Ok(!self.disk_full)
    }

    /// Whether waiting to sync would hold the input back, or its end.
    pub fn must_sync(&self) -> bool {
        self.input_ended || self.spool.is_full()
    }

    pub fn set_input_ended(&mut self, ended: bool) {
        self.input_ended = ended;
    }

    /// Does all that is due. Returns true once the input has ended and the cloud has all of it.
    pub fn step(&mut self, edge: &mut Edge, now: Duration) -> Result<bool, EdgeError> {
        edge.handle_timeout(now, self.spool.next_seq());
        for event in edge.poll_events() {
            match event {
                EdgeEvent::Job(job) => self.keep_job(job).map_err(EdgeError::Job)?,
                EdgeEvent::Trim(0) if self.spool.trimmed() > 0 => {
                    warn!(
                        "the cloud has none of the batches that were acknowledged before, which this spool no longer holds"
                    );
                }
                EdgeEvent::Trim(through) => self.trim(through),
                EdgeEvent::Time(micros) => self.cloud_time = Some(micros),
                EdgeEvent::Sample(request) => edge.send_sample(self.recent.sample(request)),
                EdgeEvent::Refused(reason) => return Err(EdgeError::Refused(reason)),
            }
        }
        self.send(edge)?;
        if !self.is_for_cloud && self.spool.is_filling() {
            self.trim(self.spool.synced());
        }
        let delivered = !self.unsynced && self.spool.trimmed() >= self.spool.synced();
        Ok(self.input_ended && delivered && edge.say_goodbye(now))
    }

    fn send(&mut self, edge: &mut Edge) -> Result<(), StoreError> {
        while let Some(after) = edge.wants_batch_after() {
            if let Some((seq, record)) = self.spool.read_after(after)? {
                edge.send_batch(seq, self.converter.convert(seq, record));
                continue;
            }
            if edge.is_checkpointed() {
                // Anything that is left is damaged, and must not fill the spool for ever.
                self.trim(self.spool.synced());
            } else if self.spool.is_filling() || (self.input_ended && !self.unsynced) {
                edge.ask_for_checkpoint();
            }
            break;
        }
        let damage = self.spool.take_damage();
        self.report(damage);
        Ok(())
    }

    fn trim(&mut self, through: u64) {
        self.acknowledged = self.acknowledged.max(through.min(self.spool.synced()));
    }

    fn trim_to(&self) -> Option<u64> {
        let through = self.acknowledged.min(self.spool.synced());
        Some(through.min(self.needed_after.unwrap_or(u64::MAX)))
            .filter(|&seq| seq > self.spool.trimmed())
    }

    /// Every link starts with the job, so no batch is sent before it can be converted for that one.
    fn keep_job(&mut self, JobText { sql: text, lookups }: JobText) -> Result<(), SqlError> {
        let is_new = self.job.as_ref() != Some(&text);
        if is_new || !self.heard_job {
            let job = sql::compile(&text)?;
            if self.spool.trimmed() >= self.first_seq {
                self.declarations.forget_earlier_runs();
            }
            self.declarations.add(&job);
            self.is_for_cloud = is_for_cloud(&job);
            self.converter.follow(&job, &self.declarations);
            self.recent.follow(&job);
        }
        self.is_job_unsaved |= is_new || !self.is_job_stored;
        (self.heard_job, self.is_job_stored) = (true, true);
        (self.job, self.lookups) = (Some(text), lookups);
        self.jobs_taken += 1;
        Ok(())
    }

    /// Whether the spool is filling with batches that only the edge's own queries still need.
    pub fn waits_for_queries(&self) -> bool {
        self.spool.is_filling() && self.needed_after.is_some_and(|seq| seq < self.acknowledged)
    }

    pub fn is_for_cloud(&self) -> bool {
        self.is_for_cloud
    }

    pub fn has_changes(&self) -> bool {
        self.is_job_unsaved || self.trim_to().is_some()
    }

    /// Saves the job and trims the spool, as the cloud has said.
    pub fn write_changes(&mut self) -> Result<(), StoreError> {
        if let Some(sql) = self
            .job
            .as_ref()
            .filter(|_| std::mem::take(&mut self.is_job_unsaved))
            && let Err(error) = (self.declarations.save(&mut self.disk))
                .and_then(|()| Document::save(&mut self.disk, Document::Job, sql.as_bytes()))
        {
            warn!("after a restart this edge will need the cloud to send the job: {error}");
        }
        match self.trim_to().map(|through| self.spool.trim(through)) {
            // The next append tries again to free the space.
            Some(Err(error)) if !error.is_full() => Err(error),
            _ => Ok(()),
        }
    }

    fn report(&mut self, damage: Vec<Damage>) {
        for range in damage {
            error!("the spool is damaged: {range}");
            self.damaged_batches += range.batches();
        }
    }
}

//! Puts another job in place of the running one.
//!
//! This is a restart from a checkpoint without leaving the process, so it needs no rules of its
//! own: what the cloud takes in after that checkpoint is dropped, and the edges replay it.
//!
//! The old job runs on until the new one is saved. So no edge spools rows for a table that a crash
//! then makes unknown, and a disk that cannot save stops no stream.

use std::time::Duration;

use tracing::info;

use super::ledger::Ledger;
use super::queries::QueryMeter;
use super::{Cloud, DueCheckpoint, StartError, placement};
use crate::checkpoint::Checkpoint;
use crate::job_change::{self, Revision};
use crate::loaded_job::LoadedJob;
use crate::shipped_job::JobParts;
use crate::status::JobChangeSummary;

/// How many changes `status` can show.
const REMEMBERED: usize = 50;

/// A job that is in the latest checkpoint, but does not run yet.
pub(super) struct NextJob {
    loaded: LoadedJob,
    parts: JobParts,
    ledger: Ledger,
}

impl Cloud {
    /// False while a checkpoint is being saved or an earlier change has yet to take effect.
    pub fn can_change_job(&self) -> bool {
        self.saving.is_none() && self.next_job.is_none()
    }

    pub fn is_changing_job(&self) -> bool {
        self.next_job.is_some()
    }

    /// Gives a checkpoint that holds the new job, unless that is the running one and none of its
    /// queries is stopped. The job takes effect once that has been saved. Results must have been
    /// taken just before, and after an error nothing has changed.
    pub fn change_job(
        &mut self,
        now: Duration,
        revision: &Revision,
    ) -> Result<Option<DueCheckpoint>, StartError> {
        assert!(self.can_change_job());
        let loaded = revision.loaded.clone();
        let parts = super::checked_parts(&loaded)?;
        let has_stopped = self.ledger.global.has_stopped_queries()
            || self.edge_query_summaries().any(|own| own.stopped.is_some());
        if parts.text == self.job_parts.text && !has_stopped {
            return Ok(None);
        }
        let before = self.checkpoint(now, &self.ledger);
        let global = revision.take_over(&mut self.ledger.global, &before.progress)?;
        let mut ledger = Ledger::new(now, &self.config, global, before.edges, before.progress);
        let (retention, wall) = (self.retention(), self.wall_time(now).unwrap_or(0));
        let due = DueCheckpoint {
            checkpoint: Checkpoint {
                job: parts.text.clone(),
                cuts: placement::carry_cuts(&self.ledger.job, &loaded.job, &before.cuts),
                ..self.checkpoint(now, &ledger)
            },
            global: ledger.global.save(retention, wall),
            retention,
            wall,
            repairs: Vec::new(),
        };
        self.next_job = Some(NextJob {
            loaded,
            parts,
            ledger,
        });
        // Each edge hears how far it is covered when it attaches again.
        self.begin_saving(now, Vec::new());
        Ok(Some(due))
    }

    /// Switches jobs once the next one is saved.
    pub(super) fn follow_next_job(&mut self, now: Duration) {
        let Some(NextJob {
            loaded,
            parts,
            mut ledger,
        }) = self.next_job.take_if(|_| self.saving.is_none())
        else {
            return;
        };
        let steered = self.checkpoint(now, &self.ledger);
        info!("the job has changed, so every edge attaches again");
        self.job_changes.push_back(JobChangeSummary {
            number: self.job_changes.back().map_or(1, |last| last.number + 1),
            at_seconds: now.as_secs_f64(),
            summary: job_change::describe(&self.ledger.job, &loaded.job),
        });
        if self.job_changes.len() > REMEMBERED {
            self.job_changes.pop_front();
        }
        self.samples = Default::default();
        let meter = |query| {
            let old = self
                .ledger
                .job
                .queries()
                .iter()
                .position(|old| old == query);
            old.map_or_else(|| QueryMeter::new(now), |old| self.queries[old].clone())
        };
        self.queries = loaded.job.queries().iter().map(meter).collect();
        ledger
            .edge_registry
            .keep_waits_of(&self.ledger.edge_registry);
        ledger.counters = self.ledger.counters;

        self.checkpoint_asked = true;
        self.done_since = None;
        self.journaling.goodbyes.clear();
        self.placement.scheduler =
            placement::resume(&loaded.job, self.config.settings, Some(&steered));
        self.replica_meters.follow(&loaded.job);
        (self.ledger, self.loaded, self.job_parts) = (ledger, loaded, parts);
        self.restart_rows(now);
    }
}

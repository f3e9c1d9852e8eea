//! Puts another job in place of the running one.
//!
//! This is a restart from a checkpoint without leaving the process, so it needs no rules of its
//! own: what the fogs had not flushed is dropped, and their edges replay it.

use std::time::Duration;

use tracing::info;

use super::{Cloud, CloudConfig, StartError};
use crate::protocol::frame::Reason;
use crate::protocol::loaded_job::LoadedJob;

impl Cloud {
    /// Results must have been taken just before. After an error nothing has changed.
    ///
    /// No frame leaves until the job is in a saved checkpoint. Otherwise an edge could spool rows
    /// for a table that a crash then makes unknown.
    pub fn change_job(&mut self, now: Duration, loaded: LoadedJob) -> Result<(), StartError> {
        if loaded.to_text() == self.job_text {
            return Ok(());
        }
        let config = CloudConfig {
            settings: *self.placement.scheduler.settings(),
            ..self.config.clone()
        };
        let mut next = Cloud::new(now, config, loaded, Some(self.snapshot()))?;
        info!("the job has changed, so every link starts again");
        for peer in std::mem::take(&mut self.sessions).into_keys() {
            self.listening.close(now, peer, Reason::Reset);
            self.ledger.counters.link_resets += 1;
        }
        for (query, meter) in next.ledger.job.queries().iter().zip(&mut next.queries) {
            let old = self
                .ledger
                .job
                .queries()
                .iter()
                .position(|old| old == query);
            if let Some(old) = old {
                *meter = self.queries[old].clone();
            }
        }
        next.ledger.roster.keep_waits_of(&self.ledger.roster);
        next.ledger.counters = self.ledger.counters;

        // A checkpoint that is being saved still holds the old job.
        let ahead = u64::from(self.saving.is_some());
        self.job_saved_after = self.ledger.counters.checkpoints + ahead + 1;
        self.checkpoint_asked = true;
        self.done_since = None;
        self.placement.scheduler = next.placement.scheduler;
        self.placement.carried = next.placement.carried;
        self.ledger = next.ledger;
        self.queries = next.queries;
        self.grep_meters = next.grep_meters;
        self.job_text = next.job_text;
        self.loaded = next.loaded;
        Ok(())
    }

    /// Whether the last change of job would outlive a crash.
    pub fn is_job_saved(&self) -> bool {
        self.ledger.counters.checkpoints >= self.job_saved_after
    }
}

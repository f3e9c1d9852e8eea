//! Puts another job in place of the running one.
//!
//! This is a restart from a checkpoint without leaving the process, so it needs no rules of its
//! own: what the fogs had not flushed is dropped, and their edges replay it.
//!
//! The new job is saved first, while the old one runs on. So no edge spools rows for a table that a
//! crash then makes unknown, and a disk that cannot save cuts no link.

use std::time::Duration;

use fogline_operators::Batch;
use tracing::info;

use super::{Cloud, StartError};
use crate::checkpoint::Checkpoint;
use crate::frame::Reason;
use crate::job_change::Revision;
use crate::loaded_job::LoadedJob;

/// A job that is in the latest checkpoint, but does not run yet.
pub(super) struct NextJob {
    loaded: LoadedJob,
    /// For each running query that goes on, its index in this job.
    successors: Vec<Option<usize>>,
    /// The results of queries whose columns it renames, which must not leave under the old names.
    withheld: Vec<(usize, Batch)>,
}

impl Cloud {
    /// False while a checkpoint is being saved or an earlier change has yet to take effect.
    pub fn can_change_job(&self) -> bool {
        self.saving.is_none() && self.next_job.is_none()
    }

    pub fn is_changing_job(&self) -> bool {
        self.next_job.is_some()
    }

    /// Gives a checkpoint that holds the new job, unless that is the running one. The job takes
    /// effect once that has been saved. Results must have been taken just before, and after an
    /// error nothing has changed.
    pub fn change_job(
        &mut self,
        now: Duration,
        revision: &Revision,
    ) -> Result<Option<Checkpoint>, StartError> {
        assert!(self.can_change_job());
        let loaded = revision.loaded.clone();
        if loaded.to_text() == self.job_text {
            return Ok(None);
        }
        let checkpoint = self.successor(now, loaded.clone())?.snapshot();
        let successors = self.loaded.job.queries().iter().map(|old| {
            let mut queries = loaded.job.queries().iter();
            let goes_on =
                revision.renamed.contains(&old.name) || !revision.fresh.contains(&old.name);
            queries.position(|new| new.name == old.name && goes_on)
        });
        self.next_job = Some(NextJob {
            successors: successors.collect(),
            withheld: Vec::new(),
            loaded,
        });
        self.begin_saving(now);
        Ok(Some(checkpoint))
    }

    /// Drops the results of queries that a pending change has ended, and switches jobs once it is saved.
    pub(super) fn follow_next_job(&mut self, now: Duration, results: &mut Vec<(usize, Batch)>) {
        let Some(next) = &mut self.next_job else {
            return;
        };
        results.retain(|(query, _)| next.successors[*query].is_some());
        let (old, new) = (self.loaded.job.queries(), next.loaded.job.queries());
        let is_renamed = |(query, _): &mut (usize, Batch)| !new.contains(&old[*query]);
        next.withheld.extend(results.extract_if(.., is_renamed));
        if let Some(next) = self.next_job.take_if(|_| self.saving.is_none()) {
            results.extend(next.withheld);
            for (query, _) in results {
                *query = next.successors[*query].unwrap_or_default();
            }
            self.switch_to(now, next.loaded);
        }
    }

    /// A cloud that has restarted from this one's state with another job.
    fn successor(&self, now: Duration, loaded: LoadedJob) -> Result<Cloud, StartError> {
        Cloud::new(now, self.config.clone(), loaded, Some(self.snapshot()))
    }

    fn switch_to(&mut self, now: Duration, loaded: LoadedJob) {
        let mut next = (self.successor(now, loaded)).expect("it was tried when the change began");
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
        next.ledger
            .edge_registry
            .keep_waits_of(&self.ledger.edge_registry);
        next.ledger.counters = self.ledger.counters;

        self.checkpoint_asked = true;
        self.done_since = None;
        self.placement.scheduler = next.placement.scheduler;
        self.placement.carried = next.placement.carried;
        self.ledger = next.ledger;
        self.queries = next.queries;
        self.replica_meters = next.replica_meters;
        self.job_text = next.job_text;
        self.loaded = next.loaded;
    }
}

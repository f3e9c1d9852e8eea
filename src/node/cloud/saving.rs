//! Takes the cloud's results to the sinks and the checkpoint thread, and repairs back to the cloud.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tracing::error;

use super::Driver;
use super::result_files::Staged;
use super::writer::{RepairOutput, Saved};
use crate::node::journal::ReplayError;
use fogline_plan::graph::Job;
use fogline_protocol::cloud::{DueCheckpoint, Finalized};
use fogline_store::StoreError;

impl Driver {
    pub(super) fn collect_results(&mut self, now: Duration) {
        let (changes, global) = match self.cloud.poll_results(now, self.targets.has_room()) {
            Finalized::Changes(changes, global) => (changes, global),
            Finalized::Lanes(batches, watermarks) => {
                return self.targets.results.add_lane_rows(batches, watermarks);
            }
        };
        self.targets.add(global, changes);
    }

    pub(super) fn save(&mut self, job: Arc<Job>, due: DueCheckpoint) {
        let pending = self.targets.seal(job, due);
        self.targets.save(pending);
    }

    pub(super) fn on_saved(&mut self, saved: Saved) {
        let Staged {
            corrected,
            set_aside,
            ..
        } = saved.staged;
        if !set_aside.is_empty() {
            self.targets.warn_of_late_rows();
        }
        self.cloud.count_corrections(&corrected, &set_aside);
        (self.cloud).handle_checkpoint_saved(self.clock.now(), saved.journal.segments, saved.room);
    }

    pub(super) fn on_repaired(&mut self, output: Option<RepairOutput>) -> anyhow::Result<()> {
        match output.context("the repair thread crashed")? {
            Ok(piece) => self.cloud.handle_repaired(self.clock.now(), piece),
            Err((repair, _)) if !self.cloud.awaits_repair(repair) => {}
            Err((_, ReplayError::Segment(number, error @ StoreError::Damaged { .. }))) => {
                error!("the windows in the journal up to here can no longer be corrected: {error}");
                self.cloud.handle_damaged_segment(number);
            }
            Err((_, error)) => return Err(error).context("a repair has failed"),
        }
        Ok(())
    }
}

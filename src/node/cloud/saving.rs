//! Takes the cloud's results to the sinks and the checkpoint thread, and repairs back to the cloud.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tracing::{error, warn};

use super::checkpoint_store::PendingCheckpoint;
use super::result_files::Staged;
use super::writer::{RepairOutput, Saved};
use super::{Driver, MAX_WAITING_BYTES};
use crate::node::journal::ReplayError;
use fogline_plan::engine::Change;
use fogline_plan::graph::Job;
use fogline_protocol::cloud::{DueCheckpoint, Finalized};
use fogline_store::StoreError;

const LATE_WARNING_INTERVAL: Duration = Duration::from_secs(60);

impl Driver {
    pub(super) fn collect_results(&mut self, now: Duration) {
        let (changes, global) = match self.cloud.poll_results(now, self.has_room()) {
            Finalized::Changes(changes, global) => (changes, global),
            Finalized::Lanes(batches, watermarks) => {
                return self.results.add_lane_rows(batches, watermarks);
            }
        };
        for (index, change) in changes {
            let query = &global.job().queries()[index];
            for rows in change.rows().iter().map(|rows| rows.columns_from(1)) {
                self.latest.add(query, &rows);
                if let Change::Append(_) = change {
                    self.sinks.send(&query.name, &query.schema, &rows);
                }
            }
            self.results.add(global, index, change);
        }
        self.results.add_set_aside(global);
    }

    pub(super) fn has_room(&self) -> bool {
        self.results.bytes() < MAX_WAITING_BYTES
    }

    pub(super) fn save(&mut self, job: Arc<Job>, due: DueCheckpoint) {
        let results = std::mem::take(&mut self.results);
        if !results.late.is_empty() {
            self.warn_of_late_rows();
        }
        let pending = PendingCheckpoint { job, due, results };
        self.writer.save(pending, self.sinks.barrier());
    }

    pub(super) fn on_saved(&mut self, saved: Saved) {
        let Staged {
            corrected,
            set_aside,
            ..
        } = saved.staged;
        if !set_aside.is_empty() {
            self.warn_of_late_rows();
        }
        self.cloud.count_corrections(&corrected, &set_aside);
        (self.cloud).handle_checkpoint_saved(self.clock.now(), saved.journal.segments, saved.room);
    }

    fn warn_of_late_rows(&mut self) {
        let now = self.clock.now();
        if now >= self.next_late_warning {
            self.next_late_warning = now + LATE_WARNING_INTERVAL;
            let file = self.late_file.display();
            warn!("rows have come too late to be counted; they are listed in {file}");
        }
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

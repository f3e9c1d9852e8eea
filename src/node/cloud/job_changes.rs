//! Carries out the changes of job that wait, one checkpoint at a time.

use std::time::Duration;

use tracing::warn;

use super::{Driver, start};
use fogline_connectors::{OpenedSinks, target_rules};
use fogline_protocol::cloud::DueCheckpoint;
use fogline_protocol::job_change::{JobChange, Revision};
use fogline_protocol::status::CommandError;

type PreparedChange = (Revision, OpenedSinks, DueCheckpoint);

impl Driver {
    pub(super) fn follow_changes(&mut self, now: Duration) -> std::io::Result<()> {
        loop {
            if let Some(changer) = self.changer.take_if(|_| !self.cloud.is_changing_job()) {
                changer.send(Ok(())).ok();
            }
            let Some((change, reply)) = self.changes.pop_front_if(|_| self.cloud.can_change_job())
            else {
                return Ok(());
            };
            match self.prepare_change(now, &change) {
                Ok(prepared) => {
                    prepared
                        .map(|prepared| self.begin_change(prepared))
                        .transpose()?;
                    self.changer = Some(reply);
                }
                Err(refusal) => {
                    if let Err(Err(refusal)) = reply.send(Err(refusal)) {
                        warn!("a change of job that has waited for the disk is refused: {refusal}");
                    }
                }
            }
        }
    }

    /// All of a change that can be refused. `None` if it changes nothing.
    fn prepare_change(
        &mut self,
        now: Duration,
        change: &JobChange,
    ) -> Result<Option<PreparedChange>, CommandError> {
        let refused = |error: anyhow::Error| CommandError::Refused(format!("{error:#}"));
        let revision = change.revise(self.cloud.loaded_job(), &target_rules())?;
        if self.hands_off {
            start::keep_job(&self.cloud.loaded_job().job, &revision.loaded.job)?;
        }
        let sinks = self
            .targets
            .sinks
            .open(&revision.loaded.job)
            .map_err(refused)?;
        let checkpoint = self.cloud.change_job(now, &revision);
        let checkpoint = checkpoint.map_err(|error| refused(error.into()))?;
        Ok(checkpoint.map(|checkpoint| (revision, sinks, checkpoint)))
    }

    fn begin_change(
        &mut self,
        (revision, sinks, checkpoint): PreparedChange,
    ) -> std::io::Result<()> {
        if self.recording.take().is_some() {
            warn!("the recording ends here, because a trace holds one job");
        }
        let job = revision.loaded.job.clone();
        self.targets.change_job(&revision, sinks)?;
        self.save(job, checkpoint);
        Ok(())
    }
}

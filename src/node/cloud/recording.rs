//! Writes the scheduler's trace for `--record`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tracing::warn;

use fogline_protocol::cloud::Cloud;
use fogline_scheduler::Recorder;

pub struct Recording {
    path: PathBuf,
    file: File,
    recorder: Recorder,
    next_round: Duration,
}

impl Recording {
    pub fn create(path: PathBuf) -> anyhow::Result<Self> {
        Ok(Recording {
            file: File::create(&path)
                .with_context(|| format!("cannot create {}", path.display()))?,
            path,
            recorder: Recorder::default(),
            next_round: Duration::ZERO,
        })
    }

    /// Appends the last round if it is new. Returns whether recording can go on: a full disk ends
    /// the trace, not the job.
    pub fn keep_up(&mut self, now: Duration, cloud: &Cloud) -> bool {
        if std::mem::replace(&mut self.next_round, cloud.next_round()) == cloud.next_round() {
            return true;
        }
        let lines = self.recorder.record(now, cloud.planner());
        (self.file.write_all(lines.as_bytes()))
            .inspect_err(|error| warn!("no longer recording to {}: {error}", self.path.display()))
            .is_ok()
    }
}

//! Makes a cloud from what its data directory holds.

use std::time::Duration;

use super::stored::Resumed;
use crate::node::journal::{self, ReplayError};
use fogline_plan::engine::Global;
use fogline_protocol::cloud::{Cloud, CloudConfig};
use fogline_protocol::job_change::Revision;
use fogline_protocol::loaded_job::LoadedJob;
use fogline_store::{Disk, JournalReader};

/// `running` is the checkpoint's job, and `revision` the one to run. Without the `journal`, the
/// cloud lacks its state, and only shows that it could be made.
pub fn resume<D: Disk>(
    now: Duration,
    config: CloudConfig,
    running: &LoadedJob,
    revision: &Revision,
    resumed: Option<Resumed>,
    journal: Option<JournalReader<D>>,
) -> Result<Cloud, ReplayError> {
    let (saved, mut old) = match resumed {
        Some(resumed) => (Some(resumed.checkpoint), resumed.global.open(running)?),
        None => (
            None,
            Global::with_journal(running.job.clone(), &running.lookups)?,
        ),
    };
    if let Some(mut journal) = journal {
        journal::recover(&mut old, &mut journal)?;
    }
    let progress = saved.as_ref().map(|saved| saved.progress.clone());
    let is_same = running.job.sql() == revision.loaded.job.sql()
        && running.lookups == revision.loaded.lookups;
    let global = match is_same && !old.has_stopped_queries() {
        true => old,
        false => revision.take_over(&mut old, &progress.unwrap_or_default())?,
    };
    let cloud = Cloud::new(now, config, revision.loaded.clone(), global, saved);
    cloud.map_err(|error| ReplayError::Other(error.into()))
}

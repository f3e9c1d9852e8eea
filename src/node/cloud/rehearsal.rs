//! Starts a cloud in memory only, to learn whether a real start would succeed.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::archive::Stored;
use super::{Options, start};
use crate::graph::Job;
use crate::protocol::cloud::Cloud;
use crate::store::{Document, FileDisk, StoreError};

/// Gives the job that it would run. It takes no lock, so it works beside a running cloud.
pub fn rehearse(options: Options) -> anyhow::Result<Arc<Job>> {
    // That cloud may replace the checkpoint in the middle of a reading, which looks like damage.
    let stored = peek(&options.data_dir).or_else(|_| peek(&options.data_dir))?;
    let (saved, mut job_file) = match stored {
        Some(stored) => (Some(stored.checkpoint), stored.job_file),
        None => (None, None),
    };
    let config = options.config();
    let revision = start::choose_job(options.job, saved.as_ref(), &mut job_file)?;
    let job = revision.loaded.job.clone();
    Cloud::new(Duration::ZERO, config, revision.loaded, saved)?;
    Ok(job)
}

fn peek(data_dir: &Path) -> Result<Option<Stored>, StoreError> {
    // Opening it would create it.
    if !data_dir.exists() {
        return Ok(None);
    }
    let mut disk = FileDisk::unlocked(data_dir)?;
    let body = Document::peek(&mut disk, Document::Checkpoint)?;
    Stored::decode(&disk, body)
}

//! Starts a cloud in memory only, to learn whether a real start would succeed.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::hand_off::LaneFiles;
use super::stored::Stored;
use super::{Options, placement_store, start};
use fogline_plan::graph::Job;
use fogline_protocol::cloud::Cloud;
use fogline_store::{Document, FileDisk, StoreError, Term};
use fogline_topics::controller::PlacementSnapshot;

/// Gives the job that it would run, and how many topics it would list. It takes no lock, so it
/// works beside a running cloud.
pub fn dry_run(options: &Options) -> anyhow::Result<(Arc<Job>, usize)> {
    // That cloud may save in the middle of a reading, which looks like damage or a stranger's lanes.
    try_once(options).or_else(|_| try_once(options))
}

fn try_once(options: &Options) -> anyhow::Result<(Arc<Job>, usize)> {
    let (stored, snapshot) = peek(&options.data_dir)?;
    let (saved, mut job_file, lanes) = match stored {
        Some(stored) => (Some(stored.checkpoint), stored.job_file, stored.lanes),
        None => Default::default(),
    };
    let config = options.config(None);
    let revision = start::choose_job(options, saved.as_ref(), &mut job_file)?;
    let job = revision.loaded.job.clone();
    if let Some(folder) = &options.lanes {
        lanes.check(&LaneFiles(folder.clone()), &job)?;
    }
    Cloud::new(Duration::ZERO, config, revision.loaded, saved)?;
    let (listed, _) = placement_store::choose_listing(options.topics.clone(), snapshot.as_ref())?;
    Ok((job, listed.topics.len()))
}

fn peek(data_dir: &Path) -> Result<(Option<Stored>, Option<PlacementSnapshot>), StoreError> {
    if !data_dir.exists() {
        return Ok((None, None));
    }
    let mut disk = FileDisk::existing(&Term::latest_folder(data_dir)?)?;
    let body = Document::peek(&mut disk, Document::Checkpoint)?;
    let topics = Document::peek(&mut disk, Document::Topics)?;
    Ok((
        Stored::decode(&disk, body)?,
        placement_store::decode(&disk, topics)?,
    ))
}

//! Starts a cloud in memory only, to learn whether a real start would succeed.

use std::path::Path;
use std::sync::Arc;

use super::hand_off::LaneFiles;
use super::stored::{self, Resumed, Stored};
use super::{Options, placement_store, start};
use fogline_plan::graph::Job;
use fogline_store::{Disk, Document, FileDisk, JOURNAL, StoreError, Term};
use fogline_topics::controller::PlacementSnapshot;

/// Gives the job that it would run, and how many topics it would list. It takes no lock, so it
/// works beside a running cloud.
pub fn dry_run(options: &Options) -> anyhow::Result<(Arc<Job>, usize)> {
    // That cloud may save in the middle of a reading, which looks like damage or a stranger's lanes.
    try_once(options).or_else(|_| try_once(options))
}

fn try_once(options: &Options) -> anyhow::Result<(Arc<Job>, usize)> {
    let (saved, snapshot) = peek(&options.data_dir)?;
    let (stored, resumed) = saved.unzip();
    let mut job_file = resumed
        .as_ref()
        .and_then(|resumed| resumed.job_file.clone());
    let (_, revision) = start::start_cloud(options, None, resumed, &mut job_file, None)?;
    let job = revision.loaded.job;
    if let Some(folder) = &options.lanes {
        let lanes = stored.unwrap_or_default().lanes;
        lanes.check(&LaneFiles(folder.clone()), &job)?;
    }
    let (listed, _) = placement_store::choose_listing(options.topics.clone(), snapshot.as_ref())?;
    Ok((job, listed.topics.len()))
}

type Found = (Option<(Stored, Resumed)>, Option<PlacementSnapshot>);

fn peek(data_dir: &Path) -> Result<Found, StoreError> {
    if !data_dir.exists() {
        return Ok((None, None));
    }
    let mut disk = FileDisk::existing(&Term::latest_folder(data_dir)?)?;
    let body = Document::peek(&mut disk, Document::Checkpoint)?;
    let topics = Document::peek(&mut disk, Document::Topics)?;
    // A checkpoint that needs the journal's folder says so by the file that it misses.
    let mut journal = FileDisk::existing(&disk.path(JOURNAL)).unwrap_or_else(|_| disk.clone());
    Ok((
        stored::read(&disk, &mut journal, body)?,
        placement_store::decode(&disk, topics)?,
    ))
}

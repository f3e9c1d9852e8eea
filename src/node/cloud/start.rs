//! Chooses the job that a starting cloud runs: the checkpoint's, with `--job` merged in if that
//! was edited.

use std::sync::Arc;

use anyhow::anyhow;
use tracing::warn;

use crate::connectors::{InputSpec, read_only_lookups};
use crate::engine::Lookups;
use crate::protocol::checkpoint::Checkpoint;
use crate::protocol::job_change::{self, Revision};
use crate::protocol::loaded_job::LoadedJob;
use crate::sql;

pub struct JobOptions {
    /// The name of `--job`, and its text.
    pub file: Option<(String, String)>,
    pub lookups: Vec<InputSpec>,
    /// The queries whose state and result file an edited job may discard.
    pub resets: Vec<String>,
}

/// `job_file` is the text of `--job` when it was last applied, and is brought up to date.
pub fn choose_job(
    options: JobOptions,
    saved: Option<&Checkpoint>,
    job_file: &mut Option<String>,
) -> anyhow::Result<Revision> {
    let running = match saved {
        Some(saved) => LoadedJob::from_text(&saved.job)
            .map_err(|why| anyhow!("cannot run the checkpoint's job: {why}"))?,
        None => LoadedJob {
            job: Arc::new(sql::compile("")?),
            lookups: Lookups::new(),
        },
    };
    // An unedited file must not undo what has been submitted or cancelled since.
    let edited = options
        .file
        .filter(|(_, text)| job_file.as_ref() != Some(text));
    let job = match edited {
        Some((name, text)) => {
            let job = job_change::merge(&running.job, &name, &text)?;
            *job_file = Some(text);
            job
        }
        None => sql::compile(running.job.sql())?,
    };
    if job.queries().is_empty() {
        warn!("there is no query to run until one is submitted");
    }
    let given = read_only_lookups(&job, &options.lookups)?;
    Ok(Revision::new(&running, job, given, &options.resets)?)
}

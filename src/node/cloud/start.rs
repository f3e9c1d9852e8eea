//! Chooses the job that a starting cloud runs: the checkpoint's, with `--job` merged in if that
//! was edited.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tracing::warn;

use super::Options;
use super::resume::resume;
use super::stored::Resumed;
use fogline_connectors::{InputSpec, read_only_lookups, target_rules};
use fogline_plan::engine::Lookups;
use fogline_plan::graph::{Job, flink};
use fogline_protocol::checkpoint::Checkpoint;
use fogline_protocol::cloud::Cloud;
use fogline_protocol::job_change::{self, Revision};
use fogline_protocol::loaded_job::LoadedJob;
use fogline_protocol::status::CommandError;
use fogline_sql as sql;
use fogline_store::{FileDisk, JournalReader};

#[derive(Clone)]
pub struct JobOptions {
    /// The name of `--job`, and its text.
    pub file: Option<(String, String)>,
    pub lookups: Vec<InputSpec>,
    /// The queries whose state and result file an edited job may discard.
    pub resets: Vec<String>,
}

/// `job_file` is the text of `--job` when it was last applied, and is brought up to date.
pub fn start_cloud(
    options: &Options,
    term: Option<u64>,
    resumed: Option<Resumed>,
    job_file: &mut Option<String>,
    journal: Option<JournalReader<FileDisk>>,
) -> anyhow::Result<(Cloud, Revision)> {
    let saved = resumed.as_ref().map(|resumed| &resumed.checkpoint);
    let running = match saved {
        Some(saved) => LoadedJob::from_text(&saved.job)
            .map_err(|why| anyhow!("cannot run the checkpoint's job: {why}"))?,
        None => LoadedJob {
            job: Arc::new(sql::compile("")?),
            lookups: Lookups::new(),
        },
    };
    let (revision, config) = (
        choose_job(options, saved, &running, job_file)?,
        options.config(term),
    );
    let cloud = resume(
        Duration::ZERO,
        config,
        &running,
        &revision,
        resumed,
        journal,
    )?;
    Ok((cloud, revision))
}

fn choose_job(
    all: &Options,
    saved: Option<&Checkpoint>,
    running: &LoadedJob,
    job_file: &mut Option<String>,
) -> anyhow::Result<Revision> {
    let options = &all.job;
    // An unedited file must not undo what has been submitted or cancelled since.
    let edited = options
        .file
        .clone()
        .filter(|(_, text)| job_file.as_ref() != Some(text));
    let job = match edited {
        Some((name, text)) => {
            let job = job_change::merge(&running.job, &name, &text, &target_rules())?;
            *job_file = Some(text);
            job
        }
        None => sql::compile(running.job.sql())?,
    };
    check_mode(all.lanes.is_some(), saved, &running.job, &job)?;
    if job.all_queries().next().is_none() {
        warn!("there is no query to run until one is submitted");
    }
    let given = read_only_lookups(&job, &options.lookups)?;
    Ok(Revision::new(running, job, given, &options.resets)?)
}

/// The open windows are either in the checkpoint or in Flink, and cannot pass between them.
fn check_mode(
    hands_off: bool,
    saved: Option<&Checkpoint>,
    running: &Job,
    job: &Job,
) -> Result<(), CommandError> {
    let refusal = match (hands_off, saved.map(|saved| saved.hands_off)) {
        (false, Some(true)) => "this data directory hands its job off, so it needs --lanes",
        (true, Some(false)) => {
            "this data directory holds the job's windows; --lanes needs a new one"
        }
        (true, None) if job.queries().is_empty() => "--lanes needs a --job with a query",
        (true, None) => {
            return flink::check(job).map_err(|why| CommandError::Refused(why.to_string()));
        }
        (true, Some(true)) => return keep_job(running, job),
        (false, _) => return Ok(()),
    };
    Err(CommandError::Refused(refusal.into()))
}

/// For a hand-off, where Flink's job would have to change at the same point.
pub fn keep_job(running: &Job, job: &Job) -> Result<(), CommandError> {
    if running.fingerprint() == job.fingerprint() {
        return Ok(());
    }
    let why = "the job cannot change under --lanes; start the new one with its own --data-dir and --lanes";
    Err(CommandError::Refused(why.into()))
}

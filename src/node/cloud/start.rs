//! Chooses the job that a starting cloud runs: the checkpoint's, or `--job` if that was edited.

use std::sync::Arc;

use anyhow::anyhow;
use tracing::{info, warn};

use super::archive::Archive;
use crate::connectors::{InputSpec, read_lookups};
use crate::engine::Lookups;
use crate::graph::{Job, Query, TableKind};
use crate::protocol::checkpoint::Checkpoint;
use crate::protocol::loaded_job::LoadedJob;
use crate::store::Disk;
use crate::{spelling, sql};

pub struct JobOptions {
    pub job: Option<Job>,
    pub lookups: Vec<InputSpec>,
    /// The queries whose state and result file an edited job may discard.
    pub resets: Vec<String>,
}

/// The job or the flags are wrong, and nothing has been changed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct JobError(String);

pub fn choose_job(
    options: JobOptions,
    saved: Option<&Checkpoint>,
    archive: &mut Archive<impl Disk>,
) -> anyhow::Result<LoadedJob> {
    let old = match saved {
        Some(saved) => LoadedJob::from_text(&saved.job)
            .map_err(|why| anyhow!("cannot run the checkpoint's job: {why}"))?,
        None => LoadedJob {
            job: Arc::new(sql::compile("")?),
            lookups: Lookups::new(),
        },
    };
    let edited = options
        .job
        .filter(|job| archive.job_file.as_deref() != Some(job.sql()));
    let job = match edited {
        Some(job) => {
            for query in discarded(&old.job, &job, &options.resets)? {
                warn!("query {} loses its state", query.name);
                archive.restart(query);
            }
            archive.job_file = Some(job.sql().to_owned());
            Arc::new(job)
        }
        None if old.job.queries().is_empty() => {
            warn!("there is no query to run, so edges will wait");
            old.job.clone()
        }
        None => {
            info!("resuming from the checkpoint");
            old.job.clone()
        }
    };
    let lookups = lookups(&job, &old, &options.lookups)?;
    Ok(LoadedJob { job, lookups })
}

/// The old queries that cannot go on under the new job. Each must be among `resets`.
fn discarded<'a>(old: &'a Job, new: &Job, resets: &[String]) -> Result<Vec<&'a Query>, JobError> {
    let goes_on = |&(index, query): &(usize, &Query)| {
        let same = new.queries().iter().position(|other| other == query);
        same.is_some_and(|same| old.state_ids(index).is_subset(&new.state_ids(same)))
    };
    let lost: Vec<&Query> = old
        .queries()
        .iter()
        .enumerate()
        .filter(|entry| !goes_on(entry))
        .map(|(_, query)| query)
        .collect();
    match lost.iter().find(|query| {
        !resets
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&query.name))
    }) {
        None => Ok(lost),
        Some(Query { name, .. }) => {
            let slip = spelling::nearest(name, resets).map(|given| format!(" (not `{given}`)"));
            Err(JobError(format!(
                "the job changes or drops query `{name}`, which would discard its state; to start \
                 its windows and its result file afresh, add --reset {name}{}",
                slip.unwrap_or_default()
            )))
        }
    }
}

/// A lookup table that is not given again keeps the checkpoint's rows.
fn lookups(job: &Job, old: &LoadedJob, inputs: &[InputSpec]) -> anyhow::Result<Lookups> {
    let mut lookups = read_lookups(job, inputs)?;
    for table in job.tables() {
        let name = &table.name;
        let is_given = inputs.iter().any(|input| input.feeds(table));
        match (table.kind, is_given) {
            (TableKind::Stream, true) => {
                return Err(JobError(format!(
                    "table `{name}` is a stream: give its --input to an edge"
                ))
                .into());
            }
            (TableKind::Lookup, false) => {
                let kept = old
                    .lookups
                    .get(name)
                    .filter(|_| old.job.tables().contains(table));
                let missing = || {
                    JobError(format!(
                        "lookup table `{name}` has no rows; add --input {name}=FILE"
                    ))
                };
                lookups.insert(name.clone(), kept.ok_or_else(missing)?.clone());
            }
            _ => {}
        }
    }
    Ok(lookups)
}

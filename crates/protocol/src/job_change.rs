//! What `submit`, `cancel` and an edited `--job` make of the running job.

use std::sync::Arc;

use bytes::Bytes;

use super::loaded_job::{self, LoadedJob};
use super::status::CommandError;
use fogline_base::spelling;
use fogline_plan::engine::Lookups;
use fogline_plan::graph::{Job, TableKind, TargetRules};
use fogline_sql as sql;

#[derive(Clone, Debug, PartialEq)]
pub enum JobChange {
    Submit(Submission),
    Cancel { query: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    /// What errors call the text.
    pub file_name: String,
    pub sql: String,
    /// Encoded rows, by table. A lookup table that is not among them keeps its rows.
    pub lookups: Vec<(String, Bytes)>,
    /// The queries whose state and results the change may discard.
    pub resets: Vec<String>,
}

/// A change that has been found acceptable.
pub struct Revision {
    pub loaded: LoadedJob,
    /// The queries whose results start afresh: the new ones, and those that are reset.
    pub fresh: Vec<String>,
}

impl JobChange {
    pub fn revise(
        &self,
        running: &LoadedJob,
        connectors: &[TargetRules],
    ) -> Result<Revision, CommandError> {
        match self {
            JobChange::Submit(submission) => submit(running, submission, connectors),
            JobChange::Cancel { query } => cancel(running, query),
        }
    }
}

/// [`sql::merge`], with its error rendered.
pub fn merge(
    running: &Job,
    file_name: &str,
    text: &str,
    connectors: &[TargetRules],
) -> Result<Job, CommandError> {
    sql::merge(running, text, connectors)
        .map_err(|error| CommandError::Refused(error.render(file_name, text)))
}

fn submit(
    running: &LoadedJob,
    submission: &Submission,
    connectors: &[TargetRules],
) -> Result<Revision, CommandError> {
    let job = merge(
        &running.job,
        &submission.file_name,
        &submission.sql,
        connectors,
    )?;
    if sql::is_blank(&submission.sql) {
        return Err(CommandError::Refused(format!(
            "{} has no statements",
            submission.file_name
        )));
    }
    let given = loaded_job::decode_lookups(&job, &submission.lookups)
        .map_err(|why| CommandError::Refused(format!("the job is refused: {why}")))?;
    let revision = Revision::new(running, job, given, &submission.resets)?;
    // Not in `Revision::new`: a cloud must restart even if its `--reset` names a cancelled query.
    for name in &submission.resets {
        check_exists(&revision.loaded.job, name)?;
    }
    Ok(revision)
}

fn check_exists(job: &Job, name: &str) -> Result<(), CommandError> {
    let names = || job.queries().iter().map(|query| &query.name);
    if !names().any(|known| known.eq_ignore_ascii_case(name)) {
        let hint = spelling::hint(name, names());
        return Err(CommandError::Unknown(format!(
            "no query named `{name}` is running{hint}"
        )));
    }
    Ok(())
}

fn cancel(running: &LoadedJob, name: &str) -> Result<Revision, CommandError> {
    check_exists(&running.job, name)?;
    let job = sql::remove_query(&running.job, name)
        .map_err(|error| CommandError::Refused(error.to_string()))?;
    Revision::new(running, job, Lookups::new(), &[])
}

impl Revision {
    /// Refuses `job` if it changes a running query that is not among `resets`.
    pub fn new(
        running: &LoadedJob,
        job: Job,
        given: Lookups,
        resets: &[String],
    ) -> Result<Revision, CommandError> {
        let mut fresh = Vec::new();
        for (index, query) in job.queries().iter().enumerate() {
            let name = &query.name;
            let mut old = running.job.queries().iter();
            match old.position(|old| old.name.eq_ignore_ascii_case(name)) {
                Some(old) if goes_on(&running.job, old, &job, index) => continue,
                Some(_) => check_reset(name, resets)?,
                None => {}
            }
            fresh.push(name.clone());
        }
        let lookups = with_kept_lookups(running, &job, given)?;
        let job = Arc::new(job);
        Ok(Revision {
            loaded: LoadedJob { job, lookups },
            fresh,
        })
    }
}

/// Whether a query keeps its columns, its target and its state, and can still read the rows that
/// edges have spooled for it.
fn goes_on(old: &Job, old_index: usize, new: &Job, new_index: usize) -> bool {
    let lanes = old.lanes().iter();
    let mut tables = lanes
        .filter(|lane| lane.queries.contains(&old_index))
        .flat_map(|lane| &lane.tables);
    old.queries()[old_index] == new.queries()[new_index]
        && old
            .state_ids(old_index)
            .is_subset(&new.state_ids(new_index))
        && tables.all(|&key| new.tables().iter().any(|table| table.key == key))
}

fn check_reset(name: &str, resets: &[String]) -> Result<(), CommandError> {
    if resets.iter().any(|reset| reset.eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    let slip = spelling::nearest(name, resets).map(|given| format!(" (not `{given}`)"));
    Err(CommandError::Refused(format!(
        "the job changes query `{name}`, which would discard its state; to start its windows and \
         its result file afresh, add --reset {name}{}",
        slip.unwrap_or_default()
    )))
}

fn with_kept_lookups(
    running: &LoadedJob,
    job: &Job,
    mut given: Lookups,
) -> Result<Lookups, CommandError> {
    for table in job.tables() {
        let name = &table.name;
        if table.kind != TableKind::Lookup || given.contains_key(name) {
            continue;
        }
        let kept = running.lookups.get(name);
        let Some(kept) = kept.filter(|_| running.job.tables().contains(table)) else {
            return Err(CommandError::Refused(format!(
                "lookup table `{name}` has no rows; add --input {name}=FILE"
            )));
        };
        given.insert(name.clone(), kept.clone());
    }
    Ok(given)
}

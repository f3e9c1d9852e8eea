//! What `submit`, `cancel` and an edited `--job` make of the running job.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::loaded_job::{self, LoadedJob};
use super::status::CommandError;
use fogline_base::spelling;
use fogline_plan::engine::{EngineError, Global, Lookups, Newcomers};
use fogline_plan::graph::options::{AT, CORRECTIONS, DELETES, REFRESH};
use fogline_plan::graph::{Job, Query, Step, TableKind, TargetRules};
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
    /// The queries whose result files start afresh: the new ones, those that are reset, and the renamed.
    pub fresh: Vec<String>,
    /// Those that go on with all their state, under other names for their columns or with other corrections.
    pub renamed: Vec<String>,
}

/// What a change of job does to a query of the new job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Added,
    /// It keeps its columns, its target and its state.
    GoesOn,
    /// Nothing changes but the names of its columns, or how its corrections are shown.
    Renamed,
    Reset,
}

/// The names of the queries of `new` on which replacing `old` has this effect.
pub fn affected(old: &Job, new: &Job, wanted: Effect) -> Vec<String> {
    let mut names = Vec::new();
    for (tier, part) in new.parts().enumerate() {
        for (index, query) in part.queries().iter().enumerate() {
            let before = old.parts().nth(tier);
            let own = before.map_or(Effect::Added, |before| effect(before, part, index));
            let is_namesake = |old: &Query| old.name.eq_ignore_ascii_case(&query.name);
            let has_moved = own == Effect::Added && old.all_queries().any(is_namesake);
            if wanted == if has_moved { Effect::Reset } else { own } {
                names.push(query.name.clone());
            }
        }
    }
    names
}

/// What replacing `old` does, in a few words.
pub fn describe(old: &Job, new: &Job) -> String {
    let is_gone =
        |old: &&Query| !(new.all_queries()).any(|new| new.name.eq_ignore_ascii_case(&old.name));
    let cancelled = old
        .all_queries()
        .filter(is_gone)
        .map(|query| query.name.clone());
    let declared = new
        .tables()
        .iter()
        .filter(|table| !old.tables().contains(table));
    let changes = [
        (
            "declared",
            declared.map(|table| table.name.clone()).collect(),
        ),
        ("added", affected(old, new, Effect::Added)),
        ("reset", affected(old, new, Effect::Reset)),
        (
            "renamed the columns of",
            affected(old, new, Effect::Renamed),
        ),
        ("cancelled", cancelled.collect()),
    ];
    let made = changes.iter().filter(|(_, names)| !names.is_empty());
    let phrases =
        Vec::from_iter(made.map(|(verb, names)| format!("{verb} `{}`", names.join("`, `"))));
    match phrases.is_empty() {
        true => "every query goes on with its state".to_owned(),
        false => phrases.join("; "),
    }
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
    let names = || job.all_queries().map(|query| &query.name);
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
    /// The global part of this job, from that of the one before. `progress` is the checkpoint's.
    pub fn take_over(
        &self,
        old: &mut Global,
        progress: &BTreeMap<String, i64>,
    ) -> Result<Global, EngineError> {
        let LoadedJob { job, lookups } = &self.loaded;
        let seen = |lanes: &[usize]| {
            let feeds = |key| {
                lanes
                    .iter()
                    .any(|&lane| job.lanes()[lane].tables.contains(&key))
            };
            let tables = job.tables().iter().filter(|table| feeds(table.key));
            let times = tables.filter_map(|table| progress.get(&table.name.to_ascii_lowercase()));
            times.copied().fold(i64::MIN, i64::max)
        };
        let newcomers = Newcomers {
            fresh: &self.fresh,
            renamed: &self.renamed,
            seen: &seen,
        };
        old.successor(job.clone(), lookups, newcomers)
    }

    /// Refuses `job` if it changes a running query that is not among `resets`.
    pub fn new(
        running: &LoadedJob,
        job: Job,
        given: Lookups,
        resets: &[String],
    ) -> Result<Revision, CommandError> {
        check_resets(&affected(&running.job, &job, Effect::Reset), resets)?;
        let lookups = with_kept_lookups(running, &job, given)?;
        let job = Arc::new(job);
        Ok(Revision::between(&running.job, LoadedJob { job, lookups }))
    }

    /// Whatever it resets.
    pub fn between(running: &Job, loaded: LoadedJob) -> Revision {
        let [added, renamed, reset] = [Effect::Added, Effect::Renamed, Effect::Reset]
            .map(|effect| affected(running, &loaded.job, effect));
        Revision {
            fresh: [added, reset, renamed.clone()].concat(),
            loaded,
            renamed,
        }
    }
}

fn effect(old: &Job, new: &Job, index: usize) -> Effect {
    let query = &new.queries()[index];
    let mut running = old.queries().iter().enumerate();
    let Some((old_index, before)) =
        running.find(|(_, old)| old.name.eq_ignore_ascii_case(&query.name))
    else {
        return Effect::Added;
    };
    let unrefreshed = |query: &Query| {
        let mut query = query.clone();
        (query.refresh, _) = (None, query.options.remove(REFRESH));
        query
    };
    if unrefreshed(before) == unrefreshed(query)
        && old.state_ids(old_index).is_subset(&new.state_ids(index))
    {
        Effect::GoesOn
    } else if destination(before).eq(destination(query))
        && sink_id(old, old_index) == sink_id(new, index)
    {
        Effect::Renamed
    } else {
        Effect::Reset
    }
}

/// The options that say where its rows go and in which format.
fn destination(query: &Query) -> impl Iterator<Item = (&String, &String)> {
    let options = query.options.iter();
    options
        .filter(|(key, _)| ![AT.key, CORRECTIONS.key, DELETES.key, REFRESH].contains(&key.as_str()))
}

/// It covers the query's name and all that the query computes, but not what its columns are called.
fn sink_id(job: &Job, index: usize) -> Option<u64> {
    let is_own = |step: &Step| matches!(step, Step::Sink { query, .. } if *query == index);
    Some(job.nodes().find(|node| is_own(&node.step))?.id)
}

/// The refusal names all that are `needed`, so that the next try is the last.
fn check_resets(needed: &[String], given: &[String]) -> Result<(), CommandError> {
    let is_among =
        |names: &[String], name: &str| names.iter().any(|own| own.eq_ignore_ascii_case(name));
    if needed.iter().all(|name| is_among(given, name)) {
        return Ok(());
    }
    let unused: Vec<_> = given
        .iter()
        .filter(|name| !is_among(needed, name))
        .collect();
    let missing = needed.iter().filter(|name| !is_among(given, name));
    let slips: String = missing
        .filter_map(|name| spelling::nearest(name, unused.iter().copied()))
        .map(|slip| format!(" (not `{slip}`)"))
        .collect();
    let names: Vec<_> = needed.iter().map(|name| format!("`{name}`")).collect();
    let flags: Vec<_> = needed
        .iter()
        .map(|name| format!("--reset {name}"))
        .collect();
    let (queries, its, file) = match needed {
        [_] => ("query", "its", "file"),
        _ => ("queries", "their", "files"),
    };
    Err(CommandError::Refused(format!(
        "the job changes {queries} {}, which would discard {its} state; to start {its} windows and \
         {its} result {file} afresh, add {}{slips}",
        names.join(", "),
        flags.join(" ")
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

#[cfg(test)]
mod tests;

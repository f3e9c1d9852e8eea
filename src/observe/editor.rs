//! The routes for writing a query: what there is to read, what a draft would do, and its rows for a sample.
//! None of them changes anything.

use std::time::Duration;

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use fogline_connectors::target_rules;
use fogline_plan::engine::Lookups;
use fogline_plan::graph::{Explanation, Job, Table, TableKind};
use fogline_protocol::job_change::{self, Effect, Revision};
use fogline_protocol::loaded_job::LoadedJob;
use fogline_sql::{self as sql, SqlError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::Request;
use super::api::ask;
use super::preview::{Preview, Trial};
use super::refusal::Refusal;
use super::rows::{Column, columns};
use super::views::{Answer, Requests, Versioned, View, running_job, versioned};

const SAMPLE_POLL: Duration = Duration::from_millis(25);

/// Drafts are planned and tried on another thread, one at a time, so that they never take more than a core.
static DRAFTS: Semaphore = Semaphore::const_new(1);
/// No page can be drawn without the catalog, so that never waits behind a preview.
static CATALOGS: Semaphore = Semaphore::const_new(1);

#[derive(Serialize)]
struct Catalog {
    tables: Vec<Declared>,
    definitions: Vec<Value>,
}

#[derive(Serialize)]
struct Declared {
    name: String,
    is_lookup: bool,
    event_time: Option<String>,
    columns: Vec<Column>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Draft {
    sql: String,
}

/// A mistake in a draft is an answer like any other, since most drafts have one.
#[derive(Serialize)]
#[serde(untagged)]
enum Verdict<T> {
    Sound(T),
    Unsound { problem: Problem },
}

#[derive(Serialize)]
pub(super) struct Problem {
    message: String,
    help: Option<String>,
    /// A line and a column, counted from 1 and in characters.
    place: Option<(u64, u64)>,
}

/// What submitting a draft would do.
#[derive(Serialize)]
struct Outcome {
    /// The draft's own.
    queries: Vec<String>,
    /// Whether the job would be any different.
    changes_job: bool,
    added: Vec<String>,
    renamed: Vec<String>,
    /// These would lose their state, and their files would be moved aside.
    reset: Vec<String>,
    /// Of the draft's own queries.
    plan: Explanation,
}

pub(super) fn routes() -> Router<Requests> {
    Router::new()
        .route("/api/v1/job/catalog", get(catalog))
        .route("/api/v1/job/check", post(check))
        .route("/api/v1/job/preview", post(preview))
        .layer(DefaultBodyLimit::max(2 * sql::MAX_JOB_BYTES))
}

async fn catalog(cloud: State<Requests>) -> Answer<Verdict<Catalog>> {
    let job = running_job(&cloud).await?.job;
    let declared = |table: &Table| Declared {
        name: table.name.clone(),
        is_lookup: table.kind == TableKind::Lookup,
        event_time: (table.event_time).map(|column| table.schema.columns[column].name.clone()),
        columns: columns(&table.schema),
    };
    let list = move || {
        let definitions = sql::definitions(&job)?.into_iter();
        Ok(Catalog {
            tables: job.tables().iter().map(declared).collect(),
            definitions: definitions
                .map(|own| json!({ "name": own.name, "kind": own.kind, "sql": own.sql }))
                .collect(),
        })
    };
    aside(&CATALOGS, list).await.map(verdict)
}

async fn check(
    cloud: State<Requests>,
    draft: Result<Json<Draft>, JsonRejection>,
) -> Answer<Verdict<Outcome>> {
    let (Json(draft), running) = (draft?, running_job(&cloud).await?);
    let check = move || {
        let (LoadedJob { job, .. }, queries) =
            (draft.merge(&running)?, sql::query_names(&draft.sql)?);
        let [added, renamed, reset] = [Effect::Added, Effect::Renamed, Effect::Reset]
            .map(|effect| job_change::affected(&running.job, &job, effect));
        // Planned anew, so that queries at the edge are set apart.
        let own = sql::compile(sql::keep_queries(&job, &queries)?.sql())?;
        Ok(Outcome {
            changes_job: job.sql() != running.job.sql(),
            plan: Explanation::of(&own),
            queries,
            added,
            renamed,
            reset,
        })
    };
    aside(&DRAFTS, check).await.map(verdict)
}

async fn preview(
    cloud: State<Requests>,
    draft: Result<Json<Draft>, JsonRejection>,
) -> Answer<Verdict<Preview>> {
    let (Json(draft), running) = (draft?, running_job(&cloud).await?);
    let plan = move || {
        let LoadedJob { job, lookups } = draft.merge(&running)?;
        let own = sql::keep_queries(&job, &sql::query_names(&draft.sql)?)?;
        Trial::new(&running.job, own, lookups)
    };
    let trial = match aside(&DRAFTS, plan).await? {
        Ok(trial) => trial,
        Err(problem) => return Ok(verdict(Err(problem))),
    };
    // The cloud gives up on slow edges within seconds.
    let mut samples = Vec::from_iter(trial.streams().map(|table| (table.key, None)));
    while samples.iter().any(|(_, sample)| sample.is_none()) {
        for (table, sample) in samples.iter_mut().filter(|(_, sample)| sample.is_none()) {
            *sample = ask(&cloud, |reply| Request::View(View::Sample(*table, reply))).await?;
        }
        tokio::time::sleep(SAMPLE_POLL).await;
    }
    let samples = samples
        .into_iter()
        .filter_map(|(_, sample)| sample)
        .collect();
    aside(&DRAFTS, move || trial.run(samples))
        .await
        .map(verdict)
}

impl Draft {
    /// The job as it would be after a submit that allowed every reset.
    fn merge(&self, running: &LoadedJob) -> Result<LoadedJob, Problem> {
        let job: Job = sql::merge(&running.job, &self.sql, &target_rules())?;
        let resets = job_change::affected(&running.job, &job, Effect::Reset);
        let revision = Revision::new(running, job, Lookups::new(), &resets);
        Ok(revision.map_err(Problem::new)?.loaded)
    }
}

async fn aside<T: Send + 'static>(
    turns: &'static Semaphore,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<Result<T, Problem>, Refusal> {
    // The thread keeps it, since it goes on even if the client has gone.
    let turn = turns.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
    done.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn verdict<T>(outcome: Result<T, Problem>) -> Json<Versioned<Verdict<T>>> {
    versioned(outcome.map_or_else(|problem| Verdict::Unsound { problem }, Verdict::Sound))
}

impl Problem {
    pub fn new(message: impl ToString) -> Self {
        Problem {
            message: message.to_string(),
            help: None,
            place: None,
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        let help = Some(help.into());
        Problem { help, ..self }
    }
}

impl From<SqlError> for Problem {
    fn from(error: SqlError) -> Self {
        Problem {
            message: error.message,
            help: error.help,
            place: Some((error.line, error.column)),
        }
    }
}

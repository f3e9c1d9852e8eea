//! The routes for what a status leaves out: the job's graph, the histories of B and of topics, and the latest results.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::api::ask;
use super::latest::LatestResults;
use super::refusal::Refusal;
use super::rows::{DEFAULT_ROWS, Rows};
use super::{API_VERSION, Request};
use fogline_base::spelling;
use fogline_base::units::parse_duration;
use fogline_plan::graph::{Explanation, TableKey};
use fogline_protocol::cloud::{Cloud, Past, TableSample};
use fogline_protocol::loaded_job::LoadedJob;
use fogline_topics::controller::LatencyPast;

pub enum View {
    Job(oneshot::Sender<LoadedJob>),
    /// How far back.
    History(Duration, oneshot::Sender<Past>),
    /// So many of the query with this name, or why there are none.
    Results(String, usize, oneshot::Sender<Result<Rows, String>>),
    /// `None` while it is on its way.
    Sample(TableKey, oneshot::Sender<Option<TableSample>>),
}

pub struct TopicHistory {
    pub topic: String,
    pub span: Duration,
    pub reply: oneshot::Sender<Option<LatencyPast>>,
}

impl View {
    pub fn answer(self, now: Duration, cloud: &mut Cloud, latest: &LatestResults) {
        // The client may have gone, which is its own affair.
        match self {
            View::Job(reply) => drop(reply.send(cloud.loaded_job().clone())),
            View::History(span, reply) => drop(reply.send(cloud.history(now, span))),
            View::Results(name, count, reply) => {
                drop(reply.send(rows_of(cloud, latest, &name, count)))
            }
            View::Sample(table, reply) => drop(reply.send(cloud.sample(now, table))),
        }
    }
}

fn rows_of(
    cloud: &Cloud,
    latest: &LatestResults,
    name: &str,
    count: usize,
) -> Result<Rows, String> {
    let job = &cloud.loaded_job().job;
    let mut queries = job.all_queries().enumerate();
    match queries.find(|(_, query)| query.name.eq_ignore_ascii_case(name)) {
        Some((index, query)) if index < job.queries().len() => {
            let complete = (!cloud.is_done()).then(|| cloud.complete_through(index));
            Ok(latest.of(query, count, complete))
        }
        Some((_, at_edge)) => Ok(Rows::of(at_edge)),
        None => {
            let hint = spelling::hint(name, job.all_queries().map(|query| &query.name));
            Err(format!("no query named `{name}` is running{hint}"))
        }
    }
}

#[derive(Serialize)]
pub(super) struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

pub(super) type Requests = mpsc::Sender<Request>;
pub(super) type Answer<T> = Result<Json<Versioned<T>>, Refusal>;

pub(super) fn routes() -> Router<Requests> {
    Router::new()
        .route("/api/v1/job/graph", get(graph))
        .route("/api/v1/history/{span}", get(history))
        .route("/api/v1/topics/history/{span}", get(topic_history))
        .route("/api/v1/queries/{query}/results", get(results))
}

pub(super) async fn running_job(cloud: &Requests) -> Result<LoadedJob, Refusal> {
    ask(cloud, |reply| Request::View(View::Job(reply))).await
}

/// An explanation has a `version` of its own.
async fn graph(cloud: State<Requests>) -> Result<Json<Explanation>, Refusal> {
    Ok(Json(Explanation::of(&running_job(&cloud).await?.job)))
}

async fn history(cloud: State<Requests>, Path(span): Path<String>) -> Answer<Past> {
    let span = parse_duration(&span).map_err(bad_request)?;
    let past = ask(&cloud, |reply| Request::View(View::History(span, reply)));
    past.await.map(versioned)
}

/// The name is a parameter, since a path cannot hold every one.
async fn topic_history(
    cloud: State<Requests>,
    Path(span): Path<String>,
    uri: Uri,
) -> Answer<LatencyPast> {
    let span = parse_duration(&span).map_err(bad_request)?;
    let topic = parameter(&uri, "topic").ok_or_else(|| bad_request("add ?topic=NAME"))?;
    let unknown = Refusal::new(
        StatusCode::NOT_FOUND,
        format!("no topic named `{topic}` is listed"),
    );
    let past = ask(&cloud, |reply| {
        Request::TopicHistory(TopicHistory { topic, span, reply })
    });
    past.await?.map(versioned).ok_or(unknown)
}

async fn results(cloud: State<Requests>, Path(name): Path<String>, uri: Uri) -> Answer<Rows> {
    let count = parameter(&uri, "rows").map_or(Ok(DEFAULT_ROWS), |count| count.parse());
    let count = count.map_err(|_| bad_request("`rows` takes a whole number"))?;
    let rows = ask(&cloud, |reply| {
        Request::View(View::Results(name, count, reply))
    })
    .await?;
    rows.map(versioned)
        .map_err(|unknown| Refusal::new(StatusCode::NOT_FOUND, unknown))
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find_map(|(key, value)| (key == name).then(|| value.into_owned()))
}

fn bad_request(error: impl ToString) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, error.to_string())
}

pub(super) fn versioned<T>(body: T) -> Json<Versioned<T>> {
    let version = API_VERSION;
    Json(Versioned { version, body })
}

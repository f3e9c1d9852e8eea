//! The routes for what a status leaves out: the job's graph, the history of B and the latest results.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::api::ask;
use super::latest::{LatestResults, LatestRows};
use super::refusal::Refusal;
use super::{API_VERSION, Request};
use fogline_base::spelling;
use fogline_base::units::parse_duration;
use fogline_plan::graph::Explanation;
use fogline_protocol::cloud::{Cloud, Past};

pub enum View {
    Graph(oneshot::Sender<Explanation>),
    /// How far back.
    History(Duration, oneshot::Sender<Past>),
    /// Of the query with this name, or why there are none.
    Results(String, oneshot::Sender<Result<LatestRows, String>>),
}

impl View {
    pub fn answer(self, now: Duration, cloud: &Cloud, latest: &mut LatestResults) {
        let job = &cloud.loaded_job().job;
        // The client may have gone, which is its own affair.
        match self {
            View::Graph(reply) => drop(reply.send(Explanation::of(job))),
            View::History(span, reply) => drop(reply.send(cloud.history(now, span))),
            View::Results(name, reply) => {
                let queries = || job.all_queries();
                let query = queries().find(|query| query.name.eq_ignore_ascii_case(&name));
                let rows = query.map(|query| latest.of(query)).ok_or_else(|| {
                    let hint = spelling::hint(&name, queries().map(|query| &query.name));
                    format!("no query named `{name}` is running{hint}")
                });
                drop(reply.send(rows));
            }
        }
    }
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

type Requests = mpsc::Sender<Request>;
type Answer<T> = Result<Json<T>, Refusal>;

pub(super) fn routes() -> Router<Requests> {
    Router::new()
        .route("/api/v1/job/graph", get(graph))
        .route("/api/v1/history/{span}", get(history))
        .route("/api/v1/queries/{query}/results", get(results))
}

/// An explanation has a `version` of its own.
async fn graph(cloud: State<Requests>) -> Answer<Explanation> {
    let graph = ask(&cloud, |reply| Request::View(View::Graph(reply)));
    graph.await.map(Json)
}

async fn history(cloud: State<Requests>, Path(span): Path<String>) -> Answer<Versioned<Past>> {
    let span = parse_duration(&span)
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.to_string()))?;
    let past = ask(&cloud, |reply| Request::View(View::History(span, reply)));
    past.await.map(versioned)
}

async fn results(
    cloud: State<Requests>,
    Path(name): Path<String>,
) -> Answer<Versioned<LatestRows>> {
    let rows = ask(&cloud, |reply| Request::View(View::Results(name, reply))).await?;
    rows.map(versioned)
        .map_err(|unknown| Refusal::new(StatusCode::NOT_FOUND, unknown))
}

fn versioned<T>(body: T) -> Json<Versioned<T>> {
    let version = API_VERSION;
    Json(Versioned { version, body })
}

//! The routes, and how each becomes a question for the node.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::rejection::JsonRejection;
use axum::extract::{self, DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::metrics::{self, Report};
use super::process::ProcessStatus;
use super::refusal::Refusal;
use super::relay;
use super::views::{self, TopicHistory, View};
use super::{API_VERSION, dashboard, editor};
use fogline_base::units::{ByteRate, UnitError};
use fogline_connectors::{Gauges, Guard};
use fogline_protocol::cloud::{MAX_LOOKUP_BYTES, ScrapeError, Scraped};
use fogline_protocol::job_change::{JobChange, Submission};
use fogline_protocol::status::{CloudStatus, Command, CommandError, Target};
use fogline_scheduler::{Pin, Policy};

pub(super) const HEALTH_PATH: &str = "/healthz";
const MAX_BODY_BYTES: usize = 64_000;
/// Room for the largest job with its modules, which are in hexadecimal, and its lookup tables,
/// which base64 makes a third longer.
const MAX_JOB_BODY_BYTES: usize = MAX_LOOKUP_BYTES * 3 / 2 + 2 * fogline_sql::MAX_MODULE_BYTES;
/// A node that takes longer than this has also lost its links.
const ANSWER_TIME: Duration = Duration::from_secs(5);

/// What the HTTP port asks of the cloud.
pub enum Request {
    Status(oneshot::Sender<CloudStatus>),
    Command(Command, oneshot::Sender<Result<(), CommandError>>),
    /// For the running job's text.
    Job(oneshot::Sender<String>),
    /// Accepted only once the change is in a saved checkpoint.
    Change(JobChange, oneshot::Sender<Result<(), CommandError>>),
    PinTopic(TopicPin, oneshot::Sender<Result<(), CommandError>>),
    View(View),
    TopicHistory(TopicHistory),
    Scrape(Target, oneshot::Sender<Result<Scraped, ScrapeError>>),
    /// For the result files of the query with this name, or why there are none.
    Files(String, oneshot::Sender<Result<super::QueryFiles, String>>),
}

/// Without a fog, the topic goes back to the controller.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicPin {
    pub topic: String,
    pub fog: Option<String>,
}

impl From<oneshot::Sender<CloudStatus>> for Request {
    fn from(reply: oneshot::Sender<CloudStatus>) -> Self {
        Self::Status(reply)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PinBody {
    pub pin: Pin,
}

/// Rates carry their units, as on the command line.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BudgetBody {
    pub max: String,
    pub min: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PolicyBody {
    pub policy: Policy,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SubmitBody {
    pub sql: String,
    pub file_name: Option<String>,
    #[serde(default)]
    pub reset: Vec<String>,
    /// Encoded rows in base64, by table.
    #[serde(default)]
    pub lookups: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CancelBody {
    pub query: String,
}

#[derive(Serialize)]
struct StatusBody<S> {
    version: u32,
    role: &'static str,
    #[serde(flatten)]
    status: S,
}

type Cloud = State<mpsc::Sender<Request>>;
type Body<T> = Result<Json<T>, JsonRejection>;
type Outcome = Result<Json<Value>, Refusal>;

pub(super) fn cloud(requests: mpsc::Sender<Request>) -> Router {
    reports::<CloudStatus, _>()
        .route("/api/v1/fogs/{fog}/pin", post(pin))
        .route("/api/v1/fogs/{fog}/forget", post(forget_fog))
        .route("/api/v1/edges/{edge}/forget", post(forget))
        .route("/api/v1/job", get(job))
        .route(
            "/api/v1/job/submit",
            post(submit).layer(DefaultBodyLimit::max(MAX_JOB_BODY_BYTES)),
        )
        .route("/api/v1/job/cancel", post(cancel))
        .route("/api/v1/budget", post(budget))
        .route("/api/v1/policy", post(policy))
        .route("/api/v1/topics/pin", post(pin_topic))
        .merge(views::routes())
        .merge(editor::routes())
        .merge(relay::routes())
        .merge(super::result_files::routes())
        .merge(dashboard::routes())
        .with_state(requests)
}

pub(super) fn node<S: Report>(requests: mpsc::Sender<oneshot::Sender<S>>) -> Router {
    reports::<S, _>().with_state(requests)
}

/// Apart from `/metrics`, since the users' series can be many, and are kept for other reasons.
pub(super) fn results(gauges: Gauges) -> Router {
    let page = async |State(gauges): State<Gauges>| metrics_page(Ok(gauges.render()));
    Router::new()
        .route("/metrics/results", get(page))
        .with_state(gauges)
}

/// Puts every route behind the guard but the health check, which tells nothing. The dashboard's
/// files need no token, because it is they that ask for it.
pub(super) fn protect(routes: Router, guard: Guard) -> Router {
    let check = async |State(guard): State<Guard>, request: extract::Request, next: Next| {
        match request.uri().path() {
            HEALTH_PATH => {}
            path if dashboard::has_file(path) => guard.check_source(request.headers())?,
            _ => guard.check(request.headers())?,
        }
        Ok::<_, Refusal>(next.run(request).await)
    };
    let message = "nothing is here; try /api/v1/status, /metrics or /healthz";
    routes
        .fallback(move || async move { Refusal::new(StatusCode::NOT_FOUND, message) })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(guard, check))
}

/// A message to a node that asks for its status.
trait AsksFor<S>: From<oneshot::Sender<S>> + Send + 'static {}
impl<S, R: From<oneshot::Sender<S>> + Send + 'static> AsksFor<S> for R {}

fn reports<S: Report, R: AsksFor<S>>() -> Router<mpsc::Sender<R>> {
    Router::new()
        .route(HEALTH_PATH, get(health::<S, R>))
        .route("/metrics", get(scrape::<S, R>))
        .route("/api/v1/status", get(status::<S, R>))
}

async fn health<S: Report, R: AsksFor<S>>(
    node: State<mpsc::Sender<R>>,
) -> Result<&'static str, Refusal> {
    ask(&node, R::from).await.map(|_: S| "ok\n")
}

async fn scrape<S: Report, R: AsksFor<S>>(
    node: State<mpsc::Sender<R>>,
) -> Result<Response, Refusal> {
    let status: S = ask(&node, R::from).await?;
    metrics_page(metrics::render(&status, &ProcessStatus::read(), None))
}

pub(super) fn metrics_page(rendered: prometheus::Result<String>) -> Result<Response, Refusal> {
    let text = rendered
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}

async fn status<S: Report, R: AsksFor<S>>(
    node: State<mpsc::Sender<R>>,
) -> Result<Json<StatusBody<S>>, Refusal> {
    Ok(Json(StatusBody {
        version: API_VERSION,
        role: S::ROLE,
        status: ask(&node, R::from).await?,
    }))
}

async fn pin(cloud: Cloud, Path(fog): Path<String>, body: Body<PinBody>) -> Outcome {
    let pin = body?.pin;
    order(cloud, Command::Pin { fog, pin }).await
}

async fn forget(cloud: Cloud, Path(edge): Path<String>) -> Outcome {
    order(cloud, Command::Forget { edge }).await
}

async fn forget_fog(cloud: Cloud, Path(fog): Path<String>) -> Outcome {
    order(cloud, Command::ForgetFog { fog }).await
}

async fn budget(cloud: Cloud, body: Body<BudgetBody>) -> Outcome {
    let body = body?;
    let max = rate(&body.max)?;
    let min = body.min.as_deref().map(rate).transpose()?;
    order(cloud, Command::Budget { max, min }).await
}

async fn policy(cloud: Cloud, body: Body<PolicyBody>) -> Outcome {
    order(cloud, Command::Policy(body?.policy)).await
}

async fn job(cloud: Cloud) -> Outcome {
    let sql = ask(&cloud, Request::Job).await?;
    Ok(Json(json!({ "version": API_VERSION, "sql": sql })))
}

async fn submit(cloud: Cloud, body: Body<SubmitBody>) -> Outcome {
    let Json(body) = body?;
    let decode = |(table, rows): (String, String)| match BASE64_STANDARD.decode(rows) {
        Ok(rows) => Ok((table, rows.into())),
        Err(error) => {
            let message = format!("the rows of `{table}` are not base64: {error}");
            Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, message))
        }
    };
    let lookups = body.lookups.into_iter().map(decode);
    let submission = Submission {
        file_name: body.file_name.unwrap_or_else(|| "sql".into()),
        sql: body.sql,
        lookups: lookups.collect::<Result<_, _>>()?,
        resets: body.reset,
    };
    change(cloud, JobChange::Submit(submission)).await
}

async fn cancel(cloud: Cloud, body: Body<CancelBody>) -> Outcome {
    let query = body?.0.query;
    change(cloud, JobChange::Cancel { query }).await
}

async fn change(cloud: Cloud, change: JobChange) -> Outcome {
    let unsaved = "the change is not saved yet, because the cloud's disk is slow or full; the running \
                   job goes on, and the cloud's log tells when the change takes effect or is refused";
    let answer = ask(&cloud, |reply| Request::Change(change, reply)).await;
    verdict(answer.map_err(|silence| Refusal::new(silence.status, unsaved))?)
}

async fn pin_topic(cloud: Cloud, body: Body<TopicPin>) -> Outcome {
    let Json(pin) = body?;
    verdict(ask(&cloud, |reply| Request::PinTopic(pin, reply)).await?)
}

fn rate(text: &str) -> Result<ByteRate, Refusal> {
    let invalid = |e: UnitError| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, e.to_string());
    text.parse().map_err(invalid)
}

async fn order(cloud: Cloud, command: Command) -> Outcome {
    verdict(ask(&cloud, |reply| Request::Command(command, reply)).await?)
}

fn verdict(answer: Result<(), CommandError>) -> Outcome {
    match answer {
        Ok(()) => Ok(Json(json!({ "version": API_VERSION }))),
        Err(CommandError::Unknown(reason)) => Err(Refusal::new(StatusCode::NOT_FOUND, reason)),
        Err(CommandError::Refused(reason)) => Err(Refusal::new(StatusCode::CONFLICT, reason)),
    }
}

pub(super) async fn ask<R, A>(
    node: &mpsc::Sender<R>,
    request: impl FnOnce(oneshot::Sender<A>) -> R,
) -> Result<A, Refusal> {
    let (reply, answer) = oneshot::channel();
    let exchange = async {
        node.send(request(reply)).await.ok()?;
        answer.await.ok()
    };
    let answer = tokio::time::timeout(ANSWER_TIME, exchange).await;
    let silent = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the node is not answering");
    answer.ok().flatten().ok_or_else(silent)
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

//! Lets Prometheus find every node through the cloud, and scrape it there.
//!
//! A node sends its status, not its page. That is a third of the bytes, and the cloud writes the
//! page itself, so no node can put other metrics on it.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::api::{Request, ask, metrics_page};
use super::metrics::{self, Report};
use super::process::ProcessStatus;
use super::refusal::Refusal;
use fogline_protocol::cloud::{ScrapeError, Scraped};
use fogline_protocol::status::{CloudStatus, EdgeState, EdgeStatus, FogStatus, Target};

/// JSON, so that a cloud can read the nodes of an earlier or a later release.
#[derive(Serialize, Deserialize)]
struct Packed<S> {
    process: ProcessStatus,
    status: S,
}

/// A node's answer to a scrape.
pub fn pack(status: &impl Report) -> Bytes {
    let process = ProcessStatus::read();
    let json = serde_json::to_vec(&Packed { process, status });
    json.unwrap_or_default().into()
}

fn unpack<S: DeserializeOwned>(bytes: &[u8]) -> Result<Packed<S>, String> {
    if bytes.is_empty() {
        return Err("it is too large to relay; scrape the node itself".into());
    }
    serde_json::from_slice(bytes).map_err(|error| error.to_string())
}

type Cloud = State<mpsc::Sender<Request>>;

pub(super) fn routes() -> Router<mpsc::Sender<Request>> {
    let fog = |cloud: Cloud, Path(name)| scrape::<FogStatus>(cloud, Target::Fog(name));
    let edge = |cloud: Cloud, Path(name)| scrape::<EdgeStatus>(cloud, Target::Edge(name));
    Router::new()
        .route("/api/v1/targets", get(targets))
        .route("/api/v1/fogs/{fog}/metrics", get(fog))
        .route("/api/v1/edges/{edge}/metrics", get(edge))
}

/// Prometheus's HTTP service discovery. A node that is away stays listed, so that its `up` is 0.
async fn targets(cloud: Cloud, headers: HeaderMap) -> Result<Json<Vec<Value>>, Refusal> {
    // However the caller reached this port, its scrapes can too.
    let host = headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok());
    let no_host = || Refusal::new(StatusCode::BAD_REQUEST, "the request has no Host header");
    let host = host.ok_or_else(no_host)?;
    let group = |role: &str, name: &str, path: String| {
        json!({
            "targets": [host],
            "labels": { "role": role, "instance": name, "__metrics_path__": path },
        })
    };
    let relayed = |role, name| group(role, name, format!("/api/v1/{role}s/{name}/metrics"));

    let status: CloudStatus = ask(&cloud, Request::Status).await?;
    let edges = status.edges.iter();
    let edges =
        edges.filter(|edge| !matches!(edge.state, EdgeState::Finished | EdgeState::Forgotten));
    let mut groups = vec![group(CloudStatus::ROLE, "cloud", "/metrics".into())];
    groups.extend(
        status
            .fogs
            .iter()
            .map(|fog| relayed(FogStatus::ROLE, &fog.name)),
    );
    groups.extend(edges.map(|edge| relayed(EdgeStatus::ROLE, &edge.name)));
    Ok(Json(groups))
}

async fn scrape<S: Report + DeserializeOwned>(
    cloud: Cloud,
    target: Target,
) -> Result<Response, Refusal> {
    let answer = ask(&cloud, |reply| Request::Scrape(target.clone(), reply)).await?;
    let Scraped { status, age } = answer.map_err(|error| {
        let code = match error {
            ScrapeError::Unknown(..) => StatusCode::NOT_FOUND,
            ScrapeError::Away(_) | ScrapeError::Silent(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Refusal::new(code, error.to_string())
    })?;
    let Packed::<S> { process, status } = unpack(&status).map_err(|cause| {
        let message = format!("the status of {target} cannot be read: {cause}");
        Refusal::new(StatusCode::BAD_GATEWAY, message)
    })?;
    metrics_page(metrics::render(&status, &process, Some(age)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_of_another_release_is_read_as_far_as_it_is_known() {
        let json = r#"{"process": {"new": 1}, "status": {"spool_bytes": 7, "new": [2]}}"#;
        let read = unpack::<EdgeStatus>(json.as_bytes()).unwrap();
        assert_eq!(read.status.spool_bytes, 7);
    }

    #[test]
    fn noise_is_an_error() {
        for bytes in ["", "noise", "[]"] {
            assert!(unpack::<FogStatus>(bytes.as_bytes()).is_err());
        }
    }
}

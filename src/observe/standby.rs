//! What a cloud's HTTP port says while another cloud leads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::get;
use fogline_protocol::status::CloudStatus;
use serde::Serialize;
use serde_json::json;

use super::api::{HEALTH_PATH, metrics_page};
use super::dashboard;
use super::metrics::{self, Page, Report};
use super::process::ProcessStatus;
use super::refusal::Refusal;
use super::views::versioned;

/// It succeeds on a standby too, so that a page can wait there for the takeover.
const ROLE_PATH: &str = "/api/v1/role";

/// Whether the cloud is standing by. Clones share one flag.
#[derive(Clone, Default)]
pub struct Standby(Arc<AtomicBool>);

#[derive(Serialize)]
struct Waiting;

impl Report for Waiting {
    const ROLE: &'static str = "standby";

    fn export(&self, page: &Page) -> prometheus::Result<()> {
        page.leader(false)
    }
}

fn role(role: &str) -> impl IntoResponse + use<> {
    versioned(json!({ "role": role }))
}

impl Standby {
    pub fn set(&self, is_standing_by: bool) {
        self.0.store(is_standing_by, Ordering::Relaxed);
    }

    pub(super) fn ahead_of(self, routes: Router) -> Router {
        let routes = routes.route(ROLE_PATH, get(async || role(CloudStatus::ROLE)));
        let answer = async |State(standby): State<Standby>, request: Request, next: Next| {
            if !standby.0.load(Ordering::Relaxed) || dashboard::has_file(request.uri().path()) {
                return next.run(request).await;
            }
            match request.uri().path() {
                ROLE_PATH => role(Waiting::ROLE).into_response(),
                HEALTH_PATH => "ok\n".into_response(),
                "/metrics" => metrics_page(metrics::render(&Waiting, &ProcessStatus::read(), None))
                    .into_response(),
                _ => {
                    let message = "this cloud is standing by; ask the one that leads";
                    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message).into_response()
                }
            }
        };
        routes.layer(middleware::from_fn_with_state(self, answer))
    }
}

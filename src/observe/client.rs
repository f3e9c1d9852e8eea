//! The other side of the API, for the commands that talk to a running cloud.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};
use ureq::http::{self, Method, StatusCode, header};

use super::api::{BudgetBody, CancelBody, PinBody, PolicyBody, SubmitBody, TopicPin};
use super::{API_VERSION, Token};
use fogline_base::units::ByteRate;
use fogline_protocol::job_change::JobChange;
use fogline_protocol::status::{CloudStatus, Command};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Room for a list of a million result files.
const MAX_ANSWER_BYTES: u64 = 200_000_000;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("`{0}` is not an address such as http://127.0.0.1:7480")]
    Address(String),
    #[error("cannot reach the cloud at {url} ({reason}); is it running, and is --api its --http?")]
    Unreachable { url: String, reason: String },
    #[error("{url} is not a cloud that this program can talk to: {reason}")]
    ForeignCloud { url: String, reason: String },
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
}

impl ClientError {
    /// Whether the call is at fault, rather than the cloud or the network.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Address(_) => true,
            Self::Refused { status, .. } => status.is_client_error(),
            Self::Unreachable { .. } | Self::ForeignCloud { .. } => false,
        }
    }
}

pub struct Client {
    url: String,
    token: Option<Token>,
    agent: ureq::Agent,
}

impl Client {
    /// `http://` may be left out of `url`.
    pub fn new(url: &str, token: Option<Token>) -> Result<Self, ClientError> {
        let rest = url.strip_prefix("http://").unwrap_or(url);
        let full = format!("http://{}", rest.trim_end_matches('/'));
        // The resolver would take a bare port for an address, and the token would go there.
        let is_number = |host: &str| host.bytes().all(|byte| byte.is_ascii_digit());
        let names_host = |uri: http::Uri| uri.host().is_some_and(|host| !is_number(host));
        if rest.contains("://") || !full.parse().is_ok_and(names_host) {
            return Err(ClientError::Address(url.to_owned()));
        }
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            // Either would take the token somewhere that the user did not name.
            .proxy(None)
            .max_redirects(0);
        Ok(Self {
            url: full,
            token,
            agent: config.build().into(),
        })
    }

    /// The status of any role, as it was sent.
    pub fn status_json(&self) -> Result<Value, ClientError> {
        self.call(Method::GET, "status", String::new())
    }

    pub fn status(&self) -> Result<CloudStatus, ClientError> {
        let status = self.status_json()?;
        if status["role"] != "cloud" {
            return Err(self.stranger(format!("its role is {}", status["role"])));
        }
        serde_json::from_value(status).map_err(|error| self.stranger(error))
    }

    pub fn order(&self, command: Command) -> Result<(), ClientError> {
        // `Display` would round it.
        let exact = |rate: ByteRate| format!("{}B/s", rate.0);
        match command {
            Command::Pin { fog, pin } => self.post(&format!("fogs/{fog}/pin"), PinBody { pin }),
            Command::Forget { edge } => self.post(&format!("edges/{edge}/forget"), json!({})),
            Command::ForgetFog { fog } => self.post(&format!("fogs/{fog}/forget"), json!({})),
            Command::Budget { max, min } => {
                let (max, min) = (exact(max), min.map(exact));
                self.post("budget", BudgetBody { max, min })
            }
            Command::Policy(policy) => self.post("policy", PolicyBody { policy }),
        }
    }

    /// The text of the running job.
    pub fn job(&self) -> Result<String, ClientError> {
        let body = self.call(Method::GET, "job", String::new())?;
        let sql = body["sql"].as_str().map(str::to_owned);
        sql.ok_or_else(|| self.stranger("its job has no text"))
    }

    pub fn change(&self, change: JobChange) -> Result<(), ClientError> {
        match change {
            JobChange::Cancel { query } => self.post("job/cancel", CancelBody { query }),
            JobChange::Submit(submission) => {
                let encode = |(table, rows)| (table, BASE64_STANDARD.encode(rows));
                let body = SubmitBody {
                    sql: submission.sql,
                    file_name: Some(submission.file_name),
                    reset: submission.resets,
                    lookups: submission.lookups.into_iter().map(encode).collect(),
                };
                self.post("job/submit", body)
            }
        }
    }

    pub fn pin_topic(&self, topic: String, fog: Option<String>) -> Result<(), ClientError> {
        self.post("topics/pin", TopicPin { topic, fog })
    }

    fn post(&self, path: &str, body: impl Serialize) -> Result<(), ClientError> {
        let body = json!(body).to_string();
        self.call(Method::POST, path, body).map(drop)
    }

    pub(super) fn call(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<Value, ClientError> {
        let url = format!("{}/api/v1/{path}", self.url);
        let mut request = http::Request::builder().method(method).uri(&url);
        request = request.header(header::CONTENT_TYPE, "application/json");
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.reveal()));
        }
        let request = request.body(body).map_err(|_| ClientError::Address(url))?;
        let unreachable = |error: ureq::Error| ClientError::Unreachable {
            url: self.url.clone(),
            reason: error.into_io().to_string(),
        };
        let mut response = self.agent.run(request).map_err(unreachable)?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
        let body = body.read_to_vec().map_err(unreachable)?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        match body["version"].as_u64() {
            None => Err(self.stranger(format!("it answered {status} without a version"))),
            Some(version) if version != u64::from(API_VERSION) => {
                Err(self.stranger(format!("its API has version {version}, not {API_VERSION}")))
            }
            Some(_) if status.is_success() => Ok(body),
            Some(_) => {
                let message = body["error"].as_str().unwrap_or(status.as_str()).to_owned();
                Err(ClientError::Refused { status, message })
            }
        }
    }

    fn stranger(&self, reason: impl ToString) -> ClientError {
        ClientError::ForeignCloud {
            url: self.url.clone(),
            reason: reason.to_string(),
        }
    }
}

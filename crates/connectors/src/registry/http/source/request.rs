//! What each request means. Besides plain POSTs, these are the calls with which a client writes to InfluxDB.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use fogline_plan::graph::options::InputFormat;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::answer::{self, Answer, AnswerSlot, Refusal};
use super::body;
use crate::format::message::Hints;
use crate::{Guard, Message};
use fogline_base::lock::lock;

const WRITE_PATHS: [&str; 2] = ["/api/v2/write", "/write"];
const SECOND: i64 = 1_000_000_000;

/// A request that has been let in, on its way to its table.
pub struct Post {
    pub message: Message,
    pub peer: IpAddr,
    pub answer: AnswerSlot,
    _memory: OwnedSemaphorePermit,
}

/// Serves one port.
pub struct Handler {
    guard: Guard,
    memory: Arc<Semaphore>,
    /// Each takes the requests for its path and those below it.
    pub routes: Mutex<BTreeMap<String, mpsc::Sender<Post>>>,
}

enum Outcome {
    Answer(Answer),
    Rows(mpsc::Sender<Post>, Message, OwnedSemaphorePermit),
}

impl Handler {
    pub fn new(guard: Guard) -> Self {
        Handler {
            guard,
            memory: Arc::new(Semaphore::new(body::MEMORY_BYTES)),
            routes: Mutex::default(),
        }
    }

    pub async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: IpAddr,
        answer: AnswerSlot,
    ) {
        // If the sender or the table has gone, nothing more is owed to it.
        match self.outcome(request).await {
            Ok(Outcome::Rows(table, message, _memory)) => drop(table.send(Post {
                message,
                peer,
                answer,
                _memory,
            })),
            Ok(Outcome::Answer(own)) => drop(answer.send(own)),
            Err(refusal) => drop(answer.send(refusal.into())),
        }
    }

    async fn outcome(&self, request: Request<Incoming>) -> Result<Outcome, Refusal> {
        let (head, body) = request.into_parts();
        let path = head.uri.path().trim_end_matches('/');
        let is_read = matches!(head.method, Method::GET | Method::HEAD);
        // It tells nothing, and InfluxDB's clients send it without a token.
        if is_read && path.ends_with("/ping") {
            return Ok(Outcome::Answer(answer::pong()));
        }
        let allowed = self
            .guard
            .check_offer(&head.headers, offered_token(&head).as_deref());
        allowed.map_err(|denial| Refusal::new(denial.status, denial.message))?;
        let (table, below) = self.route(path)?;
        let is_query = below == "/query";
        if !(matches!(head.method, Method::POST | Method::PUT) || is_query && is_read) {
            let message = "send rows as the body of a POST";
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message));
        }
        let hints = hints(&head, WRITE_PATHS.contains(&below))?;
        let encoding = header_text(&head, header::CONTENT_ENCODING).to_ascii_lowercase();
        let (payload, memory) = body::read(body, &encoding, &self.memory).await?;
        if is_query {
            return query(parameter(&head, "q").or_else(|| form_value(&payload, "q")))
                .map(Outcome::Answer);
        }
        let levels = path.trim_start_matches('/').split('/');
        let level = |level| {
            percent_decode_str(level)
                .decode_utf8_lossy()
                .replace('/', "%2F")
        };
        let topic = Some(Vec::from_iter(levels.map(level)).join("/"));
        Ok(Outcome::Rows(
            table,
            Message {
                topic,
                hints,
                ..Message::of(payload)
            },
            memory,
        ))
    }

    /// The table with the longest path that leads to `path`, and the rest of `path`.
    fn route<'a>(&self, path: &'a str) -> Result<(mpsc::Sender<Post>, &'a str), Refusal> {
        let routes = lock(&self.routes);
        let found = routes.iter().rev().find_map(|(own, table)| {
            let below = path.strip_prefix(own)?;
            (below.is_empty() || below.starts_with('/')).then(|| (table.clone(), below))
        });
        found.ok_or_else(|| {
            let known = Vec::from_iter(routes.keys().map(String::as_str)).join(", ");
            Refusal::new(
                StatusCode::NOT_FOUND,
                format!("no table is at this path; try {known}"),
            )
        })
    }
}

/// A client of InfluxDB 1 makes its database before it writes.
fn query(text: Option<String>) -> Result<Answer, Refusal> {
    if !text.is_some_and(|text| {
        text.trim()
            .to_ascii_uppercase()
            .starts_with("CREATE DATABASE")
    }) {
        let message = "this port takes rows, and answers no query but CREATE DATABASE";
        return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
    }
    Ok(answer::json(
        &serde_json::json!({ "results": [{ "statement_id": 0 }] }),
    ))
}

/// Clients label anything as plain text or as a form, so those leave the format to the table.
fn hints(head: &Parts, is_influx: bool) -> Result<Hints, Refusal> {
    let label = header_text(head, header::CONTENT_TYPE).to_ascii_lowercase();
    let format = match label.split(';').next().unwrap_or_default().trim() {
        _ if is_influx => Some(InputFormat::Influx),
        "application/json" | "application/x-ndjson" | "application/jsonl" => {
            Some(InputFormat::Json)
        }
        "text/csv" | "application/csv" | "text/tab-separated-values" => Some(InputFormat::Csv),
        "multipart/form-data" => {
            let message = "send the rows as the body itself, as curl's --data-binary does";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        _ => None,
    };
    let precision = match parameter(head, "precision").as_deref() {
        _ if matches!(format, Some(InputFormat::Json | InputFormat::Csv)) => None,
        None | Some("") => None,
        Some("n" | "ns") => Some(1),
        Some("u" | "us" | "µ" | "µs") => Some(1_000),
        Some("ms") => Some(1_000_000),
        Some("s") => Some(SECOND),
        Some("m") => Some(60 * SECOND),
        Some("h") => Some(3600 * SECOND),
        Some(_) => {
            let message = "the precision must be ns, us, ms, s, m or h";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
    };
    Ok(Hints {
        format,
        precision,
        ..Hints::default()
    })
}

/// As a bearer token, as InfluxDB 2's token, or as InfluxDB 1's password, with any user.
fn offered_token(head: &Parts) -> Option<String> {
    let Some((scheme, value)) = header_text(head, header::AUTHORIZATION).split_once(' ') else {
        return parameter(head, "p");
    };
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" | "token" => Some(value.trim().into()),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
            Some(pair.split_once(':')?.1.into())
        }
        _ => None,
    }
}

fn header_text(head: &Parts, name: HeaderName) -> &str {
    let value = head.headers.get(name);
    value
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

fn parameter(head: &Parts, key: &str) -> Option<String> {
    form_value(head.uri.query()?.as_bytes(), key)
}

fn form_value(form: &[u8], key: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(form);
    pairs
        .find(|(name, _)| name == key)
        .map(|(_, value)| value.into_owned())
}

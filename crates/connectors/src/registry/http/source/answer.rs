//! What a sender is told.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::sync::oneshot;

pub type Answer = Response<Full<Bytes>>;

/// Dropping it tells the sender to try again.
pub type AnswerSlot = oneshot::Sender<Answer>;

pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Refusal(status, message.into())
    }

    pub fn busy() -> Self {
        let message = "the rows cannot be stored now; send them again later";
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

pub fn no_content() -> Answer {
    let mut answer = Answer::default();
    *answer.status_mut() = StatusCode::NO_CONTENT;
    answer
}

/// Some clients of InfluxDB insist on a version. 1.8 is the one that has both ways to write.
pub fn pong() -> Answer {
    let mut answer = no_content();
    let headers = answer.headers_mut();
    headers.insert("x-influxdb-version", HeaderValue::from_static("1.8.0"));
    headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    answer
}

pub fn json(body: &serde_json::Value) -> Answer {
    let mut answer = Response::new(body.to_string().into());
    (answer.headers_mut()).insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    answer
}

impl From<Refusal> for Answer {
    fn from(Refusal(status, message): Refusal) -> Self {
        // Clients of InfluxDB 1 show the first key, and those of InfluxDB 2 the second.
        let mut answer = json(&serde_json::json!({ "error": message, "message": message }));
        *answer.status_mut() = status;
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "POST, PUT")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "5")),
            _ => None,
        };
        // A stranger must not keep a connection's place.
        let headers = advice.into_iter().chain([(header::CONNECTION, "close")]);
        (answer.headers_mut())
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        answer
    }
}

//! POSTs to one target over one kept connection. It follows no redirect and uses no proxy, so a
//! secret reaches only the host that it is filed under.

use std::error::Error;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderMap};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::target::Target;
use crate::login::{self, Stream};

const ANSWER_TIME: Duration = Duration::from_secs(30);
/// The status is all that counts, so a body that is slower or longer than this only costs the connection.
const BODY_TIME: Duration = Duration::from_secs(1);
const MAX_BODY_BYTES: usize = 64_000;
const SHOWN_LETTERS: usize = 200;
const USER_AGENT: &str = concat!("fogline/", env!("CARGO_PKG_VERSION"));

type Failure = Box<dyn Error + Send + Sync>;

pub struct Client {
    pub target: Target,
    connection: Option<Connection>,
}

struct Connection {
    requests: SendRequest<Full<Bytes>>,
    /// Dropping it closes the socket.
    _driver: JoinSet<hyper::Result<()>>,
}

pub struct Answer {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    /// The start of the body, on one line.
    pub excerpt: String,
}

impl Client {
    pub fn new(target: Target) -> Self {
        Client {
            target,
            connection: None,
        }
    }

    pub async fn post(
        &mut self,
        content_type: &str,
        key: Option<u128>,
        body: Vec<u8>,
    ) -> Result<Answer, String> {
        let mut request = Request::post(self.target.path.clone())
            .header(header::HOST, &self.target.url.authority)
            .header(header::USER_AGENT, USER_AGENT)
            .header(header::CONTENT_TYPE, content_type);
        if let Some(authorization) = &self.target.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        if let Some(key) = key {
            request = request.header("idempotency-key", format!("{key:032x}"));
        }
        let request = request
            .body(body.into())
            .map_err(|error| error.to_string())?;
        match timeout(ANSWER_TIME, self.exchange(request)).await {
            Ok(answer) => answer.map_err(|error| match error.source() {
                Some(cause) => format!("{error}: {cause}"),
                None => error.to_string(),
            }),
            Err(_) => Err(format!(
                "it has not answered in {} seconds",
                ANSWER_TIME.as_secs()
            )),
        }
    }

    async fn exchange(&mut self, request: Request<Full<Bytes>>) -> Result<Answer, Failure> {
        let mut kept = self.connection.take();
        if let Some(connection) = &mut kept
            && connection.requests.ready().await.is_err()
        {
            kept = None;
        }
        let mut connection = match kept {
            Some(connection) => connection,
            None => Connection::open(&self.target).await?,
        };
        let (head, mut body) = connection
            .requests
            .send_request(request)
            .await?
            .into_parts();
        let mut text = Vec::new();
        let read = async {
            while let Some(frame) = body.frame().await {
                text.extend_from_slice(&frame.ok()?.into_data().unwrap_or_default());
                (text.len() <= MAX_BODY_BYTES).then_some(())?;
            }
            Some(())
        };
        if let Ok(Some(())) = timeout(BODY_TIME, read).await {
            self.connection = Some(connection);
        }
        let text = self.target.redact(&String::from_utf8_lossy(&text));
        let letters = text.trim().chars().take(SHOWN_LETTERS);
        Ok(Answer {
            status: head.status,
            retry_after: retry_after(&head.headers),
            excerpt: letters
                .map(|letter| if letter.is_control() { ' ' } else { letter })
                .collect(),
        })
    }
}

impl Connection {
    async fn open(target: &Target) -> Result<Self, Failure> {
        let stream = login::dial(target.url.bare_host(), target.url.port).await?;
        let stream: Box<dyn Stream> = match &target.tls {
            Some(tls) => Box::new(tls.secure(stream).await?),
            None => Box::new(stream),
        };
        let (mut requests, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let mut driver = JoinSet::new();
        driver.spawn(connection);
        requests.ready().await?;
        Ok(Connection {
            requests,
            _driver: driver,
        })
    }
}

/// A date is measured against the receiver's own clock, since this node's may not be set.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    if let Ok(seconds) = text(header::RETRY_AFTER)?.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let now = date(header::DATE).unwrap_or_else(SystemTime::now);
    date(header::RETRY_AFTER)?.duration_since(now).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_receivers_clock() {
        for (value, seconds) in [
            ("7", Some(7)),
            ("Sun, 06 Nov 1994 08:50:07 GMT", Some(30)),
            ("Sun, 06 Nov 1994 08:00:00 GMT", None),
            ("-1", None),
        ] {
            let pairs = [
                (header::DATE, "Sun, 06 Nov 1994 08:49:37 GMT"),
                (header::RETRY_AFTER, value),
            ];
            let headers =
                HeaderMap::from_iter(pairs.map(|(name, text)| (name, text.parse().unwrap())));
            assert_eq!(retry_after(&headers), seconds.map(Duration::from_secs));
        }
    }
}

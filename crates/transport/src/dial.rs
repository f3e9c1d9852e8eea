//! Reaches a server, and watches that its key stays trusted.

use omq_tokio::Endpoint;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Security;
use super::connection::Connection;
use super::keys::PublicKey;
use super::limits::{FIRST_RETRY, HANDSHAKE_TIMEOUT, KEY_CHECK_INTERVAL, LONGEST_RETRY};
use super::zmtp::{self, Profile, Zmtp};

pub(crate) const NO_KEY_LEFT: &str = "no upstream key is left";

/// One attempt. An endpoint does not say whose it is, so each trusted key is tried in turn.
pub async fn connect(
    profile: Profile,
    endpoint: &Endpoint,
    security: &Security,
) -> Result<(Connection, ServerKey), String> {
    let mut failure = NO_KEY_LEFT.to_owned();
    for key in security.keys_to_try(&endpoint.to_string()) {
        let reach = TcpStream::connect(zmtp::address(endpoint));
        let stream = (timeout(HANDSHAKE_TIMEOUT, reach).await)
            .map_err(|_| "it does not answer")?
            .map_err(|error| error.to_string())?;
        let open = Connection::open(stream, Zmtp::client(profile, security, key));
        failure = match timeout(HANDSHAKE_TIMEOUT, open).await {
            Ok(Ok(connection)) => return Ok((connection, ServerKey::new(security, key))),
            Ok(Err(error)) => format!(
                "{}; check its socket type, and --keys on both sides",
                error.to_string().escape_debug()
            ),
            Err(_) => return Err("its handshake took too long".to_owned()),
        };
    }
    Err(failure)
}

/// Repeats `attempt`, ever less often, until it succeeds.
pub async fn retry<T, F>(endpoint: &Endpoint, attempt: impl Fn() -> F) -> T
where
    F: Future<Output = Result<T, String>>,
{
    let mut pause = FIRST_RETRY;
    let mut logged = String::new();
    loop {
        let failure = match attempt().await {
            Ok(connection) => return connection,
            Err(failure) => failure,
        };
        if failure != logged {
            tracing::warn!("cannot connect to {endpoint} yet: {failure}");
            logged = failure;
        }
        sleep(pause).await;
        pause = LONGEST_RETRY.min(pause * 2);
    }
}

/// The key that a server proved that it holds.
pub struct ServerKey {
    key: Option<PublicKey>,
    security: Security,
    next_check: Instant,
}

impl ServerKey {
    pub fn new(security: &Security, key: Option<PublicKey>) -> Self {
        ServerKey {
            key,
            security: security.clone(),
            next_check: Instant::now() + KEY_CHECK_INTERVAL,
        }
    }

    /// Looks at the keys directory only when that is due.
    pub(crate) fn is_revoked(&mut self) -> bool {
        let now = Instant::now();
        if now < self.next_check {
            return false;
        }
        self.next_check = now + KEY_CHECK_INTERVAL;
        !self.security.server_keys().contains(&self.key)
    }

    /// Cancelling the wait does not put off the next check.
    pub(crate) async fn revoked(&mut self) {
        while !self.is_revoked() {
            sleep_until(self.next_check).await;
        }
    }
}

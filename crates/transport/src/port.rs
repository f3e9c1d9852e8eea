//! Accepts clients, within limits, and serves each on a task of its own.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::handshakes::Handshakes;
use super::keys::PublicKey;
use super::limits::{FIRST_RETRY, HANDSHAKE_TIMEOUT, KEY_CHECK_INTERVAL, MAX_PEERS};
use super::task::Task;
use super::zmtp::{self, Profile, Zmtp};
use super::{Grant, Security, TransportError};
use fogline_base::lock::lock;

/// A client that has finished its handshake.
pub struct AcceptedClient {
    pub id: u64,
    pub address: SocketAddr,
    pub connection: Connection,
    /// The connection ends if that changes.
    pub grant: Arc<Grant>,
}

/// Dropping it closes every connection.
pub struct Port {
    /// With the port that the system chose, if it was asked to.
    pub endpoint: String,
    _acceptor: Task,
}

impl Port {
    pub async fn bind<F>(
        endpoint: &str,
        profile: Profile,
        security: &Security,
        serve: impl Fn(AcceptedClient) -> F + Clone + Send + 'static,
    ) -> Result<Self, TransportError>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let address = zmtp::address(&security.endpoint(endpoint)?);
        let failed = |error: io::Error| TransportError::bind(endpoint, error.into());
        let listener = listen(&address).await.map_err(failed)?;
        let endpoint = format!("tcp://{}", listener.local_addr().map_err(failed)?);
        let acceptor = tokio::spawn(accept(listener, profile, security.clone(), serve));
        Ok(Port {
            endpoint,
            _acceptor: Task(acceptor),
        })
    }
}

async fn listen(address: &str) -> io::Result<TcpListener> {
    let found = tokio::net::lookup_host(address)
        .await?
        .min_by_key(|address| address.is_ipv6());
    let address = found.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv6() {
        TcpSocket::new_v6()
    } else {
        TcpSocket::new_v4()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MAX_PEERS as u32)
}

async fn accept<F>(
    listener: TcpListener,
    profile: Profile,
    security: Security,
    serve: impl Fn(AcceptedClient) -> F + Clone + Send + 'static,
) where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let (mut clients, log) = (JoinSet::new(), Arc::new(RefusalLog::default()));
    let mut key_checks = tokio::time::interval(KEY_CHECK_INTERVAL);
    let mut handshakes = Handshakes::default();
    for id in 0.. {
        let is_full = handshakes.is_full();
        let accepted = tokio::select! {
            accepted = listener.accept(), if !is_full => accepted,
            // Newcomers wait in the kernel's backlog meanwhile.
            () = sleep(FIRST_RETRY), if is_full => continue,
            Some(_) = clients.join_next() => continue,
            _ = key_checks.tick(), if security.has_keys() => {
                security.refresh_accepted();
                continue;
            }
        };
        let Ok((stream, address)) = accepted else {
            // Out of descriptors, most likely, and trying again at once would spin.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        if clients.len() >= MAX_PEERS {
            log.note(format_args!(
                "{address}: the limit of {MAX_PEERS} clients is reached"
            ));
            continue;
        }
        let Some(permit) = handshakes.begin(address.ip()) else {
            log.note(format_args!(
                "{address}: its host has too many unfinished handshakes"
            ));
            continue;
        };
        let (security, serve, log) = (security.clone(), serve.clone(), log.clone());
        clients.spawn(async move {
            let open = Connection::open(stream, Zmtp::server(profile, &security));
            let opened = timeout(HANDSHAKE_TIMEOUT, open).await;
            drop(permit);
            let outcome = match opened {
                Ok(Ok(connection)) => {
                    let key = connection.zmtp.peer_key;
                    let holder = key.and_then(|key| security.accepted(&key));
                    let grant = holder.map(|holder| holder.grant).unwrap_or_default();
                    let client = AcceptedClient {
                        id,
                        address,
                        connection,
                        grant: grant.clone(),
                    };
                    tokio::select! {
                        biased;
                        error = revoked(&security, key, &grant) => Err(error),
                        outcome = serve(client) => outcome,
                    }
                }
                Ok(Err(refusal)) => Err(refusal),
                Err(_) => Err(zmtp::invalid("its handshake took too long")),
            };
            if let Err(error) = outcome
                && error.kind() == io::ErrorKind::InvalidData
            {
                log.note(format_args!(
                    "{address}: {}",
                    error.to_string().escape_debug()
                ));
            }
        });
    }
}

async fn revoked(security: &Security, key: Option<PublicKey>, grant: &Grant) -> io::Error {
    let Some(key) = key else {
        return std::future::pending().await;
    };
    while security
        .accepted(&key)
        .is_some_and(|own| *own.grant == *grant)
    {
        sleep(KEY_CHECK_INTERVAL).await;
    }
    zmtp::invalid("its key has been removed or changed")
}

/// At most one line a second, or a stranger could fill the disk with them.
#[derive(Default)]
struct RefusalLog(Mutex<Option<Instant>>);

impl RefusalLog {
    fn note(&self, what: std::fmt::Arguments) {
        let mut last = lock(&self.0);
        if last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1)) {
            *last = Some(Instant::now());
            tracing::warn!("turned away {what}");
        }
    }
}

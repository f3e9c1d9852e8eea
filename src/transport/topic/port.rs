//! Accepts clients, within limits, and serves each on a task of its own.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use omq_tokio::SocketType;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::zmtp::{self, Zmtp};
use crate::transport::keys::PublicKey;
use crate::transport::limits::{HANDSHAKE_TIMEOUT, KEEP_ALIVE, KEY_CHECK_INTERVAL, MAX_PEERS};
use crate::transport::task::Task;
use crate::transport::{Security, TransportError};

/// A client that has finished its handshake.
pub struct Guest {
    pub id: u64,
    pub stream: TcpStream,
    pub zmtp: Zmtp,
    input: BytesMut,
}

impl Guest {
    /// Cancelling the wait loses nothing.
    pub async fn read(&mut self, room: usize) -> io::Result<()> {
        self.input.reserve(room);
        self.stream.read_buf(&mut self.input).await?;
        self.zmtp.feed(self.input.split().freeze())
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.zmtp.output).await?;
        self.zmtp.output.clear();
        Ok(())
    }

    async fn shake_hands(&mut self) -> io::Result<()> {
        self.stream.set_nodelay(true)?;
        KEEP_ALIVE.apply(&self.stream)?;
        while !self.zmtp.is_ready() {
            self.flush().await?;
            self.read(1_024).await?;
        }
        self.flush().await
    }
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
        kind: SocketType,
        security: &Security,
        serve: impl Fn(Guest) -> F + Clone + Send + 'static,
    ) -> Result<Self, TransportError>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let address = zmtp::address(&security.endpoint(endpoint)?);
        let failed = |error: io::Error| TransportError::bind(endpoint, error.into());
        let listener = listen(&address).await.map_err(failed)?;
        let endpoint = format!("tcp://{}", listener.local_addr().map_err(failed)?);
        let acceptor = tokio::spawn(accept(listener, kind, security.clone(), serve));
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
    kind: SocketType,
    security: Security,
    serve: impl Fn(Guest) -> F + Clone + Send + 'static,
) where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let (mut guests, log) = (JoinSet::new(), Arc::new(RefusalLog::default()));
    let mut key_checks = tokio::time::interval(KEY_CHECK_INTERVAL);
    for id in 0.. {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = guests.join_next() => continue,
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
        if guests.len() >= MAX_PEERS {
            log.note(format_args!(
                "{address}: the limit of {MAX_PEERS} clients is reached"
            ));
            continue;
        }
        let mut guest = Guest {
            id,
            stream,
            zmtp: Zmtp::server(kind, &security),
            input: BytesMut::new(),
        };
        let (security, serve, log) = (security.clone(), serve.clone(), log.clone());
        guests.spawn(async move {
            let outcome = match timeout(HANDSHAKE_TIMEOUT, guest.shake_hands()).await {
                Ok(Ok(())) => tokio::select! {
                    error = revoked(&security, guest.zmtp.peer_key) => Err(error),
                    outcome = serve(guest) => outcome,
                },
                Ok(refusal) => refusal,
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

async fn revoked(security: &Security, key: Option<PublicKey>) -> io::Error {
    let Some(key) = key else {
        return std::future::pending().await;
    };
    while security.accepts(&key) {
        sleep(KEY_CHECK_INTERVAL).await;
    }
    zmtp::invalid("its key has been removed")
}

/// At most one line a second, or a stranger could fill the disk with them.
#[derive(Default)]
struct RefusalLog(Mutex<Option<Instant>>);

impl RefusalLog {
    fn note(&self, what: std::fmt::Arguments) {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1)) {
            *last = Some(Instant::now());
            tracing::warn!("turned away {what}");
        }
    }
}

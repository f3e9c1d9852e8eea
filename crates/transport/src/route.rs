//! Keeps a connection to one endpoint, and carries messages over it.
//!
//! The library redials by itself, but gives up on a name that does not resolve yet and on a
//! refused key, and knows only one server key. So each connection gets a fresh socket.

use bytes::Bytes;
use omq_tokio::{Endpoint, Message, MonitorEvent, MonitorStream, Options, Socket, SocketType};
use tokio::sync::mpsc::{Receiver, Sender};
use tokio::time::sleep;

use super::dial::{self, NO_KEY_LEFT, ServerKey};
use super::keys::PublicKey;
use super::limits::FIRST_RETRY;
use super::{DialEvent, DialFailure, Security, TransportError};

/// Each costs a handshake. The next probe goes on with the rest.
const KEYS_PER_PROBE: usize = 4;

#[derive(Clone)]
pub(super) struct Route {
    kind: SocketType,
    options: Options,
    endpoint: Endpoint,
    security: Security,
}

struct Connection {
    socket: Socket,
    monitor: MonitorStream,
    server_key: ServerKey,
}

impl Route {
    pub fn new(
        kind: SocketType,
        options: Options,
        endpoint: &str,
        security: &Security,
    ) -> Result<Self, TransportError> {
        Ok(Self {
            kind,
            options,
            endpoint: security.dial_endpoint(endpoint)?,
            security: security.clone(),
        })
    }

    /// Ends once `outgoing` is closed and all that it held has been sent.
    pub async fn carry(self, mut outgoing: Receiver<Bytes>, incoming: Option<Sender<DialEvent>>) {
        loop {
            let connection = self.connect().await;
            if self
                .pump(connection, &mut outgoing, incoming.as_ref())
                .await
            {
                return;
            }
            if let Some(incoming) = &incoming {
                let _ = incoming.send(DialEvent::Gone).await;
            } else {
                let endpoint = &self.endpoint;
                tracing::warn!("lost {endpoint}, and any messages on their way; reconnecting");
            }
            sleep(FIRST_RETRY).await;
        }
    }

    /// As [`carry`](Self::carry), but it also ends with its first failure, which it reports.
    pub async fn carry_once(self, mut outgoing: Receiver<Bytes>, incoming: Sender<DialEvent>) {
        let endpoint = self.endpoint.to_string();
        let keys = self.security.keys_to_try(&endpoint);
        let event = match self.try_each(keys.take(KEYS_PER_PROBE), false).await {
            Ok(connection) => match self.pump(connection, &mut outgoing, Some(&incoming)).await {
                true => return,
                false => DialEvent::Gone,
            },
            Err(failure) => DialEvent::Failed(failure),
        };
        let _ = incoming.send(event).await;
    }

    /// Returns whether `outgoing` ended, as opposed to the connection.
    async fn pump(
        &self,
        connection: Connection,
        outgoing: &mut Receiver<Bytes>,
        incoming: Option<&Sender<DialEvent>>,
    ) -> bool {
        let socket = connection.socket.clone();
        let is_finished = tokio::select! {
            is_finished = send_all(&socket, outgoing) => is_finished,
            () = self.receive_until_end(connection, incoming) => false,
        };
        if is_finished {
            let _ = socket.close_with_linger(None).await;
        }
        is_finished
    }

    async fn connect(&self) -> Connection {
        let attempt = || async {
            let endpoint = self.endpoint.to_string();
            let keys = self.security.keys_to_try(&endpoint);
            let outcome = self.try_each(keys, true).await;
            outcome.map_err(|failure| failure.to_string())
        };
        dial::retry(&self.endpoint, attempt).await
    }

    /// An endpoint does not say whose it is.
    async fn try_each(
        &self,
        server_keys: impl Iterator<Item = Option<PublicKey>>,
        is_patient: bool,
    ) -> Result<Connection, DialFailure> {
        let mut failure = DialFailure::Unreachable(NO_KEY_LEFT.to_owned());
        for (keys_tried, server_key) in (1..).zip(server_keys) {
            failure = match self.shake_hands(server_key, is_patient).await {
                Err(DialFailure::Handshake { reason, .. }) => {
                    DialFailure::Handshake { reason, keys_tried }
                }
                outcome => return outcome,
            };
        }
        Err(failure)
    }

    /// If it `is_patient`, it waits for as long as nothing listens at the endpoint.
    async fn shake_hands(
        &self,
        server_key: Option<PublicKey>,
        is_patient: bool,
    ) -> Result<Connection, DialFailure> {
        let unreachable = |why: String| DialFailure::Unreachable(why.escape_debug().to_string());
        let failed = |reason: &str| DialFailure::Handshake {
            reason: reason.escape_debug().to_string(),
            keys_tried: 1,
        };
        let options = self.security.client(self.options.clone(), server_key);
        let socket = Socket::new(self.kind, options);
        let mut monitor = socket.monitor();
        let dialling = socket.connect(self.endpoint.clone()).await;
        dialling.map_err(|error| unreachable(error.to_string()))?;
        let mut is_reached = false;
        loop {
            match monitor
                .recv()
                .await
                .map_err(|error| unreachable(error.to_string()))?
            {
                MonitorEvent::HandshakeSucceeded { .. } => break,
                MonitorEvent::HandshakeFailed { reason, .. } if is_reached => {
                    return Err(failed(&reason));
                }
                _ if is_reached => return Err(failed("it hung up during the handshake")),
                MonitorEvent::Connected { .. } => is_reached = true,
                MonitorEvent::ConnectDelayed { .. } if !is_patient => {
                    let why = "nothing listens there, or no route leads there";
                    return Err(unreachable(why.into()));
                }
                _ => {}
            }
        }
        Ok(Connection {
            socket,
            monitor,
            server_key: ServerKey::new(&self.security, server_key),
        })
    }

    async fn receive_until_end(&self, mut connection: Connection, to: Option<&Sender<DialEvent>>) {
        let socket = &connection.socket;
        let mut ended = std::pin::pin!(async {
            tokio::select! {
                () = disconnected(&mut connection.monitor) => {}
                () = connection.server_key.revoked() => {}
            }
        });
        let Some(to) = to else {
            return ended.await;
        };
        let mut has_ended = false;
        loop {
            // A peer's last words may be the reason why it hung up.
            let message = if has_ended {
                socket.try_recv()
            } else {
                tokio::select! {
                    message = socket.recv() => message,
                    () = &mut ended => {
                        has_ended = true;
                        continue;
                    }
                }
            };
            let Ok(message) = message else { return };
            if let Ok(bytes) = message.into_bytes() {
                let _ = to.send(DialEvent::Message(bytes)).await;
            }
        }
    }
}

async fn disconnected(monitor: &mut MonitorStream) {
    while let Ok(event) = monitor.recv().await {
        if matches!(event, MonitorEvent::Disconnected { .. }) {
            return;
        }
    }
}

/// Returns whether `outgoing` ended, as opposed to the socket.
async fn send_all(socket: &Socket, outgoing: &mut Receiver<Bytes>) -> bool {
    while let Some(bytes) = outgoing.recv().await {
        if socket.send(Message::single(bytes)).await.is_err() {
            return false;
        }
    }
    true
}

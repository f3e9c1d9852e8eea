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
use super::{DialEvent, Security, TransportError};

#[derive(Clone)]
pub(super) struct Route {
    kind: SocketType,
    options: Options,
    endpoint: Endpoint,
    security: Security,
    /// Told whenever nothing listens at the endpoint.
    pub refusals: Option<Sender<DialEvent>>,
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
            refusals: None,
        })
    }

    /// Ends once `outgoing` is closed and all that it held has been sent.
    pub async fn carry(self, mut outgoing: Receiver<Bytes>, incoming: Option<Sender<DialEvent>>) {
        loop {
            let connection = self.connect().await;
            let socket = connection.socket.clone();
            let is_finished = tokio::select! {
                is_finished = send_all(&socket, &mut outgoing) => is_finished,
                () = self.receive_until_end(connection, incoming.as_ref()) => false,
            };
            if is_finished {
                let _ = socket.close_with_linger(None).await;
                return;
            }
            drop(socket);
            if let Some(incoming) = &incoming {
                let _ = incoming.send(DialEvent::Gone).await;
            } else {
                let endpoint = &self.endpoint;
                tracing::warn!("lost {endpoint}, and any messages on their way; reconnecting");
            }
            sleep(FIRST_RETRY).await;
        }
    }

    async fn connect(&self) -> Connection {
        dial::retry(&self.endpoint, || self.try_each_key()).await
    }

    /// An endpoint does not say whose it is.
    async fn try_each_key(&self) -> Result<Connection, String> {
        let mut failure = NO_KEY_LEFT.to_owned();
        for server_key in self.security.keys_to_try(&self.endpoint.to_string()) {
            match self.shake_hands(server_key).await {
                Ok(connection) => return Ok(connection),
                Err(reason) => failure = reason.escape_debug().to_string(),
            }
        }
        Err(failure)
    }

    /// Waits for as long as nothing listens at the endpoint.
    async fn shake_hands(&self, server_key: Option<PublicKey>) -> Result<Connection, String> {
        let options = self.security.client(self.options.clone(), server_key);
        let socket = Socket::new(self.kind, options);
        let mut monitor = socket.monitor();
        let dialling = socket.connect(self.endpoint.clone()).await;
        dialling.map_err(|error| error.to_string())?;
        let mut is_reached = false;
        loop {
            match monitor.recv().await.map_err(|error| error.to_string())? {
                MonitorEvent::HandshakeSucceeded { .. } => break,
                MonitorEvent::HandshakeFailed { reason, .. } if is_reached => {
                    return Err(format!("{reason}; check --keys on both sides"));
                }
                _ if is_reached => {
                    return Err(
                        "it hung up during the handshake; check --keys on both sides".into(),
                    );
                }
                MonitorEvent::Connected { .. } => is_reached = true,
                MonitorEvent::ConnectDelayed { .. } => {
                    drop(
                        self.refusals
                            .as_ref()
                            .map(|to| to.try_send(DialEvent::Gone)),
                    );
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

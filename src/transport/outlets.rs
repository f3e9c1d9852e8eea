//! PUB and PUSH for results.

use bytes::Bytes;
use omq_tokio::{Message, Options, SocketType};
use tokio::sync::mpsc;

use super::gate::{self, Bound};
use super::route::Route;
use super::task::Task;
use super::{Security, TransportError, limits};

/// Sends to whoever is subscribed at the time, at the pace of the slowest.
pub struct PubOutlet(Bound);

impl PubOutlet {
    pub async fn bind(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        let options = Options {
            xpub_nodrop: true,
            ..limits::input()
        };
        let bound = gate::bind(SocketType::Pub, options, endpoint, security).await;
        bound.map(PubOutlet)
    }

    pub async fn send(&self, topic: Bytes, body: Bytes) -> Result<(), TransportError> {
        let sent = self.0.socket.send(Message::multipart([topic, body])).await;
        sent.or(Err(TransportError::Closed))
    }

    pub async fn close(self) {
        let _ = self.0.socket.close_with_linger(Some(limits::LINGER)).await;
    }
}

/// Sends to one PULL socket, which need not be up yet.
pub struct PushOutlet {
    route: Route,
    connection: Option<(mpsc::Sender<Bytes>, Task)>,
}

impl PushOutlet {
    pub fn new(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Ok(PushOutlet {
            route: Route::new(SocketType::Push, limits::input(), endpoint, security)?,
            connection: None,
        })
    }

    /// Waits while the other side is absent or behind.
    pub async fn send(&mut self, body: Bytes) -> Result<(), TransportError> {
        let (outgoing, _) = self.connection.get_or_insert_with(|| {
            let (outgoing, to_send) = mpsc::channel(32);
            let carrier = tokio::spawn(self.route.clone().carry(to_send, None));
            (outgoing, Task(carrier))
        });
        outgoing.send(body).await.or(Err(TransportError::Closed))
    }

    /// Waits until every message has left this process. Closing the connection is the only way in
    /// which ZeroMQ tells that, so the next message makes a new one.
    pub async fn flush(&mut self) -> Result<(), TransportError> {
        let Some((outgoing, mut carrier)) = self.connection.take() else {
            return Ok(());
        };
        drop(outgoing);
        (&mut carrier.0).await.or(Err(TransportError::Closed))
    }
}

//! The DEALER end of a link, which dials one endpoint.

use bytes::Bytes;
use omq_tokio::SocketType;
use tokio::sync::mpsc;

use super::route::Route;
use super::task::Task;
use super::{Security, TransportError, limits};

/// More than a link's credit allows even of tiny messages. Room is allocated only as it is used.
const OUTGOING_MESSAGES: usize = 1 << 16;
const INCOMING_MESSAGES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DialEvent {
    Message(Bytes),
    /// The connection broke, and what was on its way may be lost.
    Gone,
    /// Only from a [probe](Dialer::probe).
    Failed(DialFailure),
}

/// Why an attempt made no connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DialFailure {
    #[error("{0}")]
    Unreachable(String),
    /// Something listens there, so the attempt cost far more bytes.
    #[error("{reason}; check --keys on both sides")]
    Handshake { reason: String, keys_tried: u32 },
}

/// Dropping it closes the connection at once.
pub struct Dialer {
    outgoing: mpsc::Sender<Bytes>,
    incoming: mpsc::Receiver<DialEvent>,
    carrier: Task,
}

impl Dialer {
    /// Returns at once: the other side need not be up yet, nor its name resolve. A connection that
    /// breaks is made again.
    pub async fn connect(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Dialer::start(endpoint, security, |route, outgoing, incoming| {
            route.carry(outgoing, Some(incoming))
        })
    }

    /// Makes one attempt and at most one connection, and leaves it to the caller when to try again.
    pub async fn probe(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Dialer::start(endpoint, security, |route, outgoing, incoming| {
            route.carry_once(outgoing, incoming)
        })
    }

    fn start<F: Future<Output = ()> + Send + 'static>(
        endpoint: &str,
        security: &Security,
        carry: impl FnOnce(Route, mpsc::Receiver<Bytes>, mpsc::Sender<DialEvent>) -> F,
    ) -> Result<Self, TransportError> {
        let route = Route::new(SocketType::Dealer, limits::link(), endpoint, security)?;
        let (outgoing, to_send) = mpsc::channel(OUTGOING_MESSAGES);
        let (received, incoming) = mpsc::channel(INCOMING_MESSAGES);
        Ok(Self {
            outgoing,
            incoming,
            carrier: Task(tokio::spawn(carry(route, to_send, received))),
        })
    }

    /// Waits for the next event. Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> DialEvent {
        match self.incoming.recv().await {
            Some(event) => event,
            // A probe has said its last, or the runtime is shutting down.
            None => std::future::pending().await,
        }
    }

    #[cfg(test)]
    pub(crate) async fn has_ended(&mut self) -> bool {
        self.incoming.recv().await.is_none()
    }

    pub fn try_recv(&mut self) -> Option<DialEvent> {
        self.incoming.try_recv().ok()
    }

    /// Never waits: the message is queued until there is a connection, or dropped if that is full.
    pub fn send(&mut self, bytes: Bytes) {
        let _ = self.outgoing.try_send(bytes);
    }

    /// Gives queued messages a moment to leave.
    pub async fn close(mut self) {
        drop((self.outgoing, self.incoming));
        let _ = tokio::time::timeout(limits::LINGER, &mut self.carrier.0).await;
    }
}

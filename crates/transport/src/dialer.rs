//! The DEALER end of a link, which keeps dialling one endpoint.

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
    /// The connection broke, and what was on its way may be lost. Another is being made.
    Gone,
}

/// Dropping it closes the connection at once.
pub struct Dialer {
    outgoing: mpsc::Sender<Bytes>,
    incoming: mpsc::Receiver<DialEvent>,
    carrier: Task,
}

impl Dialer {
    /// Returns at once: the other side need not be up yet, nor its name resolve.
    pub async fn connect(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Dialer::start(endpoint, security, false)
    }

    /// As [`connect`](Self::connect), but finding that nothing listens also gives [`DialEvent::Gone`].
    pub async fn probe(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Dialer::start(endpoint, security, true)
    }

    fn start(
        endpoint: &str,
        security: &Security,
        reports_refusals: bool,
    ) -> Result<Self, TransportError> {
        let mut route = Route::new(SocketType::Dealer, limits::link(), endpoint, security)?;
        let (outgoing, to_send) = mpsc::channel(OUTGOING_MESSAGES);
        let (received, incoming) = mpsc::channel(INCOMING_MESSAGES);
        route.refusals = reports_refusals.then(|| received.clone());
        Ok(Self {
            outgoing,
            incoming,
            carrier: Task(tokio::spawn(route.carry(to_send, Some(received)))),
        })
    }

    /// Waits for the next event. Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> DialEvent {
        match self.incoming.recv().await {
            Some(event) => event,
            // The carrier ends before its owner only as the runtime shuts down.
            None => std::future::pending().await,
        }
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

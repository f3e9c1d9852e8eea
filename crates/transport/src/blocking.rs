//! PUSH for code that runs on an ordinary thread. It has an I/O thread of its own.

use bytes::Bytes;
use omq_tokio::{Context, SocketType};
use tokio::sync::mpsc;

use super::route::Route;
use super::task::Task;
use super::{Security, TransportError, limits};

/// Sends messages to one PULL socket, which need not be up yet.
pub struct Push {
    outgoing: mpsc::Sender<Bytes>,
    carrier: Task,
    context: Context,
}

impl Push {
    pub fn connect(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        let route = Route::new(SocketType::Push, limits::input(), endpoint, security)?;
        let context = Context::new();
        let (outgoing, to_send) = mpsc::channel(32);
        let carrier = Task(context.handle().spawn(route.carry(to_send, None)));
        Ok(Self {
            outgoing,
            carrier,
            context,
        })
    }

    /// Waits while the other side is absent or behind.
    pub fn send(&self, bytes: Bytes) -> Result<(), TransportError> {
        let sent = self.outgoing.blocking_send(bytes);
        sent.map_err(|_| TransportError::Closed)
    }

    /// Waits until everything has been sent.
    pub fn finish(self) -> Result<(), TransportError> {
        drop(self.outgoing);
        let mut carrier = self.carrier;
        let sent = self.context.block_on(async move {
            let outcome = (&mut carrier.0).await;
            drop(carrier);
            outcome
        });
        sent.map_err(|_| TransportError::Closed)
    }
}

//! PUSH, PULL and SUB for code that runs on an ordinary thread. Each has an I/O thread of its own.

use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{Context, SocketType};
use tokio::sync::mpsc;

use super::gate::{self, Bound};
use super::route::Route;
use super::task::Task;
use super::{Security, TransportError, limits};

/// Takes messages from any number of publishers, and holds them back while it is not read.
pub struct Pull {
    bound: Bound,
    context: Context,
}

impl Pull {
    pub fn bind(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        let context = Context::new();
        let (endpoint, security) = (endpoint.to_owned(), security.clone());
        let bound = context.block_on(async move {
            gate::bind(SocketType::Pull, limits::input(), &endpoint, &security).await
        })?;
        Ok(Self { bound, context })
    }

    /// Where it listens, with the port that the system chose if it was given port 0.
    pub fn endpoint(&self) -> String {
        self.bound.endpoint.clone()
    }

    /// The frames of a message that has several come as the lines of one.
    pub fn recv_timeout(&self, timeout: Duration) -> Option<Bytes> {
        let message = match self.bound.socket.try_recv() {
            Ok(message) => message,
            Err(_) if timeout.is_zero() => return None,
            Err(_) => {
                // On this thread, which spares the I/O thread a waking for each wait.
                let wait = async { tokio::time::timeout(timeout, self.bound.socket.recv()).await };
                self.context.handle().block_on(wait).ok()?.ok()?
            }
        };
        Some(message.into_bytes().unwrap_or_else(|message| {
            let frames: Vec<Bytes> = message.iter().collect();
            frames.join(&b'\n').into()
        }))
    }
}

/// Takes messages from one PUB socket, which need not be up yet.
pub struct Sub {
    incoming: mpsc::Receiver<Bytes>,
    _carrier: Task,
    context: Context,
}

impl Sub {
    pub fn connect(
        endpoint: &str,
        prefix: &str,
        security: &Security,
    ) -> Result<Self, TransportError> {
        let route = Route::new(SocketType::Sub, limits::input(), endpoint, security)?;
        let context = Context::new();
        let (received, incoming) = mpsc::channel(32);
        let subscription = route.subscribe(prefix.to_owned().into(), received);
        Ok(Self {
            incoming,
            _carrier: Task(context.handle().spawn(subscription)),
            context,
        })
    }

    /// The last frame of a message: any before it are its topic.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Bytes> {
        if timeout.is_zero() {
            return self.incoming.try_recv().ok();
        }
        let wait = async { tokio::time::timeout(timeout, self.incoming.recv()).await };
        self.context.handle().block_on(wait).ok()?
    }
}

/// Sends messages to one [`Pull`], which need not be up yet.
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

//! The socket that PUSH sockets connect to.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{Context, Message, SocketType};

use super::receive_queue::ReceiveQueue;
use crate::port::{AcceptedClient, Port};
use crate::{Security, TransportError, limits};

/// Takes messages from any number of publishers, and holds them back while it is not read.
pub struct Pull {
    port: Port,
    queue: Arc<ReceiveQueue>,
    _context: Context,
}

impl Pull {
    pub fn bind(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        let (context, queue) = (Context::new(), Arc::new(ReceiveQueue::default()));
        let (endpoint, security, shared) = (endpoint.to_owned(), security.clone(), queue.clone());
        let serve = move |client: AcceptedClient| {
            let queue = shared.clone();
            async move { queue.fill_from(client.connection, as_lines).await }
        };
        let port = context.block_on(async move {
            Port::bind(&endpoint, limits::inlet(SocketType::Pull), &security, serve).await
        })?;
        Ok(Self {
            port,
            queue,
            _context: context,
        })
    }

    /// Where it listens, with the port that the system chose if it was given port 0.
    pub fn endpoint(&self) -> String {
        self.port.endpoint.clone()
    }

    /// The frames of a message that has several come as the lines of one.
    ///
    /// Even with no time to wait, `None` says that every whole message read so far has been given.
    pub fn recv_timeout(&self, timeout: Duration) -> Option<Bytes> {
        self.queue.recv_timeout(timeout)
    }
}

fn as_lines(message: Message) -> Option<Bytes> {
    Some(message.into_bytes().unwrap_or_else(|message| {
        let frames: Vec<Bytes> = message.iter().collect();
        frames.join(&b'\n').into()
    }))
}

//! The socket that subscribes at a PUB socket, and again whenever the connection breaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{Context, Endpoint, Message, SocketType};
use tokio::time::sleep;

use super::receive_queue::ReceiveQueue;
use crate::zmtp::SUBSCRIBE;
use crate::{Security, TransportError, dial, limits};

/// Takes messages from one PUB socket, which need not be up yet.
pub struct Sub {
    queue: Arc<ReceiveQueue>,
    is_connected: Arc<AtomicBool>,
    _context: Context,
}

impl Sub {
    pub fn connect(
        endpoint: &str,
        prefix: &str,
        security: &Security,
    ) -> Result<Self, TransportError> {
        let endpoint = security.dial_endpoint(endpoint)?;
        let (context, queue) = (Context::new(), Arc::new(ReceiveQueue::default()));
        let is_connected = Arc::new(AtomicBool::new(false));
        let subscription = subscribe(
            endpoint,
            prefix.into(),
            security.clone(),
            queue.clone(),
            is_connected.clone(),
        );
        context.handle().spawn(subscription);
        Ok(Self {
            queue,
            is_connected,
            _context: context,
        })
    }

    pub fn is_connected(&self) -> bool {
        self.is_connected.load(Ordering::Relaxed)
    }

    /// The last frame of a message: any before it are its topic.
    ///
    /// Even with no time to wait, `None` says that every whole message read so far has been given.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Bytes> {
        self.queue.recv_timeout(timeout)
    }
}

async fn subscribe(
    endpoint: Endpoint,
    prefix: Vec<u8>,
    security: Security,
    to: Arc<ReceiveQueue>,
    is_connected: Arc<AtomicBool>,
) {
    let subscription = [&[SUBSCRIBE], &prefix[..]].concat();
    // A publisher need not filter.
    let last_frame = |message: Message| {
        let is_wanted = message.part_slice(0)?.starts_with(&prefix);
        message.iter().last().filter(|_| is_wanted)
    };
    let connect = || dial::connect(limits::inlet(SocketType::Sub), &endpoint, &security);
    loop {
        let (mut connection, mut key) = dial::retry(&endpoint, connect).await;
        is_connected.store(true, Ordering::Relaxed);
        let receive = async {
            connection.zmtp.send(&[&subscription])?;
            to.fill_from(connection, last_frame).await
        };
        let reason = tokio::select! {
            Err(error) = receive => error.to_string(),
            () = key.revoked() => "its key has been removed".to_owned(),
        };
        is_connected.store(false, Ordering::Relaxed);
        tracing::warn!("lost {endpoint}: {}; reconnecting", reason.escape_debug());
        sleep(limits::FIRST_RETRY).await;
    }
}

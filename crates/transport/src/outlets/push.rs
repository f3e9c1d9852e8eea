//! A PUSH socket that tells when its messages have been written.

use std::io;

use omq_tokio::{Endpoint, SocketType};

use crate::connection::{COMMAND_BYTES, Connection};
use crate::dial::{self, ServerKey};
use crate::{Security, TransportError, limits};

const WRITE_BYTES: usize = 64_000;
/// Ends the reading of heartbeats from a peer that sends nothing else, and never pauses.
const MAX_READS: usize = 1_024;

/// Sends to one PULL socket, over one connection for as long as that lasts.
pub struct PushOutlet {
    endpoint: Endpoint,
    security: Security,
    open: Option<(Receiver, ServerKey)>,
}

impl PushOutlet {
    /// Does not connect yet.
    pub fn new(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Ok(PushOutlet {
            endpoint: security.dial_endpoint(endpoint)?,
            security: security.clone(),
            open: None,
        })
    }

    /// One attempt, which connects if need be and waits while the receiver is behind.
    ///
    /// `Ok` says that the kernel has every message, on a connection that is not known to be dead.
    /// After an error or a cancelled wait any of them may have arrived, and the next call connects anew.
    pub async fn send(&mut self, messages: &[Vec<u8>]) -> Result<(), String> {
        self.open
            .take_if(|(receiver, key)| key.is_revoked() || receiver.catch_up().is_err());
        // Out of `self` meanwhile, so that half a message is never followed by another.
        let (mut receiver, mut key) = match self.open.take() {
            Some(open) => open,
            None => {
                let dialled = dial::connect(
                    limits::outlet(SocketType::Push),
                    &self.endpoint,
                    &self.security,
                );
                let (connection, key) = dialled.await?;
                (Receiver(connection), key)
            }
        };
        tokio::select! {
            written = receiver.write(messages) => written.map_err(|error| error.to_string())?,
            () = key.revoked() => return Err("its key has been removed".to_owned()),
        }
        self.open = Some((receiver, key));
        Ok(())
    }

    /// Answers heartbeats and notices a hang-up. It never returns, and cancelling it loses nothing.
    pub async fn idle(&mut self) {
        if let Some((receiver, key)) = &mut self.open {
            tokio::select! {
                _ = receiver.answer_heartbeats() => {}
                () = key.revoked() => {}
            }
            self.open = None;
        }
        std::future::pending().await
    }

    /// Waits only a moment. The kernel goes on sending what a slow receiver has yet to take.
    pub async fn close(self) {
        if let Some((mut receiver, _)) = self.open {
            receiver.0.close().await;
        }
    }
}

struct Receiver(Connection);

impl Receiver {
    /// Reads what has come, and so fails if the receiver has hung up.
    fn catch_up(&mut self) -> io::Result<()> {
        for _ in 0..MAX_READS {
            // A PULL socket has none to send, and they must not pile up.
            while self.0.zmtp.next_message().is_some() {}
            if self.0.try_read(COMMAND_BYTES)? == 0 {
                break;
            }
        }
        Ok(())
    }

    async fn write(&mut self, messages: &[Vec<u8>]) -> io::Result<()> {
        for message in messages {
            if self.0.zmtp.output.len() >= WRITE_BYTES {
                self.0.flush().await?;
                self.catch_up()?;
            }
            self.0.zmtp.send(&[message])?;
        }
        self.0.flush().await?;
        // Only a reset tells of a loss now: a receiver may well hang up once it has everything.
        self.0.stream.take_error()?.map_or(Ok(()), Err)
    }

    async fn answer_heartbeats(&mut self) -> io::Result<()> {
        loop {
            self.0.flush().await?;
            self.0.readable().await?;
            self.catch_up()?;
        }
    }
}

impl Drop for Receiver {
    /// An unread heartbeat would turn the close into a reset, and destroy earlier sends.
    fn drop(&mut self) {
        let _ = self.catch_up();
    }
}

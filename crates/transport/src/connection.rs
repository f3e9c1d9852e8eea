//! One ZeroMQ connection, with its socket.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use super::limits::{KEEP_ALIVE, LINGER};
use super::zmtp::Zmtp;

/// Enough for a read of handshakes, heartbeats or subscriptions.
pub(crate) const COMMAND_BYTES: usize = 1_024;

/// Under any timeout that a peer would set for its heartbeats.
const PONG_INTERVAL: Duration = Duration::from_millis(50);

/// Cancelling any wait here loses nothing.
pub struct Connection {
    pub stream: TcpStream,
    pub zmtp: Zmtp,
    input: Vec<u8>,
    /// When a pong is due, unless a read has caught up with the peer since it was last held back.
    next_pong: Option<Instant>,
}

impl Connection {
    /// Returns once the handshake is done.
    pub async fn open(stream: TcpStream, zmtp: Zmtp) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        KEEP_ALIVE.apply(&stream)?;
        let mut connection = Connection {
            stream,
            zmtp,
            input: Vec::new(),
            next_pong: None,
        };
        loop {
            connection.reply().await;
            if connection.zmtp.is_ready() {
                return Ok(connection);
            }
            connection.read(COMMAND_BYTES).await?;
        }
    }

    /// Waits for up to `room` bytes, parses them, and says how many they were. A hang-up is an error.
    pub async fn read(&mut self, room: usize) -> io::Result<usize> {
        loop {
            self.readable().await?;
            if let length @ 1.. = self.try_read(room)? {
                return Ok(length);
            }
        }
    }

    pub async fn readable(&self) -> io::Result<()> {
        // Or a peer that never pauses would keep the thread from every other task.
        tokio::task::coop::consume_budget().await;
        self.stream.readable().await
    }

    /// As [`read`](Self::read), but returns 0 instead of waiting.
    pub(crate) fn try_read(&mut self, room: usize) -> io::Result<usize> {
        self.input.resize(room, 0);
        let mut read = || Ok(rustix::io::read(&self.stream, &mut self.input[..])?);
        let would_block = |error: &io::Error| error.kind() == io::ErrorKind::WouldBlock;
        let outcome = match self.stream.try_io(Interest::READABLE, &mut read) {
            // The runtime knows only what was so when it last polled, which may be long ago.
            Err(error) if would_block(&error) => read(),
            outcome => outcome,
        };
        self.next_pong
            .take_if(|_| !matches!(outcome, Ok(length) if length == room));
        match outcome {
            Ok(length) => {
                // A copy, or each small message that is kept would pin a whole buffer.
                let bytes = Bytes::copy_from_slice(&self.input[..length]);
                self.zmtp.feed(bytes).map(|()| length)
            }
            Err(error) if would_block(&error) => Ok(0),
            Err(error) => Err(error),
        }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        while !self.zmtp.output.is_empty() {
            let written = self.stream.write(&self.zmtp.output).await?;
            self.zmtp.output.drain(..written);
        }
        Ok(())
    }

    /// As [`flush`](Self::flush), for the side that receives. A peer that has gone may have left
    /// messages to be read, so a failure is left for the read after those to report.
    pub async fn reply(&mut self) {
        if self.flush().await.is_err() {
            self.zmtp.output.clear();
        }
    }

    /// Reads nothing until `released`. The peer's heartbeats wait behind its messages, so they are answered unread.
    ///
    /// Nothing is written to a peer that sends none: if it has closed, that would destroy what its kernel still holds.
    pub async fn hold_back<T>(&mut self, released: impl Future<Output = T>) -> T {
        if !self.zmtp.peer_sends_heartbeats {
            return released.await;
        }
        let mut released = pin!(released);
        loop {
            let due = self
                .next_pong
                .get_or_insert_with(|| Instant::now() + PONG_INTERVAL);
            tokio::select! {
                biased;
                () = sleep_until(*due) => self.next_pong = None,
                outcome = &mut released => return outcome,
            }
            self.zmtp.send_pong();
            self.reply().await;
        }
    }

    /// Closing a socket with unread input resets it, which destroys what the kernel has yet to
    /// send. So this reads on for a moment, until the peer hangs up too.
    pub async fn close(&mut self) {
        let close = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER, close).await;
    }
}

//! One connection to a broker: packets in and out, and the keep-alive.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use socket2::Socket;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Instant, sleep_until, timeout};

use super::packet::{Reply, Request, Version, Welcome, explain};

/// A broker that has not answered a ping in this time is taken to be gone.
const ANSWER_TIME: Duration = Duration::from_secs(30);
const GOODBYE_TIME: Duration = Duration::from_millis(500);
const READ_BYTES: usize = 64 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("the broker has hung up")]
    HungUp,
    #[error("the broker does not answer")]
    Silent,
    #[error("the broker has refused the connection: {}", explain(*.0))]
    Refused(u8),
    #[error("the broker has ended the connection: {}", explain(*.0))]
    Ended(u8),
    #[error("the broker has refused the filter `{filter}`: {}", explain(*reason))]
    Filter { filter: String, reason: u8 },
    #[error("{0}")]
    Protocol(String),
}

pub struct Connection {
    pub version: Version,
    pub welcome: Welcome,
    /// The one under the stream.
    socket: Socket,
    reader: ReadHalf<Box<dyn Stream>>,
    writer: WriteHalf<Box<dyn Stream>>,
    input: BytesMut,
    output: BytesMut,
    is_flushed: bool,
    /// It pings when it has sent nothing for this long.
    pub ping_after: Duration,
    last_sent: Instant,
    /// Since the first ping after the last sign of life.
    asked: Option<Instant>,
    /// How many pings have been sent, and how many answered.
    pub pings: u64,
    pub pongs: u64,
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>, socket: Socket, version: Version) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Connection {
            version,
            welcome: Welcome::default(),
            socket,
            reader,
            writer,
            input: BytesMut::new(),
            output: BytesMut::new(),
            is_flushed: true,
            ping_after: ANSWER_TIME,
            last_sent: Instant::now(),
            asked: None,
            pings: 0,
            pongs: 0,
        }
    }

    /// It leaves during the next wait.
    pub fn send(&mut self, request: Request) -> Result<(), Failure> {
        request
            .write(self.version, &mut self.output)
            .map_err(Failure::Protocol)
    }

    /// False, and nothing is sent, if it is over the limit that the broker has announced.
    pub(crate) fn send_if_it_fits(&mut self, request: Request) -> Result<bool, Failure> {
        let start = self.output.len();
        self.send(request)?;
        let limit = self.welcome.max_packet_bytes.unwrap_or(u32::MAX);
        let fits = self.output.len() - start <= limit as usize;
        if !fits {
            self.output.truncate(start);
        }
        Ok(fits)
    }

    /// Its answer shows that the broker has dealt with all that was sent before.
    pub fn ping(&mut self) -> Result<(), Failure> {
        self.send(Request::Ping)?;
        self.last_sent = Instant::now();
        self.asked.get_or_insert(self.last_sent);
        self.pings += 1;
        Ok(())
    }

    /// Cancelling the wait loses nothing.
    pub async fn receive(&mut self) -> Result<Reply, Failure> {
        loop {
            match Reply::read(self.version, &mut self.input).map_err(Failure::Protocol)? {
                Some(Reply::Disconnect(reason)) => return Err(Failure::Ended(reason)),
                Some(Reply::Pong) => {
                    self.pongs += 1;
                    // Nothing answers a pong, and Nagle's algorithm holds the broker's next message
                    // until TCP acknowledges it.
                    self.socket.set_tcp_quickack(true).ok();
                    return Ok(Reply::Pong);
                }
                Some(reply) => return Ok(reply),
                None => self.transfer(true).await?,
            }
        }
    }

    /// Stays connected without reading, which pushes back on the broker. Cancelling the wait loses nothing.
    pub async fn pause(&mut self) -> Failure {
        loop {
            // Its answers are behind the messages that wait.
            self.asked = None;
            if let Err(failure) = self.transfer(false).await {
                return failure;
            }
        }
    }

    async fn transfer(&mut self, may_read: bool) -> Result<(), Failure> {
        self.input.reserve(READ_BYTES);
        let has_output = !self.output.is_empty();
        let write = async {
            match has_output {
                true => self.writer.write_buf(&mut self.output).await,
                false => self.writer.flush().await.map(|()| 0),
            }
        };
        let deadline = self.asked.unwrap_or(self.last_sent) + ANSWER_TIME;
        tokio::select! {
            biased;
            written = write, if has_output || !self.is_flushed => {
                self.is_flushed = written? == 0;
                self.last_sent = Instant::now();
            }
            read = self.reader.read_buf(&mut self.input), if may_read => {
                if read? == 0 {
                    return Err(Failure::HungUp);
                }
                self.asked = None;
            }
            () = sleep_until(deadline), if self.asked.is_some() => return Err(Failure::Silent),
            () = sleep_until(self.last_sent + self.ping_after) => self.ping()?,
        }
        // A flood of messages must not keep the timer from its turn.
        if self.last_sent.elapsed() > self.ping_after {
            self.ping()?;
        }
        Ok(())
    }

    /// Sends what is queued, and hangs up.
    pub async fn close(mut self, ends_session: bool) {
        self.send(Request::Disconnect(ends_session)).ok();
        // Closing a socket with unread messages resets it, which can destroy what was sent. So this
        // reads on until the broker hangs up.
        let send = async {
            while self.transfer(true).await.is_ok() {
                self.input.clear();
            }
        };
        timeout(GOODBYE_TIME, send).await.ok();
    }
}

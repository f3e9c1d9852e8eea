//! Clients of the numbered protocol, for code that runs on an ordinary thread.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::thread::sleep;
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{Endpoint, SocketType};
use tracing::warn;

use super::format;
use crate::dial::NO_KEY_LEFT;
use crate::keys::PublicKey;
use crate::limits::{HANDSHAKE_TIMEOUT, KEEP_ALIVE};
use crate::zmtp::{self, SUBSCRIBE, Zmtp};
use crate::{Security, TransportError, limits};
use fogline_topics::{Block, Delivery};

const RETRY: Duration = Duration::from_millis(100);
const MAX_LOGGED: usize = 8;

struct Connection {
    stream: TcpStream,
    zmtp: Zmtp,
    input: Vec<u8>,
}

impl Connection {
    fn read(&mut self) -> io::Result<()> {
        let read = self.stream.read(&mut self.input)?;
        self.zmtp.feed(Bytes::copy_from_slice(&self.input[..read]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.zmtp.output)?;
        self.zmtp.output.clear();
        Ok(())
    }
}

/// Connects to one endpoint, as often as it is asked to.
struct Dial {
    kind: SocketType,
    endpoint: Endpoint,
    security: Security,
    /// The reasons given since the last success. One mistake can fail in several ways by turns.
    logged: Vec<String>,
}

impl Dial {
    fn new(kind: SocketType, endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Ok(Dial {
            kind,
            endpoint: security.dial_endpoint(endpoint)?,
            security: security.clone(),
            logged: Vec::new(),
        })
    }

    /// An endpoint does not say whose it is, so each trusted key is tried in turn.
    fn attempt(&mut self) -> Option<Connection> {
        let mut failure = NO_KEY_LEFT.to_owned();
        for key in self.security.server_keys() {
            match self.shake_hands(key) {
                Ok(connection) => {
                    self.logged.clear();
                    return Some(connection);
                }
                Err(reason) => failure = reason,
            }
        }
        if self.logged.len() < MAX_LOGGED && !self.logged.contains(&failure) {
            warn!(
                "cannot connect to {} yet: {}",
                self.endpoint,
                failure.escape_debug()
            );
            self.logged.push(failure);
        }
        sleep(RETRY);
        None
    }

    fn shake_hands(&self, key: Option<PublicKey>) -> Result<Connection, String> {
        let reach = || {
            let address = zmtp::address(&self.endpoint)
                .to_socket_addrs()?
                .min_by_key(|address| address.is_ipv6());
            let stream = TcpStream::connect_timeout(
                &address.ok_or(io::ErrorKind::AddrNotAvailable)?,
                HANDSHAKE_TIMEOUT,
            )?;
            stream.set_nodelay(true)?;
            KEEP_ALIVE.apply(&stream)?;
            stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
            io::Result::Ok(stream)
        };
        let stream = reach().map_err(|error| error.to_string())?;
        let mut connection = Connection {
            stream,
            zmtp: Zmtp::client(limits::topic(self.kind), &self.security, key),
            input: vec![0; 128_000],
        };
        let flag = if self.kind == SocketType::Sub {
            "--subscribe-listen"
        } else {
            "--publish-listen"
        };
        while !connection.zmtp.is_ready() {
            let step = connection.flush().and_then(|()| connection.read());
            step.map_err(|error| {
                format!("{error}; check that it is a {flag}, and --keys on both sides")
            })?;
        }
        Ok(connection)
    }
}

/// Publishes blocks to a fog, which need not be up yet.
pub struct Publisher {
    dial: Dial,
    connection: Option<Connection>,
    /// On this connection.
    sent: u64,
    /// Sent on connections that broke.
    in_doubt: u64,
}

impl Publisher {
    pub fn new(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        Ok(Publisher {
            dial: Dial::new(SocketType::XPub, endpoint, security)?,
            connection: None,
            sent: 0,
            in_doubt: 0,
        })
    }

    /// Waits for the fog, if there is no connection.
    pub fn connect(&mut self) {
        while self.connection.is_none() {
            self.connection = self.dial.attempt();
        }
    }

    /// Sends the blocks in one write, and waits while the fog holds it back.
    pub fn send<'a>(&mut self, blocks: impl IntoIterator<Item = (&'a [u8], &'a Block)>) {
        self.exchange(|connection, sent| {
            for (topic, block) in blocks.into_iter().filter(|(_, block)| !block.is_empty()) {
                *sent += block.count();
                connection
                    .zmtp
                    .send(&[&format::marked(topic), block.bytes()])?;
            }
            connection.flush()
        });
    }

    /// Waits for the fog's receipt, and returns how many messages it may not have.
    pub fn finish(mut self) -> u64 {
        if self.sent == 0 {
            return self.in_doubt;
        }
        self.exchange(|connection, sent| {
            connection.zmtp.send(&[format::MARK, &[]])?;
            connection.flush()?;
            connection.stream.set_read_timeout(None)?;
            loop {
                match connection
                    .zmtp
                    .next_message()
                    .map(|message| format::parse_receipt(&message))
                {
                    Some(Some(taken)) => {
                        *sent = sent.saturating_sub(taken);
                        return Ok(());
                    }
                    Some(None) => {}
                    None => connection.read()?,
                }
            }
        });
        self.in_doubt + self.sent
    }

    fn exchange(&mut self, talk: impl FnOnce(&mut Connection, &mut u64) -> io::Result<()>) {
        self.connect();
        if let Some(Err(error)) = self
            .connection
            .as_mut()
            .map(|connection| talk(connection, &mut self.sent))
        {
            warn!(
                "lost {}, and any messages on their way: {error}",
                self.dial.endpoint
            );
            self.in_doubt += std::mem::take(&mut self.sent);
            self.connection = None;
        }
    }
}

/// Subscribes to a prefix at a fog, and again whenever the connection breaks.
pub struct Subscriber {
    dial: Dial,
    prefix: Bytes,
    patience: Duration,
    connection: Option<Connection>,
}

impl Subscriber {
    /// `patience` is how long [`Subscriber::recv`] waits, and must not be zero.
    pub fn new(
        endpoint: &str,
        security: &Security,
        prefix: Bytes,
        patience: Duration,
    ) -> Result<Self, TransportError> {
        Ok(Subscriber {
            dial: Dial::new(SocketType::Sub, endpoint, security)?,
            prefix,
            patience,
            connection: None,
        })
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    /// An empty block says that the fog has taken the subscription.
    pub fn recv(&mut self) -> Option<Delivery> {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
        match self.wait() {
            Ok(delivery) => delivery,
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => None,
            Err(error) => {
                warn!("lost {}: {error}", self.dial.endpoint);
                self.connection = None;
                None
            }
        }
    }

    /// As [`recv`](Self::recv), and from now on with this `patience`.
    pub fn recv_within(&mut self, patience: Duration) -> Option<Delivery> {
        if std::mem::replace(&mut self.patience, patience) != patience {
            // A connection on which this fails is made again.
            let is_broken =
                |open: &mut Connection| open.stream.set_read_timeout(Some(patience)).is_err();
            self.connection.take_if(is_broken);
        }
        self.recv()
    }

    /// A delivery that has already been read from the socket.
    pub fn try_recv(&mut self) -> Option<Delivery> {
        let zmtp = &mut self.connection.as_mut()?.zmtp;
        std::iter::from_fn(|| zmtp.next_message())
            .find_map(|message| format::parse_delivery(&message))
    }

    fn wait(&mut self) -> io::Result<Option<Delivery>> {
        if self.connection.is_none()
            && let Some(mut connection) = self.dial.attempt()
        {
            connection
                .zmtp
                .send(&[&[&[SUBSCRIBE], format::MARK, &self.prefix].concat()])?;
            connection.flush()?;
            connection.stream.set_read_timeout(Some(self.patience))?;
            self.connection = Some(connection);
        }
        loop {
            match (self.try_recv(), &mut self.connection) {
                (None, Some(connection)) => {
                    // Nothing is sent after the subscription, so answers to heartbeats would pile up.
                    connection.zmtp.output.clear();
                    connection.read()?;
                }
                (delivery, _) => return Ok(delivery),
            }
        }
    }
}

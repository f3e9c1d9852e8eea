//! One ZeroMQ connection, without its socket.
//!
//! The library parses everything that comes in, and does the handshake and CURVE. Only the headers
//! of unencrypted outgoing frames are written here: the library frames a message for one connection
//! at a time, and a delivery to hundreds of subscribers is framed once and shared.

use std::io;

use bytes::Bytes;
use omq_tokio::proto::command::Command;
use omq_tokio::proto::connection::{Connection, ConnectionConfig, Event, Role};
use omq_tokio::{Endpoint, Message, Options, PeerPublicKey, SocketType};

use super::Security;
use super::keys::PublicKey;

/// The first byte of a message from a subscriber.
pub(crate) const CANCEL: u8 = 0;
pub(crate) const SUBSCRIBE: u8 = 1;

/// What one end of a connection is, and the largest message that it takes.
#[derive(Clone, Copy)]
pub struct Profile {
    pub kind: SocketType,
    pub max_bytes: usize,
}

pub struct Zmtp {
    connection: Connection,
    /// The key that a client proved that it holds.
    pub peer_key: Option<PublicKey>,
    /// Whether a heartbeat has come from it yet.
    pub peer_sends_heartbeats: bool,
    /// Bytes to be written.
    pub output: Vec<u8>,
}

impl Zmtp {
    pub fn server(profile: Profile, security: &Security) -> Self {
        Self::new(Role::Server, profile, security.server(Options::default()))
    }

    pub fn client(profile: Profile, security: &Security, server_key: Option<PublicKey>) -> Self {
        Self::new(
            Role::Client,
            profile,
            security.client(Options::default(), server_key),
        )
    }

    fn new(role: Role, profile: Profile, options: Options) -> Self {
        let config = ConnectionConfig::new(role, profile.kind)
            .mechanism(options.mechanism)
            .max_message_size(profile.max_bytes);
        let mut zmtp = Zmtp {
            connection: Connection::new(config),
            peer_key: None,
            peer_sends_heartbeats: false,
            output: Vec::new(),
        };
        zmtp.collect_output();
        zmtp
    }

    pub fn is_ready(&self) -> bool {
        self.connection.is_ready()
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.connection.has_frame_transform()
    }

    pub fn feed(&mut self, bytes: Bytes) -> io::Result<()> {
        if bytes.is_empty() {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the other side hung up",
            ));
        }
        let was_ready = self.is_ready();
        self.connection.handle_input(bytes).map_err(invalid)?;
        self.peer_sends_heartbeats |= self.connection.pending_pong_size() > 0;
        // The library pauses when many heartbeats want answers, as they do after a long stall.
        while self.connection.has_pending_input() {
            self.collect_output();
            self.connection.resume_input().map_err(invalid)?;
        }
        if !was_ready
            && let Some(Event::HandshakeSucceeded {
                peer_properties, ..
            }) = self.connection.poll_event()
            && let Some(PeerPublicKey::Curve(key)) = &peer_properties.authentication.public_key
        {
            self.peer_key = Some(*key);
        }
        self.collect_output();
        Ok(())
    }

    /// Subscriptions come as messages, as they did before ZMTP 3.1 made them commands.
    pub fn next_message(&mut self) -> Option<Message> {
        while let Some(event) = self.connection.poll_event() {
            let (kind, prefix) = match event {
                Event::Command(Command::Subscribe(prefix)) => (SUBSCRIBE, prefix),
                Event::Command(Command::Cancel(prefix)) => (CANCEL, prefix),
                _ => continue,
            };
            return Some(Message::single([&[kind], &prefix[..]].concat()));
        }
        self.connection.poll_message()
    }

    pub fn send(&mut self, frames: &[&[u8]]) -> io::Result<()> {
        if self.is_encrypted() {
            let frames = frames.iter().map(|frame| Bytes::copy_from_slice(frame));
            self.connection
                .send_message(&Message::multipart(frames))
                .map_err(invalid)?;
            self.collect_output();
        } else {
            write_unencrypted(frames, &mut self.output);
        }
        Ok(())
    }

    /// Answers a heartbeat that has not been read.
    pub(crate) fn send_pong(&mut self) {
        let context = Bytes::new();
        drop(self.connection.send_command(&Command::Pong { context }));
        self.collect_output();
    }

    fn collect_output(&mut self) {
        for chunk in self.connection.clone_transmit_chunks() {
            self.output.extend_from_slice(&chunk);
            self.connection.advance_transmit(chunk.len());
        }
    }
}

/// As ZMTP 3 frames a message, which without CURVE is the same for every connection.
pub(crate) fn write_unencrypted(frames: &[&[u8]], output: &mut Vec<u8>) {
    const MORE: u8 = 1;
    const LONG: u8 = 2;
    for (index, frame) in frames.iter().enumerate() {
        let flags = if index + 1 < frames.len() { MORE } else { 0 };
        match u8::try_from(frame.len()) {
            Ok(length) => output.extend([flags, length]),
            Err(_) => {
                output.push(flags | LONG);
                output.extend((frame.len() as u64).to_be_bytes());
            }
        }
        output.extend_from_slice(frame);
    }
}

pub fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// An endpoint as the system's resolver reads it.
pub fn address(endpoint: &Endpoint) -> String {
    endpoint
        .to_string()
        .trim_start_matches("tcp://")
        .replace('*', "0.0.0.0")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits;
    use fogline_topics::MAX_MESSAGE_BYTES;

    /// A client and a server that have shaken hands.
    fn pair() -> (Zmtp, Zmtp) {
        let security = Security::default();
        let mut client = Zmtp::client(limits::topic(SocketType::XPub), &security, None);
        let mut server = Zmtp::server(limits::topic(SocketType::XSub), &security);
        while !(client.is_ready() && server.is_ready()) {
            pass(&mut client, &mut server);
            pass(&mut server, &mut client);
        }
        (client, server)
    }

    fn pass(from: &mut Zmtp, to: &mut Zmtp) {
        if !from.output.is_empty() {
            to.feed(std::mem::take(&mut from.output).into()).unwrap();
        }
    }

    fn header(flags: u8, length: u64) -> Bytes {
        [&[flags][..], &length.to_be_bytes()].concat().into()
    }

    #[test]
    fn our_framing_is_the_librarys_at_every_change_of_header() {
        let (mut client, mut server) = pair();
        for length in [0, 1, 255, 256, 65_536, MAX_MESSAGE_BYTES] {
            let payload = vec![7; length];
            let frames: [&[u8]; 2] = [&payload[..length.min(256)], &payload];
            let message = Message::multipart(frames.map(Bytes::copy_from_slice));
            client.connection.send_message(&message).unwrap();
            client.collect_output();
            let theirs = std::mem::take(&mut client.output);
            client.send(&frames).unwrap();
            assert!(client.output == theirs, "{length}");
            pass(&mut client, &mut server);
            assert!(server.next_message().unwrap().part_slice(1) == Some(&payload[..]));
        }
    }

    #[test]
    fn a_forged_length_is_refused_by_its_header_alone() {
        // A last frame, one with more to follow, and a command.
        for flags in [2, 3, 6] {
            for length in [
                limits::topic(SocketType::XSub).max_bytes as u64 + 1,
                1 << 32,
                i64::MAX as u64,
                u64::MAX,
            ] {
                assert!(
                    pair().1.feed(header(flags, length)).is_err(),
                    "{flags}: {length}"
                );

                let security = Security::default();
                let mut stranger = Zmtp::client(limits::topic(SocketType::XPub), &security, None);
                let mut server = Zmtp::server(limits::topic(SocketType::XSub), &security);
                pass(&mut stranger, &mut server);
                assert!(
                    server.feed(header(flags, length)).is_err(),
                    "{flags}: {length}"
                );
            }
        }
    }

    #[test]
    fn heartbeats_that_have_piled_up_are_all_answered() {
        let (_, mut server) = pair();
        let pings = crate::tests::PING.repeat(20_000);
        server
            .feed([&pings[..], b"\0\x02hi"].concat().into())
            .unwrap();
        assert!(server.output == b"\x04\x05\x04PONG".repeat(20_000));
        assert_eq!(server.next_message().unwrap().part_slice(0).unwrap(), b"hi");
    }

    #[test]
    fn a_message_that_never_ends_is_refused() {
        for length in [0, 200] {
            let frames = [&[1, length][..], &vec![0; length.into()]]
                .concat()
                .repeat(1_000);
            let (_, mut server) = pair();
            assert!(
                (0..200).any(|_| server.feed(frames.clone().into()).is_err()),
                "{length}"
            );
        }
    }
}

//! The envelope of every ZeroMQ message between nodes.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use fogline_base::encoding::{self, DecodeError};

/// The first byte of every frame.
pub(crate) const PROTOCOL_VERSION: u8 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Chosen at random by the side that dials.
    pub link: u32,
    /// Counts this direction's frames from 0, so that a lost one shows.
    pub counter: u64,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// Starts a link, and holds the dialler's hello.
    Open(Bytes),
    /// Ends a link. Its counter is not checked.
    Close(Reason),
    Data(Data),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Data {
    /// How many frames the sender has had, and how many microseconds ago the last came.
    pub received: u64,
    pub delay: u32,
    /// Whether the sender will give up on the link unless it hears back.
    pub wants_answer: bool,
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Chunk {
    /// A piece of a message, with more to come.
    Part(Stream, Bytes),
    /// The last or only piece of a message.
    Last(Stream, Bytes),
    /// How many bytes of messages may be sent on a stream in all.
    Credit(Stream, u64),
    /// The cloud's clock, in microseconds since 1970.
    Time(i64),
    /// From now on the dialler is never silent for longer.
    Keepalive(Duration),
}

/// Each has its own order and its own credit. The first goes ahead of the others, which take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Small messages that matter most when there is a backlog.
    Control,
    /// Between a broker and the topic controller.
    Topics,
    /// The job, its rows and all that must keep its place among them.
    Rows,
    /// Between brokers, by way of the cloud.
    Relay,
    Scrapes,
}

impl Stream {
    pub const ALL: [Stream; 5] = [
        Stream::Control,
        Stream::Topics,
        Stream::Rows,
        Stream::Relay,
        Stream::Scrapes,
    ];
}

/// Why a link ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Reason {
    #[error("the link was reset")]
    Reset,
    #[error("the peer is stopping")]
    Leaving,
    #[error("the fog cannot reach the cloud, or the cloud has no job yet")]
    NoUplink,
    #[error("another node has this name, or had it moments ago; give each node its own --name")]
    NameInUse,
    #[error("this node's key belongs to another name")]
    WrongName,
    #[error(
        "a name is up to 64 letters, digits, `.`, `_` or `-`, and starts with a letter or digit"
    )]
    BadName,
    #[error("the cloud has reached its limit on nodes")]
    Full,
    #[error(
        "an edge with another data directory has taken over this name, so this spool is retired"
    )]
    Retired,
    #[error(
        "the cloud has later batches than this spool, which must be a copy or a restored backup"
    )]
    StaleSpool,
    #[error("the connection closed")]
    Disconnected,
    #[error("nothing was heard within the link timeout")]
    Silent,
    #[error("a message was lost")]
    Hole,
    #[error(
        "the peer speaks protocol version {0}, and this release speaks version {PROTOCOL_VERSION}"
    )]
    Version(u8),
    #[error("the protocol was broken: {}", .0.escape_debug())]
    Violation(String),
    #[error("another cloud has taken over from this one")]
    Deposed,
    #[error("this name was in use moments ago, and its holder has yet to answer or time out")]
    NameInDoubt,
    #[error("the fog has used up its monthly quota")]
    OverQuota,
}

impl From<DecodeError> for Reason {
    fn from(error: DecodeError) -> Self {
        Reason::Violation(error.to_string())
    }
}

impl Reason {
    pub fn violation(what: &str) -> Self {
        Reason::Violation(what.to_owned())
    }
}

impl Frame {
    pub fn close(link: u32, reason: Reason) -> Bytes {
        Frame {
            link,
            counter: 0,
            body: Body::Close(reason),
        }
        .encode()
    }

    pub fn encode(&self) -> Bytes {
        encoding::encode(&(PROTOCOL_VERSION, self)).into()
    }

    /// The name in an opening frame of any version, since those all begin alike.
    pub(crate) fn sender(bytes: &[u8]) -> Option<String> {
        let (_version, _link, _counter, kind, hello): (u8, u32, u64, u32, Bytes) =
            encoding::decode(bytes).ok()?;
        let Err(DecodeError::Trailing(rest)) = encoding::decode::<(u32, String)>(&hello) else {
            return None;
        };
        let (_tier, name): (u32, String) = encoding::decode(&hello[..hello.len() - rest]).ok()?;
        (kind == 0).then_some(name)
    }

    pub fn decode(bytes: &[u8]) -> Result<Frame, Reason> {
        match bytes.split_first() {
            Some((&PROTOCOL_VERSION, rest)) => Ok(encoding::decode(rest)?),
            Some((&other, _)) => Err(Reason::Version(other)),
            None => Err(Reason::violation("an empty frame")),
        }
    }
}

//! The envelope of every ZeroMQ message between nodes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use fogline_base::encoding::{self, DecodeError};

/// The first byte of every frame.
pub(crate) const PROTOCOL_VERSION: u8 = 2;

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
    /// A piece of a message, with more to come.
    Part(Bytes),
    /// The last or only piece of a message.
    Last(Bytes),
    /// Message bytes received so far, and how many may be sent in all. Also the heartbeat.
    Credit { received: u64, limit: u64 },
    /// Ends a link. Its counter is not checked.
    Close(Reason),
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
    #[error("the peer has reached its limit on nodes")]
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

    pub fn decode(bytes: &[u8]) -> Result<Frame, Reason> {
        match bytes.split_first() {
            Some((&PROTOCOL_VERSION, rest)) => Ok(encoding::decode(rest)?),
            Some((&other, _)) => Err(Reason::Version(other)),
            None => Err(Reason::violation("an empty frame")),
        }
    }
}

//! The ZeroMQ messages that carry channels.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::message::Moment;
use fogline_base::encoding::{self, DecodeError};

/// The first byte is this plus the version, which tells a packet from a frame of a stream link.
const MARK: u8 = 0x80;
const VERSION: u8 = 1;

/// The cloud's address. Brokers address one another by session.
pub const CLOUD: u64 = 0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packet {
    pub from: u64,
    pub to: u64,
    pub sent: Moment,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// The channel's bytes from this offset.
    Segment { offset: u64, bytes: Bytes },
    /// Asks for an acknowledgement.
    Poll,
    /// How many bytes have come, and when the latest segment or poll was sent.
    Ack { received: u64, echo: Moment },
}

impl Packet {
    pub fn is_one(frame: &[u8]) -> bool {
        frame.first().is_some_and(|&first| first >= MARK)
    }

    pub fn encode(&self) -> Bytes {
        encoding::encode(&(MARK + VERSION, self)).into()
    }

    pub fn decode(frame: &[u8]) -> Result<Self, DecodeError> {
        match frame.split_first() {
            Some((&first, rest)) if first == MARK + VERSION => encoding::decode(rest),
            _ => Err(DecodeError::malformed(format!(
                "not version {VERSION} of the topic protocol"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_is_refused() {
        let packet = Packet {
            from: 2,
            to: CLOUD,
            sent: 3,
            body: Body::Segment {
                offset: 4,
                bytes: "hi".into(),
            },
        };
        assert_eq!(Packet::decode(&packet.encode()), Ok(packet));
        assert!(Packet::decode(b"\x82\x02\x00\x06\x01").is_err());
    }
}

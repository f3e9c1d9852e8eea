//! The packets that carry channels, each as a ZeroMQ message or on a fog's link.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::message::Moment;
use fogline_base::encoding::{self, DecodeError};

/// The first byte of every packet.
const VERSION: u8 = 2;

/// Brokers address one another by session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packet {
    pub from: u64,
    pub to: u64,
    /// The sender's incarnation of the channel, and the receiver's if the sender has heard it.
    pub incarnations: (u32, Option<u32>),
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
    pub fn encode(&self) -> Bytes {
        encoding::encode(&(VERSION, self)).into()
    }

    pub fn decode(frame: &[u8]) -> Result<Self, DecodeError> {
        match frame.split_first() {
            Some((&VERSION, rest)) => encoding::decode(rest),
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
            to: 1,
            incarnations: (0, None),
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

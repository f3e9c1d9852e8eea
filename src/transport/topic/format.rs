//! The frames of the numbered protocol, which `docs/topics.md` describes.

use bytes::Bytes;
use omq_tokio::Message;

use crate::topics::{Block, Delivery};

/// Before a topic or a prefix, it asks for blocks. Its digit is the protocol's version.
pub const MARK: &[u8] = b"\0fl1:";

/// The first byte of a message that goes against the flow. The first two are ZeroMQ's own.
pub const CANCEL: u8 = 0;
pub const SUBSCRIBE: u8 = 1;
pub const RECEIPT: u8 = 2;

pub fn marked(topic: &[u8]) -> Vec<u8> {
    [MARK, topic].concat()
}

pub fn receipt(taken: u64) -> Vec<u8> {
    [&[RECEIPT][..], &taken.to_le_bytes()].concat()
}

pub fn parse_receipt(message: &Message) -> Option<u64> {
    let count = message.part_slice(0)?.strip_prefix(&[RECEIPT])?;
    count.try_into().ok().map(u64::from_le_bytes)
}

pub fn header(delivery: &Delivery) -> Vec<u8> {
    [delivery.stream.to_le_bytes(), delivery.first.to_le_bytes()].concat()
}

pub fn parse_delivery(message: &Message) -> Option<Delivery> {
    let [topic, header, block] = message.try_as_parts().ok()?;
    let (stream, first) = header.split_first_chunk()?;
    Some(Delivery {
        topic: Bytes::copy_from_slice(topic.strip_prefix(MARK)?),
        stream: u64::from_le_bytes(*stream),
        first: u64::from_le_bytes(first.try_into().ok()?),
        block: Block::try_from(block).ok()?,
    })
}

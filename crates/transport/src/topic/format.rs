//! The frames of the numbered protocol, which `docs/topics.md` describes.

use bytes::Bytes;
use omq_tokio::Message;

use fogline_topics::{Block, Delivery};

/// Before a topic or a prefix, it asks for blocks. Its digit is the protocol's version.
pub const MARK: &[u8] = b"\0fl1:";

/// The first byte of a message that goes against the flow, after ZeroMQ's own two.
pub(crate) const RECEIPT: u8 = 2;

pub fn marked(topic: &[u8]) -> Vec<u8> {
    [MARK, topic].concat()
}

pub fn receipt(taken: u64) -> Vec<u8> {
    [&[RECEIPT][..], &taken.to_le_bytes()].concat()
}

pub(crate) fn parse_receipt(message: &Message) -> Option<u64> {
    let count = message.part_slice(0)?.strip_prefix(&[RECEIPT])?;
    count.try_into().ok().map(u64::from_le_bytes)
}

pub fn header(delivery: &Delivery) -> Vec<u8> {
    [delivery.stream.to_le_bytes(), delivery.first.to_le_bytes()].concat()
}

pub(crate) fn parse_delivery(message: &Message) -> Option<Delivery> {
    let [topic, header, block] = message.try_as_parts().ok()?;
    let (stream, first) = header.split_first_chunk()?;
    Some(Delivery {
        topic: Bytes::copy_from_slice(topic.strip_prefix(MARK)?),
        stream: u64::from_le_bytes(*stream),
        first: u64::from_le_bytes(first.try_into().ok()?),
        block: Block::try_from(block).ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELIVERY: [&[u8]; 3] = [
        b"\0fl1:trips",
        b"\x07\0\0\0\0\0\0\0\x01\x02\0\0\0\0\0\0",
        b"\x02\0\0\0hi\0\0\0\0",
    ];

    fn parse(frames: &[&[u8]]) -> Option<Delivery> {
        let frames = frames.iter().map(|frame| Bytes::copy_from_slice(frame));
        parse_delivery(&Message::multipart(frames))
    }

    #[test]
    fn the_documented_bytes_are_pinned() {
        let delivery = parse(&DELIVERY).unwrap();
        assert_eq!((delivery.stream, delivery.first), (7, 513));
        assert_eq!(delivery.block, Block::from_iter(["hi", ""]));
        assert_eq!([marked(&delivery.topic), header(&delivery)], DELIVERY[..2]);
        assert_eq!(receipt(258), b"\x02\x02\x01\0\0\0\0\0\0");
        assert_eq!(parse_receipt(&Message::single(receipt(258))), Some(258));
    }

    #[test]
    fn a_delivery_with_a_part_missing_or_a_forged_length_is_none() {
        let [topic, header, block] = DELIVERY;
        for frames in [
            &[topic, header][..],
            &[b"trips", header, block],
            &[topic, &header[..15], block],
            &[topic, header, b"\xff\xff\xff\xffhi"],
        ] {
            assert_eq!(parse(frames), None);
        }
    }
}

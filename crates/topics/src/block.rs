//! Messages of one topic packed together, so that a broker pays for each block and not each message.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub const MAX_NAME_BYTES: usize = 255;
pub const MAX_MESSAGE_BYTES: usize = 1_000_000;
/// A block is closed once it is this large.
const FULL_BYTES: usize = 64_000;
const LENGTH_BYTES: usize = size_of::<u32>();

/// Each message follows its length, which is four bytes, little-endian.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Bytes", into = "Bytes")]
pub struct Block {
    bytes: Bytes,
    count: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a block ends in the middle of a message")]
pub struct TornBlock;

fn split_first(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

impl Block {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// What it costs to queue, so that a flood of empty messages is bounded too.
    pub fn weight(&self) -> usize {
        self.bytes.len() + 128
    }

    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (message, after) = split_first(rest)?;
            rest = after;
            Some(message)
        })
    }

    pub fn pop_message(&mut self) -> Option<Bytes> {
        (!self.is_empty()).then(|| self.take_first().bytes.slice(LENGTH_BYTES..))
    }

    /// Removes the first message, as a block of its own.
    pub(crate) fn take_first(&mut self) -> Block {
        let Some((message, _)) = split_first(&self.bytes) else {
            return Block::default();
        };
        self.count -= 1;
        Block {
            bytes: self.bytes.split_to(LENGTH_BYTES + message.len()),
            count: 1,
        }
    }
}

impl TryFrom<Bytes> for Block {
    type Error = TornBlock;

    fn try_from(bytes: Bytes) -> Result<Self, TornBlock> {
        let (mut rest, mut count) = (&bytes[..], 0);
        while !rest.is_empty() {
            rest = split_first(rest).ok_or(TornBlock)?.1;
            count += 1;
        }
        Ok(Block { bytes, count })
    }
}

impl From<Block> for Bytes {
    fn from(block: Block) -> Bytes {
        block.bytes
    }
}

impl<M: AsRef<[u8]>> FromIterator<M> for Block {
    fn from_iter<I: IntoIterator<Item = M>>(messages: I) -> Self {
        let mut packer = Packer::default();
        messages
            .into_iter()
            .for_each(|message| packer.push(message.as_ref()));
        packer.take()
    }
}

/// Makes blocks, and keeps its buffer from one to the next.
#[derive(Default)]
pub struct Packer {
    bytes: Vec<u8>,
    count: u64,
}

impl Packer {
    pub fn push(&mut self, message: &[u8]) {
        self.bytes.extend((message.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(message);
        self.count += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES
    }

    /// A copy, since a slice of a shared buffer would let a queue hold far more than it counts.
    pub fn take(&mut self) -> Block {
        let bytes = Bytes::copy_from_slice(&self.bytes);
        self.bytes.clear();
        Block {
            bytes,
            count: std::mem::take(&mut self.count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_gives_back_its_messages() {
        let mut block: Block = ["one", "", "three"].into_iter().collect();
        assert_eq!(Block::try_from(block.bytes().clone()).as_ref(), Ok(&block));
        assert_eq!(block.take_first(), Block::from_iter(["one"]));
        assert_eq!(block.messages().collect::<Vec<_>>(), [&b""[..], b"three"]);
        assert_eq!(block.count(), 2);
    }

    #[test]
    fn a_torn_block_is_refused() {
        for bytes in [&b"\x01"[..], b"\x02\0\0\0a", b"\xff\xff\xff\xff"] {
            assert_eq!(Block::try_from(Bytes::from(bytes)), Err(TornBlock));
        }
    }
}

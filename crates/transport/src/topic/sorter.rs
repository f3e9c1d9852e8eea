//! Packs each run of messages of one topic into a block, which keeps a publisher's order.

use std::collections::VecDeque;

use bytes::Bytes;
use omq_tokio::Message;

use super::format::MARK;
use super::publishers::READ_BYTES;
use crate::connection::Connection;
use fogline_topics::{Block, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Packer};

#[derive(Default)]
pub struct Sorter {
    topic: Bytes,
    packer: Packer,
    pub blocks: VecDeque<(Bytes, Block)>,
    pub weight: usize,
    pub malformed: u64,
    pub wants_receipt: bool,
}

impl Sorter {
    pub fn collect(&mut self, from: &mut Connection) {
        while let Some(message) = from.zmtp.next_message() {
            self.malformed += u64::from(self.add(&message).is_none());
        }
    }

    /// A few reads' worth, so that what was read ahead does not reach subscribers all at once.
    pub fn take_some(&mut self) -> VecDeque<(Bytes, Block)> {
        let (mut taken, rest) = (VecDeque::new(), self.weight.saturating_sub(4 * READ_BYTES));
        while self.weight > rest
            && let Some((topic, block)) = self.blocks.pop_front()
        {
            self.weight -= block.weight();
            taken.push_back((topic, block));
        }
        if self.blocks.is_empty() {
            self.blocks.shrink_to(64);
        }
        taken
    }

    fn add(&mut self, message: &Message) -> Option<()> {
        let (first, payload) = (message.part_slice(0)?, message.part_slice(1)?);
        let marked = first.strip_prefix(MARK);
        let topic = marked.unwrap_or(first);
        if message.len() != 2 || topic.len() > MAX_NAME_BYTES {
            return None;
        }
        if self.topic != topic {
            self.close_block();
            self.topic = Bytes::copy_from_slice(topic);
        }
        if marked.is_none() {
            return self.push(payload);
        }
        let block = Block::try_from(message.part_bytes(1)?).ok()?;
        self.wants_receipt |= block.is_empty();
        block.messages().try_for_each(|payload| self.push(payload))
    }

    fn push(&mut self, payload: &[u8]) -> Option<()> {
        if self.packer.is_full() {
            self.close_block();
        }
        (payload.len() <= MAX_MESSAGE_BYTES).then(|| self.packer.push(payload))
    }

    pub fn close_block(&mut self) {
        if !self.packer.is_empty() {
            let block = self.packer.take();
            self.weight += block.weight();
            self.blocks.push_back((self.topic.clone(), block));
        }
    }
}

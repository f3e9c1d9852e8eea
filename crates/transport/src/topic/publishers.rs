//! The port that PUB sockets connect to.

use std::io;

use bytes::Bytes;
use omq_tokio::{Message, SocketType};
use tokio::sync::{mpsc, oneshot};

use super::format::{self, MARK};
use crate::connection::Connection;
use crate::port::Port;
use crate::zmtp::SUBSCRIBE;
use crate::{Security, TransportError, limits};
use fogline_topics::{Block, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Packer};

const READ_BYTES: usize = 64_000;

/// What one publisher sent in one go. Nothing more is read from it until this is dropped.
pub struct PublishedMessages {
    /// With their topics, in the order sent.
    pub blocks: Vec<(Bytes, Block)>,
    pub malformed: u64,
    _hold: oneshot::Sender<()>,
}

pub struct PublishPort {
    port: Port,
    posts: mpsc::UnboundedReceiver<PublishedMessages>,
}

impl PublishPort {
    pub async fn bind(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        let (sender, posts) = mpsc::unbounded_channel();
        let port = Port::bind(
            endpoint,
            limits::topic(SocketType::XSub),
            security,
            move |client| serve(client.connection, sender.clone()),
        )
        .await?;
        Ok(PublishPort { port, posts })
    }

    pub fn endpoint(&self) -> &str {
        &self.port.endpoint
    }

    /// Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> Option<PublishedMessages> {
        self.posts.recv().await
    }
}

async fn serve(
    mut connection: Connection,
    posts: mpsc::UnboundedSender<PublishedMessages>,
) -> io::Result<()> {
    connection.zmtp.send(&[&[SUBSCRIBE]])?;
    let (mut sorter, mut taken) = (Sorter::default(), 0);
    loop {
        while let Some(message) = connection.zmtp.next_message() {
            sorter.malformed += u64::from(sorter.add(&message).is_none());
        }
        sorter.close_block();
        if !sorter.blocks.is_empty() || sorter.malformed > 0 {
            taken += sorter
                .blocks
                .iter()
                .map(|(_, block)| block.count())
                .sum::<u64>();
            let (hold, released) = oneshot::channel();
            let (blocks, malformed) = (
                std::mem::take(&mut sorter.blocks),
                std::mem::take(&mut sorter.malformed),
            );
            drop(posts.send(PublishedMessages {
                blocks,
                malformed,
                _hold: hold,
            }));
            let _ = released.await;
        }
        if std::mem::take(&mut sorter.wants_receipt) {
            connection.zmtp.send(&[&format::receipt(taken)])?;
        }
        connection.reply().await;
        connection.read(READ_BYTES).await?;
    }
}

/// Packs each run of messages of one topic into a block, which keeps a publisher's order.
#[derive(Default)]
struct Sorter {
    topic: Bytes,
    packer: Packer,
    blocks: Vec<(Bytes, Block)>,
    malformed: u64,
    wants_receipt: bool,
}

impl Sorter {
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

    fn close_block(&mut self) {
        if !self.packer.is_empty() {
            self.blocks.push((self.topic.clone(), self.packer.take()));
        }
    }
}

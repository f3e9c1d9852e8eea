//! `topic://HOST:PORT/PREFIX` subscribes at a fog's `--subscribe-listen`.

use std::time::Duration;

use crate::connector::{SourceAddress, SourceKind, check_dial, endpoint_and_prefix};
use crate::live::PATIENCE;
use crate::{InputError, Message, Source};
use fogline_topics::{Block, Continuity, Sequences};
use fogline_transport::topic::Subscriber;

pub(crate) const KIND: SourceKind = SourceKind {
    schemes: &["topic"],
    parse: SourceAddress::plain,
    check: check_dial,
    open: |urls, access, _| {
        let (endpoint, prefix) = endpoint_and_prefix(urls[0]);
        let prefix = prefix.to_owned().into();
        Ok(Box::new(TopicSource {
            subscriber: Subscriber::new(&endpoint, &access.security, prefix, PATIENCE)?,
            sequences: Sequences::default(),
            block: Block::default(),
            url: urls[0].into(),
        }))
    },
};

struct TopicSource {
    subscriber: Subscriber,
    sequences: Sequences,
    /// The rest of the last delivery.
    block: Block,
    url: String,
}

impl Source for TopicSource {
    fn name(&self) -> String {
        self.url.clone()
    }

    fn is_connected(&self) -> bool {
        self.subscriber.is_connected()
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        while self.block.is_empty() {
            let delivery = match patience.is_zero() {
                true => self.subscriber.try_recv(),
                false => self.subscriber.recv_within(patience),
            };
            let Some(delivery) = delivery else {
                return Ok(None);
            };
            if delivery.block.is_empty() {
                continue;
            }
            if let Continuity::Gap(count) = self.sequences.follow(&delivery) {
                let topic = delivery.topic.escape_ascii();
                tracing::warn!("missed {count} messages of `{topic}`");
            }
            self.block = delivery.block;
        }
        Ok(self.block.pop_message().map(Message::of))
    }
}

//! JSON messages from a ZeroMQ PULL or SUB socket, or from topics.

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::topics::{Block, Continuity, Sequences};
use crate::transport::topic::Subscriber;
use crate::transport::{Pull, Security, Sub, TransportError};

use super::InputError;
use super::json::Decoder;
use super::layout::Layout;
use super::rows::Origin;
use super::source::{BATCH_BYTES, BATCH_ROWS, Chunk, GATHER, Source};
use super::values::RowsBuilder;

/// Waits about as long as it is told for a message.
type Receive = Box<dyn FnMut(Duration) -> Option<Bytes> + Send>;

pub struct PullSource {
    receive: Receive,
    endpoint: String,
    layout: Layout,
    decoder: Decoder,
    lines_read: u64,
}

impl PullSource {
    pub fn bind(endpoint: &str, security: &Security, layout: &Layout) -> Result<Self, InputError> {
        let socket = Pull::bind(endpoint, security)?;
        let endpoint = socket.endpoint();
        Ok(Self::new(
            Box::new(move |patience| socket.recv_timeout(patience)),
            endpoint,
            layout,
        ))
    }

    pub fn sub(
        address: &str,
        prefix: &str,
        security: &Security,
        layout: &Layout,
    ) -> Result<Self, InputError> {
        let mut socket = Sub::connect(&format!("tcp://{address}"), prefix, security)?;
        let receive = move |patience| {
            // Many publishers put the topic ahead of the object, in the same frame.
            let message = socket.recv_timeout(patience)?;
            Some(message.slice(memchr::memchr(b'{', &message).unwrap_or(0)..))
        };
        let name = format!("sub://{address}/{prefix}");
        Ok(Self::new(Box::new(receive), name, layout))
    }

    pub fn topic(
        address: &str,
        prefix: &str,
        security: &Security,
        layout: &Layout,
    ) -> Result<Self, InputError> {
        let endpoint = format!("tcp://{address}");
        let mut subscriber =
            Subscriber::new(&endpoint, security, prefix.to_owned().into(), GATHER)?;
        let (mut sequences, mut block) = (Sequences::default(), Block::default());
        let receive = move |_| {
            if block.is_empty() {
                let delivery = subscriber
                    .recv()
                    .filter(|delivery| !delivery.block.is_empty())?;
                if let Continuity::Gap(count) = sequences.follow(&delivery) {
                    tracing::warn!(
                        "missed {count} messages of `{}`",
                        delivery.topic.escape_ascii()
                    );
                }
                block = delivery.block;
            }
            block.pop_message()
        };
        Ok(Self::new(
            Box::new(receive),
            format!("topic://{address}/{prefix}"),
            layout,
        ))
    }

    fn new(receive: Receive, endpoint: String, layout: &Layout) -> Self {
        PullSource {
            receive,
            endpoint,
            layout: layout.clone(),
            decoder: Decoder::default(),
            lines_read: 0,
        }
    }

    /// With the port that the system chose, if it was given port 0.
    pub fn endpoint(&self) -> String {
        self.endpoint.clone()
    }
}

impl Source for PullSource {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let mut next_origin = || {
            self.lines_read += 1;
            Origin::new(0, self.lines_read)
        };
        let (start, mut bytes) = (Instant::now(), 0);
        while rows.seen() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(patience) = GATHER.checked_sub(start.elapsed())
            && let Some(message) = (self.receive)(patience)
        {
            bytes += message.len();
            self.decoder
                .push_message(&message, &mut next_origin, &mut rows);
        }
        Ok(Some(rows.finish()))
    }
}

impl From<TransportError> for InputError {
    fn from(error: TransportError) -> Self {
        if error.is_usage() {
            InputError::Usage(error.to_string())
        } else {
            InputError::Failed(error.to_string())
        }
    }
}

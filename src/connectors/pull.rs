//! JSON messages from a ZeroMQ PULL or SUB socket, or from topics.

use std::time::Duration;

use bytes::Bytes;

use crate::topics::{Block, Continuity, Sequences};
use crate::transport::topic::Subscriber;
use crate::transport::{Pull, Security, Sub, TransportError};

use crate::connectors::InputError;
use crate::connectors::gather::{Inbox, Message, PATIENCE};

/// Waits about as long as it is told for a message.
type Receive = Box<dyn FnMut(Duration) -> Option<Bytes> + Send>;

pub struct SocketInbox {
    receive: Receive,
    /// With the port that the system chose, if it was given port 0.
    pub endpoint: String,
}

impl SocketInbox {
    pub fn pull(endpoint: &str, security: &Security) -> Result<Self, InputError> {
        let socket = Pull::bind(endpoint, security)?;
        Ok(SocketInbox {
            endpoint: socket.endpoint(),
            receive: Box::new(move |patience| socket.recv_timeout(patience)),
        })
    }

    pub fn sub(address: &str, prefix: &str, security: &Security) -> Result<Self, InputError> {
        let mut socket = Sub::connect(&format!("tcp://{address}"), prefix, security)?;
        let receive = move |patience| {
            // Many publishers put the topic ahead of the object, in the same frame.
            let message = socket.recv_timeout(patience)?;
            let object = memchr::memchr(b'{', &message).unwrap_or(0);
            let topic = message[..object].trim_ascii_end();
            Some(message.slice(topic.strip_suffix(b"[").map_or(object, <[u8]>::len)..))
        };
        Ok(SocketInbox {
            receive: Box::new(receive),
            endpoint: format!("sub://{address}/{prefix}"),
        })
    }

    pub fn topic(address: &str, prefix: &str, security: &Security) -> Result<Self, InputError> {
        let endpoint = format!("tcp://{address}");
        let mut subscriber =
            Subscriber::new(&endpoint, security, prefix.to_owned().into(), PATIENCE)?;
        let (mut sequences, mut block) = (Sequences::default(), Block::default());
        let receive = move |patience: Duration| {
            if block.is_empty() {
                let delivery = if patience.is_zero() {
                    subscriber.try_recv()
                } else {
                    subscriber.recv_within(patience)
                };
                let delivery = delivery.filter(|delivery| !delivery.block.is_empty())?;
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
        Ok(SocketInbox {
            receive: Box::new(receive),
            endpoint: format!("topic://{address}/{prefix}"),
        })
    }
}

impl Inbox for SocketInbox {
    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        Ok((self.receive)(patience).map(|payload| Message {
            payload: Some(payload),
            topic: None,
        }))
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

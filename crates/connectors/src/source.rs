//! A live input as a transport: messages, and the acknowledgements that their sender waits for.

use std::fmt;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::InputError;
use super::arrival::Arrival;
use super::format::message::Hints;

/// It knows nothing of the job, so it stays open through a change of job, and before the first.
///
/// `count` is a number of messages from the first that [`receive`](Self::receive) gave.
pub trait Source: Send {
    /// What logs call it: without a password, and with any port that the system has chosen.
    fn name(&self) -> String;

    /// Waits about as long as it is told, and not at all for zero.
    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError>;

    /// Whether a message could arrive now. Only then does silence move event time on.
    fn is_connected(&self) -> bool {
        true
    }

    /// Whether each message's sender waits for its receipt, so that it must not wait for other messages.
    fn is_awaited(&self) -> bool {
        false
    }

    /// `None` if the sender keeps no copy.
    fn receipt(&mut self, _count: u64) -> Option<Receipt> {
        None
    }

    /// Stored together with the rows of those messages. After a restart the source gets it back,
    /// and leaves out any of them that are sent again.
    fn position(&self, _count: u64) -> Vec<u8> {
        Vec::new()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Message {
    /// `None` if it was too large.
    pub payload: Option<Bytes>,
    pub topic: Option<String>,
    pub hints: Hints,
    /// When the message was made, so a source that queues messages makes them as they come.
    pub arrival: Arrival,
    /// Whether an earlier process may have read a part of it.
    #[serde(skip)]
    pub may_be_repeat: bool,
    /// If no other message has come by then, the sender may be waiting for acknowledgements.
    #[serde(skip)]
    pub acknowledge_by: Option<Instant>,
}

/// Lets a sender discard its copy of some messages and of all before them. Dropping it leaves them
/// with the sender.
pub struct Receipt {
    /// When to store them for good at the latest, or the sender is held up.
    pub due: Option<Instant>,
    confirm: Box<dyn FnOnce() + Send>,
}

impl Message {
    pub fn of(payload: Bytes) -> Self {
        Message {
            payload: Some(payload),
            ..Message::default()
        }
    }

    pub fn bytes(&self) -> usize {
        self.payload.as_ref().map_or(0, Bytes::len) + self.topic.as_ref().map_or(0, String::len)
    }
}

impl Receipt {
    pub fn new(confirm: impl FnOnce() + Send + 'static) -> Self {
        Receipt {
            due: None,
            confirm: Box::new(confirm),
        }
    }

    pub fn confirm(self) {
        (self.confirm)();
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("due", &self.due).finish()
    }
}

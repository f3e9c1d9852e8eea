//! Gathers the JSON messages of a socket or a broker into chunks of rows.

mod pace;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::connectors::format::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk, ChunkReader};
use crate::connectors::format::json::{Decoder, Objects};
use crate::connectors::format::layout::Layout;
use crate::connectors::format::rows::Origin;
use crate::connectors::format::values::RowsBuilder;
use crate::connectors::{InputError, Receipt};
use crate::transport::MAX_INPUT_BYTES;

pub use pace::{PATIENCE, Pace};

/// How often the inbox is emptied during a sync. A wait on a socket would not end when the sync does.
const POLL: Duration = Duration::from_millis(1);

pub struct Message {
    /// `None` if it was too large.
    pub payload: Option<Bytes>,
    pub topic: Option<String>,
}

/// Where messages arrive.
pub trait Inbox: Send {
    /// Waits about as long as it is told, and not at all for zero.
    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError>;

    /// Says that every row of the latest message has been read.
    fn finish_message(&mut self) {}

    /// For the messages that have been finished since the last call.
    fn take_receipt(&mut self) -> Receipt {
        Receipt::default()
    }
}

pub struct Gatherer<I> {
    inbox: I,
    layout: Layout,
    pace: Pace,
    decoder: Decoder,
    lines_read: u64,
    /// What did not fit the last chunk.
    unfinished: Option<Objects>,
}

/// Decides how long one chunk waits for each of its messages.
struct Waiting<'a> {
    pace: &'a Pace,
    first_message: Option<Instant>,
    /// The sync that the chunk has been waiting for. It does not wait for a second.
    sync: Option<u64>,
}

impl Waiting<'_> {
    fn next(&mut self, inbox: &mut impl Inbox) -> Result<Option<Message>, InputError> {
        let Some(since) = self.first_message else {
            let message = inbox.receive(PATIENCE)?;
            self.first_message = Some(Instant::now());
            return Ok(message);
        };
        loop {
            if let Some(message) =
                inbox.receive(self.pace.linger.saturating_sub(since.elapsed()))?
            {
                return Ok(Some(message));
            }
            match self.pace.current_sync() {
                Some(sync) if *self.sync.get_or_insert(sync) == sync => {
                    self.pace.wait_out(sync, POLL)
                }
                _ => return Ok(None),
            }
        }
    }
}

impl<I: Inbox> Gatherer<I> {
    pub fn new(inbox: I, layout: &Layout, pace: &Pace) -> Self {
        Gatherer {
            inbox,
            layout: layout.clone(),
            pace: pace.clone(),
            decoder: Decoder::default(),
            lines_read: 0,
            unfinished: None,
        }
    }
}

impl<I: Inbox> ChunkReader for Gatherer<I> {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let mut next_origin = || {
            self.lines_read += 1;
            Origin::new(0, self.lines_read)
        };
        let mut waiting = Waiting {
            pace: &self.pace,
            first_message: self.unfinished.as_ref().map(|_| Instant::now()),
            sync: None,
        };
        // Even `{}` becomes a value in every column.
        let row_bytes = self.layout.schema.columns.len() * size_of::<i64>();
        let mut bytes = 0;
        while rows.seen() < BATCH_ROWS && bytes < BATCH_BYTES {
            bytes += row_bytes;
            if self.unfinished.is_none() {
                let Some(Message { payload, topic }) = waiting.next(&mut self.inbox)? else {
                    break;
                };
                if payload.is_none() {
                    let reason = format!("the message has more than {MAX_INPUT_BYTES} bytes");
                    rows.reject(
                        next_origin(),
                        reason,
                        topic.as_deref().unwrap_or_default().as_bytes(),
                    );
                }
                self.decoder.topic = topic;
                self.unfinished = payload.map(Objects::of);
            }
            if let Some(object) = self.unfinished.as_mut().and_then(Objects::next) {
                bytes += object.len() + self.decoder.topic.as_ref().map_or(0, String::len);
                self.decoder.push_text(&object, next_origin(), &mut rows);
            }
            if self.unfinished.as_ref().is_none_or(Objects::is_finished) {
                self.unfinished = None;
                self.inbox.finish_message();
            }
        }
        Ok(Some(rows.finish()))
    }

    fn take_receipt(&mut self) -> Receipt {
        self.inbox.take_receipt()
    }
}

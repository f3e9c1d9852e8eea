//! Gathers a live input's JSON messages into chunks of rows.

use std::time::{Duration, Instant};

use super::{LiveInput, PATIENCE, Pace, Position};
use crate::format::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk};
use crate::format::json::Decoder;
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::values::RowsBuilder;
use crate::{InputError, Receipt};
use fogline_transport::MAX_INPUT_BYTES;

/// How often the source is emptied during a sync. A wait on a socket would not end when the sync does.
const POLL: Duration = Duration::from_millis(1);

pub struct Gatherer<'a> {
    input: &'a mut LiveInput,
    /// Its place among its table's inputs.
    rank: usize,
    layout: Layout,
    pace: Pace,
    decoder: Decoder,
    lines_read: u64,
}

pub struct Gathered {
    pub chunk: Chunk,
    /// After the chunk.
    pub position: Position,
    pub receipt: Option<Receipt>,
    pub is_connected: bool,
}

/// Decides how long one chunk waits for each of its messages.
struct Waiting<'a> {
    pace: &'a Pace,
    /// For the first message.
    patience: Duration,
    /// When the chunk before this one wants to be synced.
    asked_for: Option<Instant>,
    /// When it had its first message, and when it stops waiting for more.
    span: Option<(Instant, Instant)>,
    /// The sync that the chunk has been waiting for. It does not wait for a second.
    sync: Option<u64>,
}

impl Waiting<'_> {
    fn begin(&mut self) {
        self.span.get_or_insert_with(|| {
            let now = Instant::now();
            (now, now + self.pace.linger(now, self.asked_for))
        });
    }

    fn next(&mut self, input: &mut LiveInput) -> Result<bool, InputError> {
        let Some((began, end)) = self.span else {
            return input.begin_message(self.patience);
        };
        loop {
            let end = input.acknowledge_by.map_or(end, |due| due.min(end));
            if input.begin_message(end.saturating_duration_since(Instant::now()))? {
                return Ok(true);
            }
            match (self.pace.current_sync()).filter(|_| self.pace.may_wait(began)) {
                Some(sync) if *self.sync.get_or_insert(sync) == sync => {
                    self.pace.wait_out(sync, POLL)
                }
                _ => return Ok(false),
            }
        }
    }
}

impl<'a> Gatherer<'a> {
    pub fn new(input: &'a mut LiveInput, rank: usize, layout: &Layout, pace: &Pace) -> Self {
        Gatherer {
            input,
            rank,
            layout: layout.clone(),
            pace: pace.clone(),
            decoder: Decoder::default(),
            lines_read: 0,
        }
    }

    /// The chunk is empty if nothing has come. Unless it is `draining`, it waits a moment for that.
    pub fn read(&mut self, draining: bool) -> Result<Gathered, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let mut next_origin = || {
            self.lines_read += 1;
            Origin::new(self.rank, self.lines_read)
        };
        let mut waiting = Waiting {
            pace: &self.pace,
            patience: if draining { Duration::ZERO } else { PATIENCE },
            // An edge that is stopping syncs as soon as it has the chunk.
            asked_for: draining.then(Instant::now).or(self.input.acknowledge_by),
            span: None,
            sync: None,
        };
        // Text that no column keeps still takes time to read.
        let mut bytes_read = 0;
        while rows.seen() < BATCH_ROWS && bytes_read.max(rows.decoded_size()) < BATCH_BYTES {
            if self.input.current.is_none() && !waiting.next(self.input)? {
                break;
            }
            waiting.begin();
            let Some(current) = &mut self.input.current else {
                break;
            };
            let topic = &current.message.topic;
            bytes_read += topic.as_ref().map_or(0, String::len);
            if current.message.payload.is_none() {
                let reason = format!("the message has more than {MAX_INPUT_BYTES} bytes");
                rows.reject(
                    next_origin(),
                    reason,
                    topic.as_deref().unwrap_or_default().as_bytes(),
                );
            }
            if let Some(object) = current.objects.next() {
                bytes_read += object.len();
                current.objects_read += 1;
                self.decoder.topic.clone_from(topic);
                self.decoder.push_text(&object, next_origin(), &mut rows);
            }
            if current.objects.is_finished() {
                self.input.finish_message();
            }
        }
        Ok(Gathered {
            chunk: rows.finish(),
            position: self.input.position(),
            receipt: self.input.take_receipt(),
            is_connected: self.input.source.is_connected(),
        })
    }
}

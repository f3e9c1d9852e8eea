//! Gathers a live input's messages into chunks of rows.

use std::time::{Duration, Instant};

use super::spacing::Spacing;
use super::stamper::Stamper;
use super::{LiveInput, PATIENCE, Pace, Position};
use crate::format::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk};
use crate::format::layout::Layout;
use crate::format::message::MessageDecoder;
use crate::format::rows::Origin;
use crate::format::values::RowsBuilder;
use crate::{InputError, Receipt, WallClock};
use fogline_transport::MAX_INPUT_BYTES;

/// How often the source is emptied during a sync. A wait on a socket would not end when the sync does.
const POLL: Duration = Duration::from_millis(1);

/// While several messages come in this time, they are taken in groups, since a thread that wakes for
/// each costs more than reading it.
const NAP: Duration = Duration::from_millis(4);
/// Well under what any source queues before it pushes back.
const NAP_BYTES: f64 = 32_000.0;

pub struct Gatherer<'a> {
    input: &'a mut LiveInput,
    /// Its place among its table's inputs.
    rank: usize,
    layout: Layout,
    pace: Pace,
    decoder: MessageDecoder,
    /// If the table takes the time of arrival.
    stamper: Option<Stamper>,
    /// That of the current message, once the decoder has it.
    arrival: Option<i64>,
    lines_read: u64,
    /// Whether its rows only go into aggregates, and so may wait to share a batch.
    pub may_batch: bool,
    spacing: Spacing,
}

pub struct Gathered {
    pub chunk: Chunk,
    /// After the chunk.
    pub position: Position,
    pub receipt: Option<Receipt>,
    pub is_connected: bool,
    /// The time of arrival of the last message, if rows get one and no more of it is to come.
    pub stamp: Option<i64>,
}

/// Decides how long one chunk waits for each of its messages.
struct Waiting<'a> {
    pace: &'a Pace,
    /// For the first message.
    patience: Duration,
    /// When the chunk before this one wants to be synced.
    asked_for: Option<Instant>,
    /// When the last one was given, if this one is to keep its distance from that.
    follows: Option<Instant>,
    /// When it had its first message, and when it stops waiting for more.
    span: Option<(Instant, Instant)>,
    /// The sync that the chunk has been waiting for. It does not wait for a second.
    sync: Option<u64>,
    /// What has come since the first.
    messages: u32,
    bytes: usize,
}

impl Waiting<'_> {
    fn begin(&mut self, input: &LiveInput) {
        self.span.get_or_insert_with(|| {
            let now = Instant::now();
            let spacing = || self.pace.spacing(input.acknowledge_by.is_some());
            let spaced = self.follows.map(|last| last + spacing());
            let end = now + self.pace.linger(now, self.asked_for);
            (now, spaced.map_or(end, |spaced| spaced.max(end)))
        });
    }

    /// Whether a nap would gather several messages, and yet few bytes.
    fn is_trickle(&self, waited: Duration) -> bool {
        let naps = waited.div_duration_f64(NAP);
        self.messages > 1
            && f64::from(self.messages) > 2.0 * naps
            && self.bytes as f64 <= NAP_BYTES * naps
    }

    fn next(&mut self, input: &mut LiveInput) -> Result<bool, InputError> {
        let Some((began, end)) = self.span else {
            return input.begin_message(self.patience);
        };
        loop {
            let end = input.acknowledge_by.map_or(end, |due| due.min(end));
            let left = || end.saturating_duration_since(Instant::now());
            if !left().is_zero()
                && self.is_trickle(began.elapsed())
                && !input.begin_message(Duration::ZERO)?
            {
                std::thread::sleep(left().min(NAP));
            }
            if input.current.is_some() || input.begin_message(left())? {
                self.messages += 1;
                self.bytes += input.current.as_ref().map_or(0, |own| own.message.bytes());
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
    pub fn new(
        input: &'a mut LiveInput,
        rank: usize,
        layout: &Layout,
        pace: &Pace,
        clock: &WallClock,
    ) -> Self {
        Gatherer {
            input,
            rank,
            layout: layout.for_messages(),
            pace: pace.clone(),
            decoder: MessageDecoder::default(),
            stamper: layout.needs_clock().then(|| Stamper::new(clock.clone())),
            arrival: None,
            lines_read: 0,
            may_batch: false,
            spacing: Spacing::default(),
        }
    }

    /// The chunk is empty if nothing has come. Unless it is `draining`, it waits a moment for that.
    pub fn read(&mut self, draining: bool) -> Result<Gathered, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let mut next_origin = || {
            self.lines_read += 1;
            Origin::new(self.rank, self.lines_read)
        };
        let may_batch = self.may_batch && !draining && !self.input.source.is_awaited();
        let mut waiting = Waiting {
            pace: &self.pace,
            patience: if draining { Duration::ZERO } else { PATIENCE },
            // An edge that is stopping syncs as soon as it has the chunk.
            asked_for: draining.then(Instant::now).or(self.input.acknowledge_by),
            follows: self.spacing.follows().filter(|_| may_batch),
            span: None,
            sync: None,
            messages: 0,
            bytes: 0,
        };
        let is_ready =
            (self.stamper.as_mut()).is_none_or(|stamper| stamper.is_ready(|| self.input.name()));
        if !is_ready {
            std::thread::sleep(waiting.patience);
        }
        // Text that no column keeps still takes time to read.
        let mut bytes_read = 0;
        while is_ready
            && rows.seen() < BATCH_ROWS
            && bytes_read.max(rows.decoded_size()) < BATCH_BYTES
        {
            if self.input.current.is_none() && !waiting.next(self.input)? {
                break;
            }
            waiting.begin(self.input);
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
            let arrival = *self.arrival.get_or_insert_with(|| {
                let message = &current.message;
                let payload = message.payload.clone().unwrap_or_default();
                self.decoder.begin(&payload, message.hints, &self.layout);
                // They were read before a restart or a change of job.
                for _ in 0..current.records_read {
                    if self.decoder.is_finished() {
                        break;
                    }
                    self.decoder.read(None);
                }
                (self.stamper.as_mut()).map_or(0, |stamper| stamper.stamp(message.arrival))
            });
            if !self.decoder.is_finished() {
                if self.stamper.is_some() {
                    rows.set_arrival(arrival);
                }
                rows.set_topic(topic);
                current.records_read += 1;
                bytes_read += self.decoder.read(Some((next_origin(), &mut rows)));
            }
            if self.decoder.is_finished() {
                self.arrival = None;
                self.input.finish_message();
            }
        }
        if rows.seen() > 0 {
            self.spacing
                .note_batch(Instant::now(), self.input.acknowledge_by);
        }
        Ok(Gathered {
            chunk: rows.finish(),
            position: self.input.position(),
            receipt: self.input.take_receipt(),
            stamp: (self.stamper.as_ref().map(Stamper::last)).filter(|_| self.arrival.is_none()),
            is_connected: is_ready && self.input.source.is_connected(),
        })
    }
}

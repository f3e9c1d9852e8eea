//! Rows as the messages of a topic: one JSON object each.

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use fogline_operators::{Batch, Schema};

use fogline_plan::graph::Table;
use fogline_topics::{Block, MAX_MESSAGE_BYTES, Packer};

use crate::format::json::Encoder;
use crate::format::layout::Layout;
use crate::format::message::{Hints, MessageDecoder};
use crate::format::rows::Origin;
use crate::format::values::RowsBuilder;
use crate::{InputError, WallClock};

pub struct MessageReader {
    layout: Layout,
    decoder: MessageDecoder,
}

impl MessageReader {
    pub fn new(table: &Table) -> Result<Self, InputError> {
        Ok(MessageReader {
            layout: Layout::of(table)?.for_messages(),
            decoder: MessageDecoder::default(),
        })
    }

    /// The rows that can be read, and the count of the others.
    pub fn read(&mut self, block: &Block) -> (Batch, u64) {
        let mut builder = RowsBuilder::new(&self.layout, block.count() as usize);
        if self.layout.needs_clock() {
            // A broker keeps nothing on disk, so it cannot hold messages back until it knows the date.
            let Some(now) = WallClock::default().estimate() else {
                return (Batch::empty(&self.layout.schema), block.count());
            };
            builder.set_arrival(now);
        }
        for message in block.messages().map(Bytes::copy_from_slice) {
            self.decoder.begin(&message, Hints::default(), &self.layout);
            while !self.decoder.is_finished() {
                self.decoder.read(Some((Origin::default(), &mut builder)));
            }
        }
        let (seen, rows) = (builder.seen(), builder.finish().rows);
        let schema = &self.layout.schema;
        let batch = if rows.is_empty() {
            Batch::empty(schema)
        } else {
            rows.batch(schema.columns.len())
        };
        (batch, (seen - rows.len()) as u64)
    }
}

pub struct MessageWriter(Encoder);

impl MessageWriter {
    pub fn new(schema: &Schema) -> Self {
        MessageWriter(Encoder::typed(schema.clone()))
    }

    pub fn write(&self, batch: &Batch) -> Vec<Block> {
        let mut rows = self.0.encode(batch);
        rows.retain(|row| {
            let bytes = row.len();
            if bytes > MAX_MESSAGE_BYTES {
                tracing::warn!("a row of {bytes} bytes is too large for a topic, and is left out");
            }
            bytes <= MAX_MESSAGE_BYTES
        });
        pack(&rows)
    }
}

/// None of the `messages` may be over [`MAX_MESSAGE_BYTES`].
pub(super) fn pack(messages: &[Vec<u8>]) -> Vec<Block> {
    let (mut blocks, mut packer) = (Vec::new(), Packer::default());
    for message in messages {
        packer.push(message);
        blocks.extend(packer.is_full().then(|| packer.take()));
    }
    blocks.extend((!packer.is_empty()).then(|| packer.take()));
    blocks
}

/// A topic's name with columns in braces, such as `trips/{pickup_zone}`.
#[derive(Clone, Debug)]
pub struct TopicPattern {
    /// Each column, with the text before it.
    parts: Vec<(String, String)>,
    ending: String,
}

impl TopicPattern {
    pub(super) fn columns(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(_, column)| column.as_str())
    }

    /// `values` has one for each of the columns. A NULL is written `null`.
    pub(super) fn fill<'a>(&self, values: impl Iterator<Item = Option<&'a [u8]>>) -> Vec<u8> {
        let parts = self
            .parts
            .iter()
            .zip(values)
            .flat_map(|((text, _), value)| [text.as_bytes(), value.unwrap_or(b"null")]);
        parts
            .chain([self.ending.as_bytes()])
            .flatten()
            .copied()
            .collect()
    }
}

#[derive(Debug)]
pub struct PatternError;

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("expected a topic with any columns in braces, such as trips/{pickup_zone}")
    }
}

impl std::error::Error for PatternError {}

impl FromStr for TopicPattern {
    type Err = PatternError;

    fn from_str(mut rest: &str) -> Result<Self, PatternError> {
        let mut parts = Vec::new();
        while let Some((text, after)) = rest.split_once('{') {
            let (column, after) = after
                .split_once('}')
                .filter(|(column, _)| !column.is_empty())
                .ok_or(PatternError)?;
            parts.push((text.to_owned(), column.to_owned()));
            rest = after;
        }
        Ok(TopicPattern {
            parts,
            ending: rest.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topics_messages_get_defaults_and_may_be_bare() {
        let table = "CREATE TABLE t (ts TIMESTAMP DEFAULT now(), n INT DEFAULT 7, _payload INT)";
        let job = fogline_sql::compile(table).unwrap();
        let mut reader = MessageReader::new(&job.tables()[0]).unwrap();
        let (batch, unreadable) = reader.read(&pack(&["21".into(), "warm".into()])[0]);
        let now = WallClock::local().now().unwrap();
        assert!((now - batch.integers(0)[0]).abs() < 60_000_000);
        assert_eq!([batch.integers(1), batch.integers(2)], [[7], [21]]);
        assert_eq!(unreadable, 1);
    }
}

//! Reads a file of line protocol.

use super::{Decoder, Framer};
use crate::InputError;
use crate::format::chunk::{Chunk, ChunkReader};
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::text_blocks::{Block, TextBlocks, too_long};
use crate::format::values::RowsBuilder;

pub struct InfluxReader {
    name: String,
    layout: Layout,
    blocks: TextBlocks,
    framer: Framer,
    decoder: Decoder,
    input: usize,
    /// The line on which the next point starts.
    line: u64,
}

impl InfluxReader {
    pub fn new(blocks: TextBlocks, name: &str, input: usize, layout: &Layout) -> Self {
        InfluxReader {
            name: name.into(),
            layout: layout.clone(),
            blocks,
            framer: Framer::default(),
            decoder: Decoder::for_file(layout),
            input,
            line: 1,
        }
    }
}

impl ChunkReader for InfluxReader {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let line_end = self.blocks.line_end();
        match (self.blocks.read()).map_err(|error| InputError::reading(&self.name, error))? {
            Block::Lines { text, can_grow } => {
                let mut at = 0;
                // After other points, the next block starts here and so has room to grow.
                while at < text.len()
                    && let Some(length) = self.framer.measure(&text[at..], can_grow || at > 0)
                {
                    let point = &text[at..at + length];
                    self.decoder
                        .push_text(point, Origin::new(self.input, self.line), &mut rows);
                    self.line += memchr::memchr_iter(line_end, point).count() as u64;
                    at += length;
                }
                self.blocks.consume(at);
            }
            Block::TooLong(start) => {
                rows.reject(Origin::new(self.input, self.line), too_long(), start);
                self.line += 1;
            }
            Block::End => {
                self.decoder.end_file();
                return Ok(None);
            }
        }
        Ok(Some(rows.finish()))
    }
}

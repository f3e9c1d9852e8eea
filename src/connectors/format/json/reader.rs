//! Reads a file of JSON Lines.

use crate::connectors::InputError;
use crate::connectors::format::chunk::{Chunk, ChunkReader};
use crate::connectors::format::layout::Layout;
use crate::connectors::format::rows::Origin;
use crate::connectors::format::text_blocks::{Block, TextBlocks, too_long};
use crate::connectors::format::values::RowsBuilder;

use super::decoder::{Decoder, Object};
use super::non_finite;

pub struct JsonReader {
    name: String,
    layout: Layout,
    blocks: TextBlocks,
    decoder: Decoder,
    input: usize,
    lines_read: u64,
}

impl JsonReader {
    pub fn new(blocks: TextBlocks, name: &str, input: usize, layout: &Layout) -> Self {
        JsonReader {
            name: name.into(),
            layout: layout.clone(),
            blocks,
            decoder: Decoder::default(),
            input,
            lines_read: 0,
        }
    }

    /// The keys in the first block of the file, in the order in which they appear.
    pub fn names(&self) -> Vec<String> {
        let repaired = non_finite::quoted(self.blocks.unread());
        let text = repaired.as_deref().unwrap_or(self.blocks.unread());
        let lines = text.split(|&byte| byte == self.blocks.line_end());
        let mut names = Vec::new();
        for object in lines.filter_map(|line| Object::parse(line).ok()) {
            for key in object.keys() {
                if !names.iter().any(|name| name == key) {
                    names.push(key.to_owned());
                }
            }
        }
        names
    }
}

impl ChunkReader for JsonReader {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let mut next_origin = || {
            self.lines_read += 1;
            Origin::new(self.input, self.lines_read)
        };
        let line_end = self.blocks.line_end();
        match self
            .blocks
            .read()
            .map_err(|error| InputError::reading(&self.name, error))?
        {
            Block::Lines { text, .. } => {
                let (bytes, repaired) = (text.len(), non_finite::quoted(text));
                let (text, mut start) = (repaired.as_deref().unwrap_or(text), 0);
                for end in memchr::memchr_iter(line_end, text) {
                    self.decoder
                        .push_text(&text[start..end], next_origin(), &mut rows);
                    start = end + 1;
                }
                self.blocks.consume(bytes);
            }
            Block::TooLong(start) => rows.reject(next_origin(), too_long(), start),
            Block::End => return Ok(None),
        }
        Ok(Some(rows.finish()))
    }
}

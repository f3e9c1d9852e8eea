//! Reads a file of JSON objects, each on one line or several.

use std::collections::HashSet;
use std::mem;

use crate::InputError;
use crate::format::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk, ChunkReader};
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::text_blocks::{BLOCKS_PER_CHUNK, Block, MAX_ROW_BYTES, TextBlocks, too_long};
use crate::format::values::RowsBuilder;

use super::decoder::{Decoder, Object};
use super::framer::{self, Framer};
use super::repair;

pub struct JsonReader {
    name: String,
    layout: Layout,
    blocks: TextBlocks,
    parser: Parser,
}

struct Parser {
    framer: Framer,
    decoder: Decoder,
    /// The start of an object that the next block may continue.
    unfinished: Vec<u8>,
    input: usize,
    /// The line on which the next object starts.
    line: u64,
    was_repaired: bool,
}

impl JsonReader {
    pub fn new(blocks: TextBlocks, name: &str, input: usize, layout: &Layout) -> Self {
        let parser = Parser {
            framer: Framer::new(blocks.line_end()),
            decoder: Decoder::for_file(layout),
            unfinished: Vec::new(),
            input,
            line: 1,
            was_repaired: false,
        };
        JsonReader {
            name: name.into(),
            layout: layout.clone(),
            blocks,
            parser,
        }
    }

    /// The keys in the first block of the file, in the order in which they appear.
    pub fn names(&self) -> Vec<String> {
        let repaired = repair::repaired(self.blocks.unread());
        let text = repaired.as_deref().unwrap_or(self.blocks.unread());
        let records = framer::records(text, self.blocks.line_end());
        let (mut names, mut known) = (Vec::new(), HashSet::new());
        for object in records.filter_map(|record| Object::parse(record).ok()) {
            let keys = object.keys().map(String::from);
            names.extend(keys.filter(|key| known.insert(key.clone())));
        }
        names
    }
}

impl ChunkReader for JsonReader {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let parser = &mut self.parser;
        for _ in 0..BLOCKS_PER_CHUNK {
            let before = rows.seen();
            match self
                .blocks
                .read()
                .map_err(|error| InputError::reading(&self.name, error))?
            {
                Block::Lines { text, .. } => {
                    let bytes = text.len();
                    let needs_repair = parser.may_need_repair(text);
                    let repaired = needs_repair.then(|| repair::repaired(text)).flatten();
                    parser.was_repaired = repaired.is_some();
                    parser.parse(repaired.as_deref().unwrap_or(text), true, &mut rows);
                    self.blocks.consume(bytes);
                }
                Block::TooLong(start) => {
                    parser.parse(&[], false, &mut rows);
                    if parser.framer.skip_rest(start).bytes == 0 {
                        rows.reject(Origin::new(parser.input, parser.line), too_long(), start);
                    }
                    parser.line += 1;
                }
                Block::End if parser.unfinished.is_empty() && before > 0 => break,
                Block::End if parser.unfinished.is_empty() => {
                    parser.decoder.end_file();
                    return Ok(None);
                }
                Block::End => parser.parse(&[], false, &mut rows),
            }
            if 2 * rows.seen() - before > BATCH_ROWS || rows.decoded_size() > BATCH_BYTES / 2 {
                break;
            }
        }
        Ok(Some(rows.finish()))
    }
}

impl Parser {
    /// The decoder repairs what it cannot parse, which costs valid text nothing. But an object of
    /// several lines must be valid for its end to be found, and one repair of a block costs less
    /// than many failures.
    fn may_need_repair(&mut self, block: &[u8]) -> bool {
        let line_end = *block.last().unwrap_or(&b'\n');
        let mut starts = memchr::memchr_iter(line_end, block).filter_map(|at| block.get(at + 1));
        mem::take(&mut self.decoder.has_repaired)
            || self.was_repaired
            || starts.any(|&first| first != b'{')
            || block.contains(&0)
    }

    fn parse(&mut self, block: &[u8], may_continue: bool, rows: &mut RowsBuilder) {
        let mut joined = mem::take(&mut self.unfinished);
        let mut text = block;
        if !joined.is_empty() {
            joined.extend(block);
            text = &joined;
        }
        let skipped = self.framer.skip_rest(text);
        self.line += skipped.lines;
        text = &text[skipped.bytes..];
        while !text.is_empty() {
            let extent = if may_continue && text.len() <= MAX_ROW_BYTES {
                self.framer.measure_if_whole(text)
            } else {
                Some(self.framer.measure(text))
            };
            let Some(extent) = extent else {
                self.unfinished = text.to_vec();
                return;
            };
            let record;
            (record, text) = text.split_at(extent.bytes);
            let (record, origin) = (record.trim_ascii_end(), Origin::new(self.input, self.line));
            if record.len() > MAX_ROW_BYTES {
                let reason = format!("the object is longer than {MAX_ROW_BYTES} bytes");
                rows.reject(origin, reason, record);
            } else {
                self.decoder.push_text(record, origin, rows);
            }
            self.line += extent.lines;
        }
    }
}

//! Reads a file of JSON objects, each on one line or several.

use std::collections::HashSet;
use std::mem;

use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::text_blocks::{Block, MAX_ROW_BYTES, TextBlocks, too_long};
use crate::format::text_reader::{TextFormat, TextReader};
use crate::format::values::RowsBuilder;

use super::decoder::{Decoder, Located, Object};
use super::framer::{self, Extent, Framer};
use super::repair;

pub type JsonReader = TextReader<JsonFile>;

pub struct JsonFile {
    framer: Framer,
    /// The start of an object that the next block may continue.
    unfinished: Vec<u8>,
    /// Where the next object starts.
    next: Origin,
    was_repaired: bool,
    /// The places just after the block's line ends.
    line_starts: Vec<usize>,
}

#[derive(Default)]
pub struct Records {
    /// What stands for the block, if that was repaired or continues an object.
    changed: Option<Vec<u8>>,
    all: Vec<Located>,
}

impl JsonReader {
    pub fn open(blocks: TextBlocks, name: &str, input: usize, layout: &Layout) -> Self {
        let file = JsonFile {
            framer: Framer::new(blocks.line_end()),
            unfinished: Vec::new(),
            next: Origin::new(input, 1),
            was_repaired: false,
            line_starts: Vec::new(),
        };
        TextReader::new(blocks, file, name, layout.clone())
    }

    /// The keys in the first block of the file, in the order in which they appear.
    pub fn names(&self) -> Vec<String> {
        let (text, line_end) =
            self.inspect(|_, blocks| (blocks.unread().to_vec(), blocks.line_end()));
        let text = repair::repaired(&text).unwrap_or(text);
        let records = framer::records(&text, line_end);
        let (mut names, mut known) = (Vec::new(), HashSet::new());
        for object in records.filter_map(|record| Object::parse(record).ok()) {
            let keys = object.keys().map(String::from);
            names.extend(keys.filter(|key| known.insert(key.clone())));
        }
        names
    }
}

impl TextFormat for JsonFile {
    type Records = Records;
    type Decoder = Decoder;

    fn decoder(&self, layout: &Layout) -> Decoder {
        Decoder::for_file(layout)
    }

    fn find_records(
        &mut self,
        block: &Block,
        records: &mut Records,
        rows: &mut RowsBuilder,
    ) -> (usize, usize) {
        let text = match block {
            Block::Lines { text, .. } => text,
            _ => &[][..],
        };
        self.line_starts.clear();
        let line_end = *text.last().unwrap_or(&b'\n');
        let is_plain = framer::has_plain_lines(text, line_end, |at| self.line_starts.push(at));
        let may_need_repair = !is_plain || self.was_repaired;
        let mut changed = may_need_repair.then(|| repair::repaired(text)).flatten();
        self.was_repaired = changed.is_some();
        if !self.unfinished.is_empty() {
            self.unfinished.extend(changed.as_deref().unwrap_or(text));
            changed = Some(mem::take(&mut self.unfinished));
        }
        if changed.is_some() {
            self.line_starts.clear();
        }
        records.all.clear();
        self.frame(
            changed.as_deref().unwrap_or(text),
            !text.is_empty(),
            &mut records.all,
            rows,
        );
        records.changed = changed;
        if let Block::TooLong(start) = block {
            if self.framer.skip_rest(start).bytes == 0 {
                rows.reject(self.next, too_long(), start);
            }
            self.next = self.next.after(1);
        }
        (records.all.len(), text.len())
    }

    fn decode(decoder: &mut Decoder, text: &[u8], records: &Records, rows: &mut RowsBuilder) {
        decoder.push_records(
            records.changed.as_deref().unwrap_or(text),
            &records.all,
            rows,
        );
    }

    fn end_file(decoder: &mut Decoder) {
        decoder.end_file();
    }
}

impl JsonFile {
    fn frame(
        &mut self,
        text: &[u8],
        may_continue: bool,
        records: &mut Vec<Located>,
        rows: &mut RowsBuilder,
    ) {
        let skipped = self.framer.skip_rest(text);
        self.next = self.next.after(skipped.lines);
        let (mut at, mut starts) = (skipped.bytes, &self.line_starts[..]);
        while at < text.len() {
            let rest = &text[at..];
            starts = &starts[starts.iter().take_while(|&&start| start <= at).count()..];
            let extent = match starts.first() {
                Some(&start) if self.framer.skip_line(&text[at..start], &text[start..]) => {
                    Some(Extent {
                        bytes: start - at,
                        lines: 1,
                    })
                }
                _ if may_continue && rest.len() <= MAX_ROW_BYTES => {
                    self.framer.measure_if_whole(rest)
                }
                _ => Some(self.framer.measure(rest)),
            };
            let Some(extent) = extent else {
                self.unfinished = rest.to_vec();
                return;
            };
            let record = rest[..extent.bytes].trim_ascii_end();
            if record.len() > MAX_ROW_BYTES {
                let reason = format!("the object is longer than {MAX_ROW_BYTES} bytes");
                rows.reject(self.next, reason, record);
            } else {
                records.push((at..at + record.len(), self.next));
            }
            (at, self.next) = (at + extent.bytes, self.next.after(extent.lines));
        }
    }
}

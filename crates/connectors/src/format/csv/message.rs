//! Reads a message of CSV one record at a time, so that a large one is never decoded all at once.

use super::header::Sample;
use super::parser::Parser;
use super::split::Split;
use crate::InputError;
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::text_blocks::{BLOCK_BYTES, MAX_ROW_BYTES, line_end_of, too_long};
use crate::format::values::RowsBuilder;

pub struct CsvMessage {
    /// With a last line end.
    text: Vec<u8>,
    /// Where the next record starts.
    at: usize,
    parser: Parser,
    split: Split,
}

impl CsvMessage {
    /// `None` if it is blank.
    pub fn open(message: &[u8], layout: &Layout) -> Result<Option<Self>, InputError> {
        let line_end = line_end_of(message);
        let text = [message, &[line_end]].concat();
        let start = &text[..end_of_line(&text, BLOCK_BYTES, line_end)];
        if start.len() > MAX_ROW_BYTES {
            return Err(InputError::Usage(too_long()));
        }
        let Some(sample) = Sample::sniff(start, line_end, layout) else {
            return Ok(None);
        };
        let parser = Parser::new(sample, "the message", layout)?;
        Ok(Some(CsvMessage {
            at: parser.header.bytes,
            text,
            parser,
            split: Split::default(),
        }))
    }

    pub fn is_finished(&self) -> bool {
        self.at == self.text.len()
    }

    /// Moves past the next record, and adds it to any `rows`. Gives its size.
    pub fn read(&mut self, into: Option<(Origin, &mut RowsBuilder)>) -> usize {
        let (rest, parser, split) = (&self.text[self.at..], &mut self.parser, &mut self.split);
        let dialect = parser.header.dialect;
        let mut lines = &rest[..end_of_line(rest, 0, dialect.line_end)];
        if lines.len() > MAX_ROW_BYTES || lines.is_empty() {
            if let Some((origin, rows)) = into.filter(|_| !lines.is_empty()) {
                rows.reject(origin, too_long(), lines);
            }
            self.at += lines.len();
            return lines.len();
        }
        // A quoted field may span lines.
        let bytes = loop {
            let longer = || &rest[..end_of_line(rest, lines.len() * 2, dialect.line_end)];
            let is_quoted = lines.contains(&b'"');
            let longer = (is_quoted.then(longer))
                .filter(|longer| (lines.len() + 1..=MAX_ROW_BYTES).contains(&longer.len()));
            split.scan(lines, dialect, longer.is_some());
            match (split.records.first(), longer) {
                (Some(record), _) => break split.span(record).end,
                (None, Some(longer)) => lines = longer,
                (None, None) => break lines.len(),
            }
        };
        split.records.truncate(1);
        if let Some((origin, rows)) = into {
            rows.set_notation(parser.notation);
            parser.parse(lines, split, origin, rows);
            rows.set_notation(rows.layout().notation);
        }
        self.at += bytes;
        bytes
    }
}

/// Just past the first line end at or after `from`, or else the end of `text`.
fn end_of_line(text: &[u8], from: usize, line_end: u8) -> usize {
    let found = text
        .get(from..)
        .and_then(|rest| memchr::memchr(line_end, rest));
    found.map_or(text.len(), |at| from + at + 1)
}

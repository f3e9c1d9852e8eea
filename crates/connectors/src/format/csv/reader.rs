//! Reads the declared columns of a CSV file, a block at a time and column by column.

use crate::InputError;
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::text_blocks::{Block, TextBlocks, too_long};
use crate::format::text_reader::{TextFormat, TextReader};
use crate::format::values::RowsBuilder;

use super::header::{Sample, is_binary};
use super::parser::Parser;
use super::split::Split;

pub type CsvReader = TextReader<CsvFile>;

pub struct CsvFile {
    parser: Parser,
    /// Of the next block's first line.
    next: Origin,
}

impl CsvReader {
    pub fn open(
        mut blocks: TextBlocks,
        name: &str,
        input: usize,
        layout: &Layout,
    ) -> Result<Self, InputError> {
        let line_end = blocks.line_end();
        let sample = Sample::sniff(first_block(&mut blocks, name, layout)?, line_end, layout);
        let sample = sample.ok_or_else(|| empty(name))?;
        let parser = Parser::new(sample, name, layout)?;
        let layout = Layout {
            notation: parser.notation,
            ..layout.clone()
        };
        blocks.consume(parser.header.bytes);
        let next = Origin::new(input, u64::from(parser.header.lines) + 1);
        Ok(TextReader::new(
            blocks,
            CsvFile { parser, next },
            name,
            layout,
        ))
    }

    pub fn names(&self) -> Vec<String> {
        self.inspect(|file, _| file.parser.header.names.clone())
    }
}

/// The first lines of the file `name`, which are left unread.
pub fn first_block<'a>(
    blocks: &'a mut TextBlocks,
    name: &str,
    layout: &Layout,
) -> Result<&'a [u8], InputError> {
    let line_end = blocks.line_end();
    match (blocks.read()).map_err(|error| InputError::reading(name, error))? {
        Block::Lines { text, .. } if !is_binary(text, line_end, layout) => Ok(text),
        Block::End => Err(empty(name)),
        _ => Err(InputError::Usage(format!(
            "{name} is not CSV, JSON Lines or Parquet"
        ))),
    }
}

pub fn empty(name: &str) -> InputError {
    InputError::Usage(format!("{name} is empty"))
}

impl TextFormat for CsvFile {
    /// With the block's first line.
    type Records = (Split, Origin);
    type Decoder = Parser;

    fn decoder(&self, _: &Layout) -> Parser {
        self.parser.clone()
    }

    fn find_records(
        &mut self,
        block: &Block,
        (split, first): &mut Self::Records,
        rows: &mut RowsBuilder,
    ) -> (usize, usize) {
        *first = self.next;
        let &Block::Lines { text, can_grow } = block else {
            if let Block::TooLong(start) = block {
                rows.reject(self.next, too_long(), start);
                self.next = self.next.after(1);
            }
            split.records.clear();
            return (0, 0);
        };
        split.scan(text, self.parser.header.dialect, can_grow);
        self.next = self.next.after(split.lines.into());
        (split.records.len(), split.bytes)
    }

    fn decode(
        parser: &mut Parser,
        text: &[u8],
        (split, first): &Self::Records,
        rows: &mut RowsBuilder,
    ) {
        parser.parse(text, split, *first, rows);
    }
}

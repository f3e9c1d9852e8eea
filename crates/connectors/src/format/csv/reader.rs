//! Reads the declared columns of a CSV file, a block at a time and column by column.

use crate::InputError;
use crate::format::chunk::{BATCH_ROWS, Chunk, ChunkReader};
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::text_blocks::{BLOCKS_PER_CHUNK, Block, TextBlocks, too_long};
use crate::format::values::RowsBuilder;

use super::header::{Sample, is_binary};
use super::parser::Parser;

pub struct CsvReader {
    name: String,
    layout: Layout,
    blocks: TextBlocks,
    parser: Parser,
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
        let mut parser = Parser::new(sample, name, layout)?;
        parser.input = input;
        let layout = Layout {
            notation: parser.notation,
            ..layout.clone()
        };
        blocks.consume(parser.header.bytes);
        Ok(CsvReader {
            name: name.into(),
            layout,
            blocks,
            parser,
        })
    }

    pub fn names(&self) -> &[String] {
        &self.parser.header.names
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

impl ChunkReader for CsvReader {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, BATCH_ROWS);
        let parser = &mut self.parser;
        for _ in 0..BLOCKS_PER_CHUNK {
            let before = rows.seen();
            match self
                .blocks
                .read()
                .map_err(|error| InputError::reading(&self.name, error))?
            {
                Block::Lines { text, can_grow } => {
                    parser.split.scan(text, parser.header.dialect, can_grow);
                    parser.parse(text, &mut rows);
                    self.blocks.consume(parser.split.bytes);
                }
                Block::TooLong(start) => {
                    rows.reject(Origin::new(parser.input, parser.line), too_long(), start);
                    parser.line += 1;
                }
                Block::End if before == 0 => return Ok(None),
                Block::End => break,
            }
            let last_block = rows.seen() - before;
            if rows.seen() + last_block > BATCH_ROWS {
                break;
            }
        }
        Ok(Some(rows.finish()))
    }
}

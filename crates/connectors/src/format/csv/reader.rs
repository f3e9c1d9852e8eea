//! Reads the declared columns of a CSV file, a block at a time and column by column.

use crate::InputError;
use crate::format::chunk::{BATCH_ROWS, Chunk, ChunkReader};
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::text_blocks::{Block, TextBlocks, too_long};
use crate::format::values::RowsBuilder;

use super::header::{Header, Sample, is_binary};
use super::split::{CsvRecord, Split};

/// Keeps a call brief, and a chunk small, when rows are long or blank.
const BLOCKS_PER_CHUNK: usize = 16;

pub struct CsvReader {
    name: String,
    layout: Layout,
    blocks: TextBlocks,
    parser: Parser,
}

struct Parser {
    header: Header,
    /// The field that holds each column.
    fields: Vec<usize>,
    input: usize,
    /// The line on which the next block starts.
    line: u64,
    split: Split,
    whole_records: Vec<CsvRecord>,
}

impl CsvReader {
    pub fn open(
        mut blocks: TextBlocks,
        name: &str,
        input: usize,
        layout: &Layout,
    ) -> Result<Self, InputError> {
        let unusable = |why| InputError::Usage(format!("{name} {why}"));
        let line_end = blocks.line_end();
        let sample = match blocks
            .read()
            .map_err(|error| InputError::reading(name, error))?
        {
            Block::Lines { text, .. } if !is_binary(text, line_end, layout) => {
                Sample::sniff(text, line_end, layout)
            }
            Block::End => None,
            _ => return Err(unusable("is not CSV, JSON Lines or Parquet")),
        };
        let mut sample = sample.ok_or_else(|| unusable("is empty"))?;
        let header = sample.header(layout);
        let fields = layout.bind(&header.names, name)?;

        let mut layout = layout.clone();
        if layout.notation.date_order.is_none() {
            layout.notation.date_order = sample.date_order(&layout, &fields, name)?;
        }
        layout.notation = sample.number_notation(&layout, &fields);
        blocks.consume(header.bytes);
        let line = u64::from(header.lines) + 1;
        let parser = Parser {
            header,
            fields,
            input,
            line,
            split: Split::default(),
            whole_records: Vec::new(),
        };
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

impl Parser {
    fn parse(&mut self, text: &[u8], rows: &mut RowsBuilder) {
        let first_row = rows.next_row();
        self.select_whole_records(text, rows);
        self.line += u64::from(self.split.lines);

        let (split, records) = (&self.split, &self.whole_records);
        for (column, &field) in self.fields.iter().enumerate() {
            let mut done = 0;
            loop {
                let fields = records[done..]
                    .iter()
                    .map(|record| split.field(text, record, field));
                done += rows.column(column).extend_plain(text, fields);
                let Some(record) = records.get(done) else {
                    break;
                };
                let value = split.value(text, record, field);
                let mut value = value.as_deref();
                if self.header.spaced
                    && field > 0
                    && let Some(bare) = text[split.field(text, record, field)].strip_prefix(b" ")
                    && !bare.trim_ascii_start().starts_with(b"\"")
                {
                    value = Some(bare).filter(|bare| !bare.is_empty());
                }
                rows.push(first_row + done, column, value, || {
                    &text[split.span(record)]
                });
                done += 1;
            }
        }
    }

    /// Starts a row for each record of the right shape, and rejects the others unless blank.
    fn select_whole_records(&mut self, text: &[u8], rows: &mut RowsBuilder) {
        let (split, width) = (&self.split, self.header.names.len());
        self.whole_records.clear();
        for record in split
            .records
            .iter()
            .filter(|record| !split.is_blank(text, record, 0))
        {
            let origin = Origin::new(self.input, self.line + u64::from(record.line));
            // Some published files end every row with empty fields that the header lacks.
            let fits = record.fields as usize >= width && split.is_blank(text, record, width);
            let reason = if record.bad_quote {
                "a quoted field is not closed properly".into()
            } else if !fits {
                format!("expected {width} fields, found {}", record.fields)
            } else {
                rows.add_row(origin);
                self.whole_records.push(*record);
                continue;
            };
            rows.reject(origin, reason, &text[split.span(record)]);
        }
    }
}

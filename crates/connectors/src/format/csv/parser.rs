//! Turns split records into rows, column by column.

use std::cell::LazyCell;

use crate::InputError;
use crate::format::layout::Layout;
use crate::format::rows::Origin;
use crate::format::values::{Notation, RowsBuilder};

use super::header::{Header, Sample};
use super::split::{CsvRecord, Split};

#[derive(Clone)]
pub struct Parser {
    pub header: Header,
    /// The table's, with what the sample has settled.
    pub notation: Notation,
    /// The field that holds each column, if any does.
    fields: Vec<Option<usize>>,
    whole_records: Vec<CsvRecord>,
}

impl Parser {
    pub fn new(mut sample: Sample, name: &str, layout: &Layout) -> Result<Self, InputError> {
        let header = sample.header(layout);
        let fields = layout.bind(&header.names, name)?;
        let mut notation = sample.number_notation(layout, &fields);
        if notation.date_order.is_none() {
            notation.date_order = sample.date_order(layout, &fields, name)?;
        }
        Ok(Parser {
            header,
            notation,
            fields,
            whole_records: Vec::new(),
        })
    }

    /// Adds the records that `split` has found in `text`, whose first line is `first`.
    pub fn parse(&mut self, text: &[u8], split: &Split, first: Origin, rows: &mut RowsBuilder) {
        let first_row = rows.next_row();
        self.select_whole_records(text, split, first, rows);

        let records = &self.whole_records;
        // One check of the block costs far less than one of each field.
        let valid = LazyCell::new(|| simdutf8::basic::from_utf8(text).ok());
        for (column, &field) in self.fields.iter().enumerate() {
            let Some(field) = field else {
                for (row, record) in (first_row..).zip(records) {
                    rows.push_absent(row, column, || &text[split.span(record)]);
                }
                continue;
            };
            let mut done = 0;
            loop {
                let fields = records[done..]
                    .iter()
                    .map(|record| split.field(text, record, field));
                done += rows.push_plain(column, text, fields, || *valid, plain_text);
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
    fn select_whole_records(
        &mut self,
        text: &[u8],
        split: &Split,
        first: Origin,
        rows: &mut RowsBuilder,
    ) {
        let width = self.header.names.len();
        let origin = |record: &CsvRecord| first.after(record.line.into());
        let is_usual = |record: &&CsvRecord| {
            record.fields as usize == width
                && !record.bad_quote
                && split.starts_with_text(text, record)
        };
        let (usual, others) = split
            .records
            .split_at(split.records.iter().take_while(is_usual).count());
        usual.clone_into(&mut self.whole_records);
        rows.add_rows(usual.iter().map(origin));
        let keeps_blanks = rows.layout().is_result;
        for record in others
            .iter()
            .filter(|record| keeps_blanks || !split.is_blank(text, record, 0))
        {
            let origin = origin(record);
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

/// What a field says, unless it is empty, starts with a space or has a doubled quote.
#[inline]
fn plain_text(field: &str) -> Option<&str> {
    match field.as_bytes() {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'"') => field.get(1..field.len() - 1),
        [b'#'..=u8::MAX, ..] => Some(field),
        _ => None,
    }
}

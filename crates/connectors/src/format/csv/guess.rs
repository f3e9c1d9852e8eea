//! Finds the delimiter and the header of a file for which no columns are declared.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fogline_operators::{Column, Type};

use super::header::{DELIMITERS, MAX_TITLE_ROWS, Sample, numbered};
use crate::format::chunk::excerpt;
use crate::format::layout::Layout;
use crate::format::values::{
    Notation, date_order_evidence, is_calendar_time, is_missing, is_number,
};

/// So many rows are compared with the first.
const COMPARED_ROWS: usize = 100;

pub struct Guess {
    pub delimiter: u8,
    pub has_header: bool,
    /// One for each field. Without a header they are numbered, as DuckDB numbers them.
    pub names: Vec<String>,
    /// The first line, if that is above the header.
    pub title: Option<String>,
    pub notation: Notation,
}

/// `text` ends with a line end. `None` if it is all blank.
pub fn guess(text: &[u8], line_end: u8) -> Option<Guess> {
    let split = |delimiter| {
        let layout = Layout {
            delimiter: Some(delimiter),
            headerless: true,
            ..Layout::default()
        };
        Sample::sniff(text, line_end, &layout)
    };
    // The right delimiter gives the most rows one width. Some have empty fields beyond it.
    let regularity = |sample: &Sample| {
        let (width, rows) = commonest(sample.rows().iter().map(|row| row.fields as usize));
        Reverse((if width > 1 { rows } else { 0 }, width))
    };
    let mut sample = (DELIMITERS.into_iter().filter_map(split)).min_by_key(regularity)?;
    let rows = sample.rows().iter().take(MAX_TITLE_ROWS + COMPARED_ROWS);
    let rows = Vec::from_iter(rows.map(|row| sample.texts(row)));
    let filled = |row: &Vec<String>| {
        row.iter()
            .rposition(|own| !own.is_empty())
            .map_or(0, |last| last + 1)
    };
    let (width, _) = commonest(rows.iter().map(filled));
    // R's header lacks the first field.
    let is_wide = |index: usize| {
        let (row, below) = (&rows[index], index + 1);
        filled(row) >= width
            || filled(row) + 1 == width
                && row.len() == filled(row)
                && (index..=below).all(|row| sample.starts_with_quote(row))
                && (width > 2 || looks_like_data(&rows[below..]))
    };
    let first = (0..rows.len().min(MAX_TITLE_ROWS)).find(|&index| is_wide(index));
    // Data without a header has no title either, so there the header is too short.
    let first = (first.filter(|&first| !looks_like_data(&rows[first..]))).unwrap_or(0);
    let has_header = !looks_like_data(&rows[first..]);
    let names = match has_header {
        true => {
            sample.skip_to(first);
            sample.header(&Layout::default()).names
        }
        false => Vec::from_iter((0..rows[0].len()).map(numbered)),
    };
    let fields = (0..names.len()).filter(|&field| {
        let is_numeric = |value: &[u8]| is_missing(value) || may_be_number(value);
        sample.values(field).all(|value| is_numeric(&value))
    });
    let fields = Vec::from_iter(fields.map(Some));
    let mut numbers = Layout::default();
    numbers.schema.columns = vec![Column::new("", Type::Double); fields.len()];
    Some(Guess {
        delimiter: sample.delimiter(),
        has_header,
        names,
        title: (first > 0).then(|| excerpt(rows[0].join(" ").trim().as_bytes(), 60)),
        notation: sample.number_notation(&numbers, &fields),
    })
}

/// With how often it comes. The larger wins a tie.
fn commonest(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    widths.for_each(|width| *counts.entry(width).or_default() += 1);
    (counts.into_iter().max_by_key(|&(_, count)| count)).unwrap_or_default()
}

fn may_be_number(value: &[u8]) -> bool {
    [(false, b','), (true, b'.')]
        .into_iter()
        .any(|(decimal_comma, mark)| {
            let notation = Notation {
                decimal_comma: Some(decimal_comma),
                thousands: Some(mark),
                ..Notation::default()
            };
            is_number(value, &notation)
        })
}

/// Whether the first row has a number or a time, and has no word above a column of those.
fn looks_like_data(rows: &[Vec<String>]) -> bool {
    let is_value = |text: &String| {
        let text = text.as_bytes();
        may_be_number(text) || is_calendar_time(text) || date_order_evidence(text).is_err()
    };
    let is_present = |text: &&String| !is_missing(text.as_bytes());
    let Some((first, others)) = rows.split_first() else {
        return false;
    };
    let names_values = |(field, name): (usize, &String)| {
        let mut below = others
            .iter()
            .filter_map(|row| row.get(field))
            .filter(is_present)
            .peekable();
        // Pandas leaves the name of its index empty.
        (is_present(&name) || field == 0 && name.is_empty())
            && below.peek().is_some()
            && below.all(|value| is_value(value) && !is_value(name))
    };
    first.iter().any(is_value) && !first.iter().enumerate().any(names_values)
}

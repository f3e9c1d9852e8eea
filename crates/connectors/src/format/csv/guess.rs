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
    // A header may start with `#` too, so that marks a comment only above an evident one.
    let comments = rows.iter().take_while(|row| row[0].starts_with('#'));
    let comments = Some(comments.count()).filter(|&count| names_values(&rows[count..]));
    let mut candidates = comments.unwrap_or(0)..rows.len().min(MAX_TITLE_ROWS);
    let first = candidates.find(|&index| is_wide(index));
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

fn is_value(text: &str) -> bool {
    let text = text.as_bytes();
    may_be_number(text) || is_calendar_time(text) || date_order_evidence(text).is_err()
}

/// The first row's fields that stand above nothing but numbers or times, each with its index.
fn above_values(rows: &[Vec<String>]) -> impl Iterator<Item = (usize, &String)> {
    let fields = rows.first().into_iter().flatten().enumerate();
    fields.filter(|&(field, _)| {
        let below = rows[1..].iter().filter_map(|row| row.get(field));
        let mut below = below.filter(|text| !is_missing(text.as_bytes())).peekable();
        below.peek().is_some() && below.all(|text| is_value(text))
    })
}

/// Whether the first row has a word above a column of numbers or times.
fn names_values(rows: &[Vec<String>]) -> bool {
    above_values(rows).any(|(field, name)| {
        // Pandas leaves the name of its index empty.
        field == 0 && name.is_empty() || !is_missing(name.as_bytes()) && !is_value(name)
    })
}

/// Whether the first row has a number, a time or a gap in a column of those, and names no such column.
fn looks_like_data(rows: &[Vec<String>]) -> bool {
    let has_value = rows
        .first()
        .into_iter()
        .flatten()
        .any(|text| is_value(text));
    (has_value || above_values(rows).next().is_some()) && !names_values(rows)
}

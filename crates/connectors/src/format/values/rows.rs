//! Collects parsed columns into a chunk, less the rows that turned out to be bad.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use fogline_operators::Column;
use fogline_plan::graph::ColumnDefault;

use crate::format::chunk::{Chunk, MAX_ROW_TEXT_BYTES, Rejected, excerpt};
use crate::format::layout::Layout;
use crate::format::rows::{Origin, Rows};
use crate::format::stamp::UNSTAMPED;

use super::{ColumnBuilder, Notation, Problem, in_zone};

/// Filled row by row or column by column, as suits the format.
pub struct RowsBuilder<'a> {
    layout: &'a Layout,
    columns: Vec<ColumnBuilder>,
    origins: Vec<Origin>,
    /// The first fault of each row that has a place in the columns.
    spoiled: BTreeMap<usize, Rejected>,
    malformed: Vec<Rejected>,
    /// Of the rows from now on, in the table's zone.
    arrival: i64,
    topic: Option<String>,
}

impl<'a> RowsBuilder<'a> {
    pub fn new(layout: &'a Layout, capacity: usize) -> Self {
        let columns = layout
            .schema
            .columns
            .iter()
            .map(|column| ColumnBuilder::new(column.ty, layout.notation, capacity));
        RowsBuilder {
            layout,
            columns: columns.collect(),
            origins: Vec::with_capacity(capacity),
            spoiled: BTreeMap::new(),
            malformed: Vec::new(),
            arrival: UNSTAMPED,
            topic: None,
        }
    }

    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// For the rows from now on.
    pub(crate) fn set_arrival(&mut self, unix_micros: i64) {
        self.arrival = in_zone(unix_micros, self.layout.notation.timezone);
    }

    /// For the rows from now on.
    pub(crate) fn set_topic(&mut self, topic: &Option<String>) {
        if self.layout.topic.is_some() {
            self.topic.clone_from(topic);
        }
    }

    /// For the rows from now on.
    pub(crate) fn set_notation(&mut self, notation: Notation) {
        (self.columns.iter_mut()).for_each(|column| column.set_notation(notation));
    }

    /// The rows so far, good and bad.
    pub fn seen(&self) -> usize {
        self.origins.len() + self.malformed.len()
    }

    /// Of the columns so far. It can exceed the input's size, since columns may overlap.
    pub fn decoded_size(&self) -> usize {
        self.columns.iter().map(ColumnBuilder::decoded_size).sum()
    }

    /// The number that the next row will get.
    pub(crate) fn next_row(&self) -> usize {
        self.origins.len()
    }

    /// Starts a row, which needs one value in every column.
    pub(crate) fn add_row(&mut self, origin: Origin) -> usize {
        self.origins.push(origin);
        self.origins.len() - 1
    }

    /// As [`RowsBuilder::add_row`], for many.
    pub(crate) fn add_rows(&mut self, origins: impl Iterator<Item = Origin>) {
        self.origins.extend(origins);
    }

    /// Notes a row that could not even be taken apart.
    pub(crate) fn reject(&mut self, origin: Origin, reason: String, text: &[u8]) {
        self.malformed.push(Rejected::new(origin, reason, text));
    }

    /// Appends `fields` of `text` to a column for as long as they have their type's commonest spelling,
    /// in quotes or not, and returns how many that was. The next one needs [`RowsBuilder::push`].
    ///
    /// `as_utf8` gives all of `text` if that is valid, and `plain_text` what a field says as text.
    #[inline]
    pub(crate) fn push_plain<'t>(
        &mut self,
        index: usize,
        text: &[u8],
        fields: impl ExactSizeIterator<Item = Range<usize>> + Clone,
        as_utf8: impl FnOnce() -> Option<&'t str>,
        plain_text: impl Fn(&str) -> Option<&str>,
    ) -> usize {
        let column = &mut self.columns[index];
        let Some(values) = column.as_text() else {
            let unquoted = |field: Range<usize>| {
                matches!(text[field.clone()], [b'"', .., b'"'])
                    .then(|| field.start + 1..field.end - 1)
            };
            return match fields.clone().next().and_then(unquoted) {
                Some(_) => column.extend_plain(text, fields.map_while(unquoted)),
                None => column.extend_plain(text, fields),
            };
        };
        match as_utf8() {
            None => 0,
            Some(_) if self.layout.is_unread(index) => {
                values.append_nulls(fields.len());
                fields.len()
            }
            Some(text) => {
                let texts = fields.map_while(|field| plain_text(text.get(field)?));
                texts.map(|text| values.append_value(text)).count()
            }
        }
    }

    /// Appends the value of `row` to a column. `whole` gives the row's text, should it be bad.
    pub fn push<T: AsRef<[u8]>>(
        &mut self,
        row: usize,
        index: usize,
        value: Option<&[u8]>,
        whole: impl FnOnce() -> T,
    ) {
        self.push_by(ColumnBuilder::push, row, index, value, whole);
    }

    /// As [`RowsBuilder::push`], for a value that its format did not hold as text, such as a JSON
    /// number. The table's separators do not apply to it.
    pub(crate) fn push_typed<T: AsRef<[u8]>>(
        &mut self,
        row: usize,
        index: usize,
        value: Option<&[u8]>,
        whole: impl FnOnce() -> T,
    ) {
        self.push_by(ColumnBuilder::push_typed, row, index, value, whole);
    }

    /// As [`RowsBuilder::push_typed`], for a time in units of so many nanoseconds.
    pub(crate) fn push_epoch(
        &mut self,
        row: usize,
        index: usize,
        value: &[u8],
        unit: i64,
        whole: &[u8],
    ) {
        let parse = |column: &mut ColumnBuilder, text: &[u8]| column.push_epoch(text, unit);
        self.push_by(parse, row, index, Some(value), || whole);
    }

    /// Appends what stands for a value that the input does not have at all.
    pub(crate) fn push_absent<T: AsRef<[u8]>>(
        &mut self,
        row: usize,
        index: usize,
        whole: impl Fn() -> T,
    ) {
        let layout = self.layout;
        if layout.payload == Some(index) {
            self.push(row, index, Some(whole().as_ref().trim_ascii()), &whole);
        } else if let Some(topic) = self.topic.take_if(|_| layout.topic == Some(index)) {
            self.push(row, index, Some(topic.as_bytes()), whole);
            self.topic = Some(topic);
        } else if let Some(ColumnDefault::Constant(text)) = layout.defaults.get(&index) {
            self.push_typed(row, index, Some(text.as_bytes()), whole);
        } else {
            self.push(row, index, None, whole);
        }
    }

    /// Stands in for a value that is known to be bad.
    pub(crate) fn push_bad<T: AsRef<[u8]>>(
        &mut self,
        row: usize,
        index: usize,
        why: &str,
        whole: impl FnOnce() -> T,
    ) {
        self.columns[index].push_null();
        let Column { name, ty } = &self.layout.schema.columns[index];
        self.spoil(row, format!("{name} ({ty}): {why}"), whole);
    }

    fn push_by<T: AsRef<[u8]>>(
        &mut self,
        parse: impl FnOnce(&mut ColumnBuilder, &[u8]) -> Result<(), Problem>,
        row: usize,
        index: usize,
        value: Option<&[u8]>,
        whole: impl FnOnce() -> T,
    ) {
        let column = &mut self.columns[index];
        let outcome = match value {
            Some(text) => parse(column, text),
            None => {
                column.push_null();
                Ok(())
            }
        };
        let Column { name, ty } = &self.layout.schema.columns[index];
        let reason = match outcome {
            Err(problem) => format!(
                "{name} ({ty}): `{}` {problem}",
                excerpt(value.unwrap_or_default(), 60)
            ),
            Ok(()) if !column.ends_with_null(row) => return,
            Ok(()) if self.layout.defaults.get(&index) == Some(&ColumnDefault::Now) => {
                return column.replace_null(self.arrival);
            }
            Ok(()) if self.layout.event_time == Some(index) => {
                format!("{name}: the event time is missing")
            }
            Ok(()) => return,
        };
        self.spoil(row, reason, whole);
    }

    fn spoil<T: AsRef<[u8]>>(&mut self, row: usize, reason: String, whole: impl FnOnce() -> T) {
        let rejected = || Rejected::new(self.origins[row], reason, whole().as_ref());
        self.spoiled.entry(row).or_insert_with(rejected);
    }

    fn spoil_oversized(&mut self, columns: &[ArrayRef]) {
        let texts = || {
            columns
                .iter()
                .filter_map(|column| column.as_string_opt::<i32>())
        };
        if texts().map(|text| text.values().len()).sum::<usize>() <= MAX_ROW_TEXT_BYTES {
            return;
        }
        for row in 0..self.origins.len() {
            let values = || texts().map(|text| text.value(row));
            let bytes: usize = values().map(str::len).sum();
            if bytes > MAX_ROW_TEXT_BYTES {
                let reason = format!(
                    "the row has {bytes} bytes of text, and the limit is {MAX_ROW_TEXT_BYTES}"
                );
                let longest = || values().max_by_key(|value| value.len()).unwrap_or_default();
                self.spoil(row, reason, longest);
            }
        }
    }

    pub fn finish(self) -> Chunk {
        self.finish_with(|_| None)
    }

    /// As [`RowsBuilder::finish`], where `ready` gives the columns that needed no parsing.
    pub fn finish_with(mut self, ready: impl Fn(usize) -> Option<ArrayRef>) -> Chunk {
        let columns = std::mem::take(&mut self.columns)
            .into_iter()
            .enumerate()
            .map(|(index, column)| ready(index).unwrap_or_else(|| column.finish()));
        let columns: Vec<_> = columns.collect();
        self.spoil_oversized(&columns);
        let mut rows = Rows::new(columns, self.origins);
        if !self.spoiled.is_empty() {
            let mut keep = vec![true; rows.len()];
            self.spoiled.keys().for_each(|&row| keep[row] = false);
            rows = rows.filter(&keep);
        }
        let mut rejected = self.malformed;
        rejected.extend(self.spoiled.into_values());
        rejected.sort_by_key(|rejected| rejected.origin);
        Chunk { rows, rejected }
    }
}

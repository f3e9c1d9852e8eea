//! Parses text straight into one column's buffer.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use fogline_operators::expr::{json, parse_boolean};
use fogline_operators::{DAY, Type, Zone};

use super::nested::NestedReader;
use super::timestamp::{self, PlainTimestamps};
use super::{EpochUnit, Notation, Problem, number, numeral};

/// What tools and devices write for a missing value. In a text column these are just text.
const MISSING: [&str; 13] = [
    "",
    "na",
    "nan",
    "-nan",
    "n/a",
    "#n/a",
    "null",
    "none",
    "\\n",
    "-",
    "unknown",
    "unavailable",
    "undefined",
];

/// What devices write for a state. Pairs such as `open` and `closed` are left out, since makers
/// disagree on which is true.
const STATES: [(&str, bool); 4] = [
    ("on", true),
    ("off", false),
    ("online", true),
    ("offline", false),
];

pub struct ColumnBuilder {
    values: Values,
    /// Listed apart, so that a value that is present costs nothing here.
    null_rows: Vec<usize>,
    notation: Notation,
}

enum Values {
    Boolean(Vec<bool>),
    Integer(Vec<i64>, u8),
    Double(Vec<f64>),
    Decimal(Vec<i128>, u8, u8),
    Date(Vec<i64>),
    Timestamp(Vec<i64>, PlainTimestamps),
    Text(StringBuilder),
    Json(StringBuilder, NestedReader),
}

impl ColumnBuilder {
    pub fn new(ty: Type, notation: Notation, rows: usize) -> Self {
        let values = match ty {
            Type::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            Type::Integer { bits } => Values::Integer(Vec::with_capacity(rows), bits),
            Type::Double => Values::Double(Vec::with_capacity(rows)),
            Type::Decimal { precision, scale } => {
                Values::Decimal(Vec::with_capacity(rows), precision, scale)
            }
            Type::Date => Values::Date(Vec::with_capacity(rows)),
            Type::Timestamp => {
                Values::Timestamp(Vec::with_capacity(rows), PlainTimestamps::default())
            }
            Type::Text => Values::Text(StringBuilder::with_capacity(rows, 0)),
            Type::Json | Type::Nested(_) => {
                Values::Json(StringBuilder::with_capacity(rows, 0), NestedReader::new(ty))
            }
            Type::Bytes => unreachable!("a table cannot declare aggregate state"),
        };
        ColumnBuilder {
            values,
            null_rows: Vec::new(),
            notation,
        }
    }

    /// Appends fields of `text` for as long as they have their type's commonest spelling, and
    /// returns how many that was. The next one needs [`ColumnBuilder::push`].
    #[inline]
    pub(super) fn extend_plain(
        &mut self,
        text: &[u8],
        fields: impl Iterator<Item = Range<usize>>,
    ) -> usize {
        #[inline]
        fn extend<T>(values: &mut Vec<T>, more: impl Iterator<Item = T>) -> usize {
            let before = values.len();
            more.for_each(|value| values.push(value));
            values.len() - before
        }
        match &mut self.values {
            Values::Integer(values, bits) => {
                let read = |field: Range<usize>| {
                    number::short_integer(text, field.clone())
                        .or_else(|| number::long_integer(&text[field]))
                        .filter(|&value| number::fits(value, *bits))
                };
                extend(values, fields.map_while(read))
            }
            Values::Double(values) if self.notation.decimal_comma != Some(true) => {
                let read = |field: Range<usize>| {
                    number::short_double(text, field.clone())
                        .or_else(|| fast_float2::parse(&text[field]).ok())
                };
                extend(values, fields.map_while(read))
            }
            Values::Timestamp(values, plain) => {
                let is_utc = self.notation.timezone == Zone::default();
                let read = |field: Range<usize>| match &text[field] {
                    [time @ .., b'Z'] if is_utc => plain.read(time),
                    time => plain.read(time),
                };
                extend(values, fields.map_while(read))
            }
            _ => 0,
        }
    }

    /// The values of a column of plain text.
    #[inline]
    pub(super) fn as_text(&mut self) -> Option<&mut StringBuilder> {
        match &mut self.values {
            Values::Text(values) => Some(values),
            _ => None,
        }
    }

    /// Appends a value in any spelling. If there is a problem, it appends NULL.
    pub fn push(&mut self, text: &[u8]) -> Result<(), Problem> {
        let outcome = self.parse(text);
        if outcome.is_err() {
            self.push_null();
            if is_missing(text) {
                return Ok(());
            }
        }
        outcome
    }

    /// As [`ColumnBuilder::push`], where a point is a decimal point whatever the notation says.
    pub(crate) fn push_typed(&mut self, text: &[u8]) -> Result<(), Problem> {
        // The strings inside it are still written in the table's notation.
        if matches!(self.values, Values::Json(..)) {
            return self.push(text);
        }
        let marks = (
            self.notation.decimal_comma.take(),
            self.notation.thousands.take(),
        );
        let outcome = self.push(text);
        (self.notation.decimal_comma, self.notation.thousands) = marks;
        outcome
    }

    pub(crate) fn push_null(&mut self) {
        fn pad<T: Default>(values: &mut Vec<T>) -> usize {
            values.push(T::default());
            values.len() - 1
        }
        let row = match &mut self.values {
            Values::Boolean(values) => pad(values),
            Values::Integer(values, _) | Values::Date(values) | Values::Timestamp(values, _) => {
                pad(values)
            }
            Values::Double(values) => pad(values),
            Values::Decimal(values, ..) => pad(values),
            Values::Text(values) | Values::Json(values, _) => return values.append_null(),
        };
        self.null_rows.push(row);
    }

    /// Takes out its only value, of the type `ty`, and writes it as a list holds it. Not for text.
    pub(super) fn pop_as_json(&mut self, ty: Type, out: &mut String) {
        let is_present = self.null_rows.pop().is_none();
        let exact = match &mut self.values {
            Values::Boolean(values) => values.pop().map(i128::from),
            Values::Integer(values, _) | Values::Date(values) | Values::Timestamp(values, _) => {
                values.pop().map(i128::from)
            }
            Values::Decimal(values, ..) => values.pop(),
            Values::Double(values) => {
                let value = values.pop().filter(|_| is_present);
                return value
                    .into_iter()
                    .for_each(|value| json::write_double(value, out));
            }
            Values::Text(_) | Values::Json(..) => None,
        };
        if let Some(value) = exact.filter(|_| is_present) {
            json::write_exact(value, ty, out);
        }
    }

    /// Puts `time` in place of the NULL that a column of timestamps ends with.
    pub(crate) fn replace_null(&mut self, time: i64) {
        if let Values::Timestamp(values, _) = &mut self.values
            && let Some(row) = self.null_rows.pop()
        {
            values[row] = time;
        }
    }

    pub(crate) fn set_notation(&mut self, notation: Notation) {
        self.notation = notation;
    }

    /// As [`ColumnBuilder::push_typed`], where a number that is a time counts units of so many
    /// nanoseconds.
    pub(crate) fn push_epoch(&mut self, text: &[u8], unit: i64) -> Result<(), Problem> {
        let declared = self
            .notation
            .epoch_unit
            .replace(EpochUnit::Nanoseconds(unit));
        let outcome = self.push_typed(text);
        self.notation.epoch_unit = declared;
        outcome
    }

    /// Whether the value in `row`, which must be the latest, is NULL. Not for text.
    pub(crate) fn ends_with_null(&self, row: usize) -> bool {
        self.null_rows.last() == Some(&row)
    }

    /// What the values so far take once a link has decoded them, where none is narrower than a word.
    pub fn decoded_size(&self) -> usize {
        const WORD: usize = size_of::<i64>();
        match &self.values {
            Values::Boolean(values) => values.len() * WORD,
            Values::Integer(values, _) | Values::Date(values) | Values::Timestamp(values, _) => {
                size_of_val(&values[..])
            }
            Values::Double(values) => size_of_val(&values[..]),
            Values::Decimal(values, ..) => size_of_val(&values[..]),
            Values::Text(values) | Values::Json(values, _) => {
                values.len() * WORD + values.values_slice().len()
            }
        }
    }

    pub fn finish(self) -> ArrayRef {
        let nulls = |rows| {
            (!self.null_rows.is_empty()).then(|| {
                let mut valid = BooleanBufferBuilder::new(rows);
                valid.append_n(rows, true);
                self.null_rows
                    .iter()
                    .for_each(|&row| valid.set_bit(row, false));
                NullBuffer::new(valid.finish())
            })
        };
        match self.values {
            Values::Boolean(values) => {
                let nulls = nulls(values.len());
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
            Values::Integer(values, _) => {
                let nulls = nulls(values.len());
                Arc::new(Int64Array::new(values.into(), nulls))
            }
            Values::Double(values) => {
                let nulls = nulls(values.len());
                Arc::new(Float64Array::new(values.into(), nulls))
            }
            Values::Decimal(values, precision, scale) => {
                let nulls = nulls(values.len());
                Arc::new(
                    Decimal128Array::new(values.into(), nulls)
                        .with_data_type(Type::Decimal { precision, scale }.arrow()),
                )
            }
            Values::Date(values) | Values::Timestamp(values, _) => {
                let nulls = nulls(values.len());
                Arc::new(TimestampMicrosecondArray::new(values.into(), nulls))
            }
            Values::Text(mut values) | Values::Json(mut values, _) => Arc::new(values.finish()),
        }
    }

    fn parse(&mut self, text: &[u8]) -> Result<(), Problem> {
        let notation = &self.notation;
        let trimmed = text.trim_ascii();
        let numeral = || numeral::plain(trimmed, notation);
        match &mut self.values {
            Values::Boolean(values) => values.push(boolean(trimmed)?),
            Values::Integer(values, bits) => values.push(number::integer(&numeral()?, *bits)?),
            Values::Double(values) => values.push(number::double(&numeral()?)?),
            Values::Decimal(values, precision, scale) => {
                values.push(number::decimal(&numeral()?, *precision, *scale)?)
            }
            Values::Date(values) => {
                values.push(timestamp::timestamp(trimmed, notation)?.div_euclid(DAY) * DAY)
            }
            Values::Timestamp(values, plain) => values.push(match plain.read(trimmed) {
                Some(time) => time,
                None => timestamp::timestamp(trimmed, notation)?,
            }),
            Values::Json(values, reader) => reader.read(text, *notation, values)?,
            Values::Text(values) => {
                values.append_value(str::from_utf8(text).map_err(|_| Problem::NotUtf8)?)
            }
        }
        Ok(())
    }
}

/// Whether `text` stands for NULL outside a text column.
pub fn is_missing(text: &[u8]) -> bool {
    let is_marker = |marker: &&str| text.trim_ascii().eq_ignore_ascii_case(marker.as_bytes());
    MISSING.iter().any(is_marker)
}

fn boolean(text: &[u8]) -> Result<bool, Problem> {
    str::from_utf8(text)
        .ok()
        .and_then(parse_boolean)
        .or_else(|| {
            let is_it = |(word, _): &(&str, bool)| text.eq_ignore_ascii_case(word.as_bytes());
            STATES.into_iter().find(is_it).map(|(_, state)| state)
        })
        .ok_or(Problem::NotBoolean)
}

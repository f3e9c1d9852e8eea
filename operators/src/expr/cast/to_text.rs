//! Writes values as text, as `CAST` does.

use std::fmt::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use chrono::{DateTime, NaiveDateTime};

use crate::arrays::{MAX_TEXT_BYTES, Native};
use crate::expr::decimal;
use crate::{DAY, Type};

/// The text of each value in `array`, which has the type `from`. Bytes stay as they are, and
/// lists and structs are JSON.
pub fn to_text(array: &ArrayRef, from: Type) -> ArrayRef {
    match from {
        Type::Text | Type::Bytes | Type::Json | Type::Nested(_) => array.clone(),
        Type::Boolean => {
            let values = array.as_boolean();
            write_bytes(array, 5, |out, row| {
                Bytes(out).write_str(if values.value(row) { "true" } else { "false" })
            })
        }
        Type::Integer { .. } => write_values(array, |out, value: i64| {
            out.write_str(itoa::Buffer::new().format(value))
        }),
        Type::Double => write_values(array, |out, value| write_double(out, value)),
        Type::Decimal { precision, scale } => write_values(array, |out, value| {
            write_decimal(out, value, precision, scale)
        }),
        Type::Date => write_values(array, |out, value| write_time(out, value, from)),
        Type::Timestamp => {
            let (mut day, mut date) = (i64::MIN, String::new());
            let values = i64::values(array);
            write_bytes(array, 26, |out, row| {
                // Neighbouring rows mostly share their date.
                if day != values[row].div_euclid(DAY) {
                    (day, date) = (i64::MIN, String::new());
                    write_time(&mut date, values[row], Type::Date)?;
                    day = values[row].div_euclid(DAY);
                }
                match <&[u8; 10]>::try_from(date.as_bytes()) {
                    Ok(date) => out.extend_from_slice(date),
                    Err(_) => out.extend_from_slice(date.as_bytes()),
                }
                let (text, length) = time_of_day(values[row]);
                out.extend_from_slice(&text);
                out.truncate(out.len() - text.len() + length);
                Ok(())
            })
        }
    }
}

/// A row that `write` fails on, or that no longer fits the array, is NULL. It writes UTF-8, and most often at most `usual_bytes`.
fn write_bytes(
    array: &ArrayRef,
    usual_bytes: usize,
    mut write: impl FnMut(&mut Vec<u8>, usize) -> fmt::Result,
) -> ArrayRef {
    let (mut text, mut ends) = (
        Vec::with_capacity(usual_bytes * array.len()),
        vec![0; array.len() + 1],
    );
    let (nulls, mut present) = (array.nulls(), NullBufferBuilder::new(array.len()));
    for row in 0..array.len() {
        let is_written = nulls.is_none_or(|nulls| nulls.is_valid(row))
            && write(&mut text, row).is_ok()
            && text.len() <= MAX_TEXT_BYTES;
        if !is_written {
            text.truncate(ends[row] as usize);
        }
        present.append(is_written);
        ends[row + 1] = text.len() as i32;
    }
    let ends = OffsetBuffer::new(ends.into());
    Arc::new(StringArray::new(ends, text.into(), present.finish()))
}

fn write_values<T: Native>(
    array: &ArrayRef,
    mut write: impl FnMut(&mut Bytes, T) -> fmt::Result,
) -> ArrayRef {
    let values = T::values(array);
    write_bytes(array, 8, |out, row| write(&mut Bytes(out), values[row]))
}

struct Bytes<'a>(&'a mut Vec<u8>);

impl Write for Bytes<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// The shortest digits that read back, with DuckDB's signed two-digit exponent.
pub(in crate::expr) fn write_double(out: &mut impl Write, value: f64) -> fmt::Result {
    if value.is_nan() {
        return out.write_str("nan");
    }
    if value == 0.0 || value.is_infinite() || (1e-4..1e16).contains(&value.abs()) {
        return out.write_str(zmij::Buffer::new().format(value));
    }
    let text = format!("{value:e}");
    let (digits, exponent) = text.split_once('e').ok_or(fmt::Error)?;
    let exponent: i32 = exponent.parse().map_err(|_| fmt::Error)?;
    write!(out, "{digits}e{exponent:+03}")
}

pub(in crate::expr) fn write_decimal(
    out: &mut impl Write,
    value: i128,
    precision: u8,
    scale: u8,
) -> fmt::Result {
    let (size, unit) = (
        value.unsigned_abs(),
        decimal::power_of_ten(scale).unsigned_abs(),
    );
    if value < 0 {
        out.write_char('-')?;
    }
    if precision > scale {
        write!(out, "{}", size / unit)?;
    }
    if scale > 0 {
        write!(
            out,
            ".{:0places$}",
            size % unit,
            places = usize::from(scale)
        )?;
    }
    Ok(())
}

fn civil(micros: i64) -> Result<NaiveDateTime, fmt::Error> {
    DateTime::from_timestamp_micros(micros)
        .map(|time| time.naive_utc())
        .ok_or(fmt::Error)
}

pub(in crate::expr) fn write_time(out: &mut impl Write, micros: i64, ty: Type) -> fmt::Result {
    write!(out, "{}", civil(micros)?.date())?;
    let (text, length) = time_of_day(micros);
    let shown = &text[..if ty == Type::Date { 0 } else { length }];
    out.write_str(str::from_utf8(shown).map_err(|_| fmt::Error)?)
}

/// After a space, and with six decimals. The length leaves out those that it does not need.
#[inline]
fn time_of_day(micros: i64) -> ([u8; 16], usize) {
    let micros = micros.rem_euclid(DAY) as u64;
    let (seconds, fraction) = ((micros / 1_000_000) as u32, (micros % 1_000_000) as u32);
    let pair = |value: u32, at: u32| u128::from((value / 10) | ((value % 10) << 8)) << (8 * at);
    let whole = pair(seconds / 3600, 1) | pair(seconds / 60 % 60, 4) | pair(seconds % 60, 7);
    let decimals =
        pair(fraction / 10_000, 10) | pair(fraction / 100 % 100, 12) | pair(fraction % 100, 14);
    let text = whole | decimals | u128::from_le_bytes(*b" 00:00:00.000000");
    let length = 16 - decimals.leading_zeros() as usize / 8;
    (text.to_le_bytes(), length.max(9))
}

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
            write_rows(array, |out, row| write!(out, "{}", values.value(row)))
        }
        Type::Integer { .. } => write_values(array, |out, value: i64| {
            out.write_str(itoa::Buffer::new().format(value))
        }),
        Type::Double => write_values(array, write_double),
        Type::Decimal { precision, scale } => write_values(array, |out, value| {
            write_decimal(out, value, precision, scale)
        }),
        Type::Date => write_values(array, |out, value| write_time(out, value, from)),
        Type::Timestamp => {
            let mut last_day = (i64::MIN, String::new());
            write_values(array, |out, micros: i64| {
                // Neighbouring rows mostly share their date.
                if last_day.0 != micros.div_euclid(DAY) {
                    last_day = (i64::MIN, String::new());
                    write_time(&mut last_day.1, micros, Type::Date)?;
                    last_day.0 = micros.div_euclid(DAY);
                }
                out.push_str(&last_day.1);
                write_time_of_day(out, micros);
                Ok(())
            })
        }
    }
}

/// A row that `write` fails on is NULL.
fn write_rows(
    array: &ArrayRef,
    mut write: impl FnMut(&mut String, usize) -> fmt::Result,
) -> ArrayRef {
    let (mut text, mut ends) = (
        String::with_capacity(8 * array.len()),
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
    Arc::new(StringArray::new(
        ends,
        text.into_bytes().into(),
        present.finish(),
    ))
}

fn write_values<T: Native>(
    array: &ArrayRef,
    mut write: impl FnMut(&mut String, T) -> fmt::Result,
) -> ArrayRef {
    let values = T::values(array);
    write_rows(array, |out, row| write(out, values[row]))
}

/// The shortest digits that read back, with DuckDB's signed two-digit exponent.
pub(in crate::expr) fn write_double(out: &mut String, value: f64) -> fmt::Result {
    if value.is_nan() {
        return out.write_str("nan");
    }
    if value == 0.0 || value.is_infinite() || (1e-4..1e16).contains(&value.abs()) {
        return out.write_str(zmij::Buffer::new().format(value));
    }
    write!(out, "{value:e}")?;
    let mark = out.rfind('e').ok_or(fmt::Error)?;
    let exponent: i32 = out[mark + 1..].parse().map_err(|_| fmt::Error)?;
    out.truncate(mark + 1);
    write!(out, "{exponent:+03}")
}

pub(in crate::expr) fn write_decimal(
    out: &mut String,
    value: i128,
    precision: u8,
    scale: u8,
) -> fmt::Result {
    let (size, unit) = (
        value.unsigned_abs(),
        decimal::power_of_ten(scale).unsigned_abs(),
    );
    if value < 0 {
        out.push('-');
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

pub(in crate::expr) fn write_time(out: &mut String, micros: i64, ty: Type) -> fmt::Result {
    write!(out, "{}", civil(micros)?.date())?;
    if ty != Type::Date {
        write_time_of_day(out, micros);
    }
    Ok(())
}

/// After a space, and with no more decimals than it needs.
#[inline]
fn write_time_of_day(out: &mut String, micros: i64) {
    let micros = micros.rem_euclid(DAY) as u64;
    let (seconds, mut fraction) = ((micros / 1_000_000) as u32, (micros % 1_000_000) as u32);
    let digit = |value: u32| char::from(b'0' + (value % 10) as u8);
    for (mark, value) in [
        (' ', seconds / 3600),
        (':', seconds / 60 % 60),
        (':', seconds % 60),
    ] {
        out.push(mark);
        out.push(digit(value / 10));
        out.push(digit(value));
    }
    if fraction > 0 {
        out.push('.');
    }
    while fraction > 0 {
        out.push(digit(fraction / 100_000));
        fraction = fraction % 100_000 * 10;
    }
}

//! Writes values as text, as `CAST` does.

use std::fmt::{self, Write};
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use chrono::{DateTime, NaiveDateTime, Timelike};

use crate::Type;
use crate::arrays::Native;
use crate::expr::decimal;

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
        Type::Date | Type::Timestamp => {
            write_values(array, |out, value| write_time(out, value, from))
        }
    }
}

/// A row that `write` fails on is NULL.
fn write_rows(array: &ArrayRef, write: impl Fn(&mut String, usize) -> fmt::Result) -> ArrayRef {
    let (mut texts, mut text) = (StringBuilder::with_capacity(array.len(), 0), String::new());
    for row in 0..array.len() {
        text.clear();
        let written = array.is_valid(row) && write(&mut text, row).is_ok();
        texts.append_option(written.then_some(&text));
    }
    Arc::new(texts.finish())
}

fn write_values<T: Native>(
    array: &ArrayRef,
    write: impl Fn(&mut String, T) -> fmt::Result,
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
        return out.write_str(ryu::Buffer::new().format(value));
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
    let time = civil(micros)?;
    if ty == Type::Date {
        return write!(out, "{}", time.date());
    }
    write!(out, "{time}")?;
    if time.nanosecond() > 0 {
        out.truncate(out.trim_end_matches('0').len());
    }
    Ok(())
}

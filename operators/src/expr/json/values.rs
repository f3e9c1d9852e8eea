//! Values of SQL's types to and from JSON.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, StringArray};

use super::scan::string;
use super::write::{quote_from, write_compact, write_double, write_quoted, write_string};
use crate::Type;
use crate::arrays::collect;
use crate::expr::cast::{fit_integer, parse_exact, write_decimal, write_time};
use crate::value::{NullableValues, ValueRef};

/// `value` is a Boolean, an integer, a time or a decimal's units.
pub fn write_exact(value: i128, ty: Type, out: &mut String) {
    let start = out.len();
    let written = match ty {
        Type::Boolean => return out.push_str(if value == 0 { "false" } else { "true" }),
        Type::Date | Type::Timestamp => {
            write_time(out, value as i64, ty).map(|()| quote_from(start, out))
        }
        // JSON needs a digit ahead of the point.
        Type::Decimal {
            scale: scale @ 1.., ..
        } => write_decimal(out, value, u8::MAX, scale).map(|()| {
            out.truncate(out.trim_end_matches('0').len());
            out.extend(out.ends_with('.').then_some('0'));
        }),
        Type::Integer { .. } => return out.push_str(itoa::Buffer::new().format(value as i64)),
        _ => return out.push_str(itoa::Buffer::new().format(value)),
    };
    if written.is_err() {
        out.truncate(start);
    }
}

/// A string as it is, and anything else as a string of its JSON.
pub fn write_text(json: &str, out: &mut String) {
    match json.starts_with('"') {
        true => write_compact(json, out),
        false => write_quoted(json, out),
    }
}

/// One row of a column, as a list would hold it.
pub(in crate::expr) fn write_value(cells: &NullableValues, ty: Type, row: usize, out: &mut String) {
    match cells.values.get(row) {
        _ if cells.is_null(row) => {}
        ValueRef::Exact(value) => write_exact(value, ty, out),
        ValueRef::Double(value) => write_double(value, out),
        ValueRef::Text(text) => match ty {
            Type::Text => write_string(text, out),
            Type::Json => write_compact(text, out),
            _ => out.push_str(text),
        },
    }
}

pub(in crate::expr) fn double(json: &str) -> Option<f64> {
    match json {
        "true" | "false" => Some(f64::from(json == "true")),
        _ => fast_float2::parse(string(json).as_deref().unwrap_or(json).trim_ascii()).ok(),
    }
}

/// As a cast from JSON reads a Boolean, an integer, a time or a decimal's units.
pub(in crate::expr) fn exact(json: &str, ty: Type) -> Option<i128> {
    if let (Type::Integer { bits }, Ok(value)) = (ty, json.parse()) {
        return fit_integer(value, bits).map(i128::from);
    }
    if let Some(text) = string(json) {
        return parse_exact(text.trim_ascii(), ty);
    }
    match (json, ty) {
        ("true", _) => parse_exact("1", ty),
        ("false", _) => parse_exact("0", ty),
        (_, Type::Boolean) => Some((double(json)? != 0.0).into()),
        (_, Type::Integer { bits }) if json.contains('.') => {
            let whole = double(json)?.round_ties_even() as i128;
            fit_integer(whole.try_into().ok()?, bits).map(i128::from)
        }
        _ => parse_exact(json, ty),
    }
}

/// An array of `values`, which are spelt as a list of `ty` would hold them.
pub(super) fn array<'a>(
    values: impl ExactSizeIterator<Item = Option<&'a str>>,
    ty: Type,
) -> ArrayRef {
    let values = values.map(|json| json.filter(|&json| json != "null"));
    match ty {
        Type::Json | Type::Nested(_) => Arc::new(StringArray::from_iter(values)),
        Type::Text => Arc::new(StringArray::from_iter(values.map(|json| string(json?)))),
        Type::Boolean => Arc::new(BooleanArray::from_iter(
            values.map(|json| Some(json? == "true")),
        )),
        Type::Double => collect(ty, values.map(|json| double(json?)), None),
        Type::Decimal { .. } => collect(ty, values.map(|json| exact(json?, ty)), None),
        _ => collect(ty, values.map(|json| Some(exact(json?, ty)? as i64)), None),
    }
}

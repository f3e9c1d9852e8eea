//! Appends JSON to a buffer, spelt as DuckDB spells it. Writing nothing stands for NULL.

use std::fmt::Write;

use super::scan::{first_value, string};
use crate::arrays::MAX_PIECE_BYTES;

/// Whether a value is short enough to keep. Lists stop growing once it is not.
pub fn fits(out: &str) -> bool {
    out.len() <= MAX_PIECE_BYTES
}

fn needs_escapes(text: &str) -> bool {
    text.bytes()
        .any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
}

pub fn write_string(text: &str, out: &mut String) {
    if needs_escapes(text) {
        out.extend(serde_json::to_string(text));
    } else {
        out.extend(["\"", text, "\""]);
    }
}

/// Makes a string of all that has been written from `start` on.
pub(in crate::expr) fn quote_from(start: usize, out: &mut String) {
    if needs_escapes(&out[start..]) {
        let text = out.split_off(start);
        write_string(&text, out);
    } else {
        out.insert(start, '"');
        out.push('"');
    }
}

/// Those that JSON lacks are strings. Zero loses its sign, as it equals the other zero.
pub fn write_double(value: f64, out: &mut String) {
    match value {
        f64::INFINITY => out.push_str("\"Infinity\""),
        f64::NEG_INFINITY => out.push_str("\"-Infinity\""),
        _ if value.is_nan() => out.push_str("\"NaN\""),
        _ => write_finite(value + 0.0, out),
    }
}

fn write_finite(value: f64, out: &mut String) {
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(value);
    if shortest.contains('e') && (1e-6..1e21).contains(&value.abs()) {
        let point = if value.abs() > 1.0 { ".0" } else { "" };
        write!(out, "{value}{point}").expect("writing to memory cannot fail");
    } else {
        out.extend(shortest.split('+'));
    }
}

/// `json` without spaces, and with the usual spelling of its numbers and escapes.
pub(super) fn write_compact(mut json: &str, out: &mut String) {
    while let Some(start) = json.find(|c| matches!(c, '"' | '-' | '0'..='9')) {
        let (signs, rest) = json.split_at(start);
        out.extend(signs.split_ascii_whitespace());
        let scalar = first_value(rest).unwrap_or(rest);
        json = &rest[scalar.len()..];
        let fraction = || {
            scalar
                .contains(['.', 'e', 'E'])
                .then(|| scalar.parse().ok())
        };
        match string(scalar) {
            Some(text) => write_string(&text, out),
            None => match fraction().flatten() {
                Some(value) if f64::is_finite(value) => write_finite(value, out),
                _ => out.push_str(if scalar == "-0" { "0" } else { scalar }),
            },
        }
    }
    out.extend(json.split_ascii_whitespace());
}

/// A string that holds `json`.
pub(super) fn write_quoted(json: &str, out: &mut String) {
    let start = out.len();
    write_compact(json, out);
    quote_from(start, out);
}

/// Adds an item to the array that `out` ends in.
pub(in crate::expr) fn write_item(out: &mut String, write: impl FnOnce(&mut String)) {
    if !fits(out) {
        return;
    }
    if !out.ends_with(['[', '{']) {
        out.push(',');
    }
    let start = out.len();
    write(out);
    if out.len() == start {
        out.push_str("null");
    }
}

pub fn write_list<T>(
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    mut write: impl FnMut(T, &mut String),
) {
    out.push('[');
    (items.into_iter()).for_each(|item| write_item(out, |out| write(item, out)));
    out.push(']');
}

/// Adds a member to the object that `out` ends in.
pub fn write_member(key: &str, out: &mut String, write: impl FnOnce(&mut String)) {
    write_item(out, |out| {
        write_string(key, out);
        out.push(':');
        write(out);
        if out.ends_with(':') {
            out.push_str("null");
        }
    });
}

/// Adds a field to the struct that `out` ends in, unless it is NULL.
pub fn write_field(name: &str, out: &mut String, write: impl FnOnce(&mut String)) {
    let start = out.len();
    write_member(name, out, write);
    if out.ends_with(":null") {
        out.truncate(start);
    }
}

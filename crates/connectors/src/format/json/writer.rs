//! Writes rows as JSON objects.

use fogline_operators::expr::json::value_length;
use fogline_operators::{Batch, Schema, Type};
use serde_json::value::RawValue;

use crate::format::values::Cells;

pub struct Encoder {
    schema: Schema,
    is_typed: bool,
    is_for_java: bool,
    /// `"name":` for each column.
    keys: Vec<Vec<u8>>,
}

impl Encoder {
    /// For rows of declared types: text stays text.
    pub fn typed(schema: Schema) -> Self {
        Encoder {
            is_typed: true,
            ..Encoder::new(schema)
        }
    }

    /// As [`typed`](Self::typed), but doubles that JSON lacks are spelt as Java reads them.
    pub fn for_java(schema: Schema) -> Self {
        Encoder {
            is_for_java: true,
            ..Encoder::typed(schema)
        }
    }

    /// For rows whose types nobody has declared: whatever reads as a number is written as one.
    pub fn new(schema: Schema) -> Self {
        let key = |name: &str| {
            let mut key = Vec::new();
            write_string(name, &mut key);
            key.push(b':');
            key
        };
        Encoder {
            keys: schema
                .columns
                .iter()
                .map(|column| key(&column.name))
                .collect(),
            schema,
            is_typed: false,
            is_for_java: false,
        }
    }

    /// One object for each row.
    pub fn encode(&self, batch: &Batch) -> Vec<Vec<u8>> {
        let columns = Cells::of_batch(&self.schema, batch);
        let mut out = Vec::new();
        let object = |row| {
            out.clear();
            out.push(b'{');
            for ((key, cells), column) in self.keys.iter().zip(&columns).zip(&self.schema.columns) {
                if out.len() > 1 {
                    out.push(b',');
                }
                out.extend_from_slice(key);
                match cells.get(row) {
                    Some(text) if column.ty.holds_json() && !self.is_for_java && is_json(text) => {
                        // Valid JSON has line ends only between its tokens.
                        out.extend(text.iter().filter(|byte| !matches!(byte, b'\n' | b'\r')))
                    }
                    Some(text) if self.is_typed && column.ty.held() == Type::Text => {
                        write_string(&String::from_utf8_lossy(text), &mut out)
                    }
                    Some(text) if column.ty == Type::Boolean => out.extend_from_slice(text),
                    Some(b"nan") if self.is_for_java => write_string("NaN", &mut out),
                    Some(b"inf") if self.is_for_java => write_string("Infinity", &mut out),
                    Some(b"-inf") if self.is_for_java => write_string("-Infinity", &mut out),
                    Some(text) => write_value(text, &mut out),
                    None => out.extend_from_slice(b"null"),
                }
            }
            out.push(b'}');
            out.clone()
        };
        (0..batch.rows()).map(object).collect()
    }
}

/// A number keeps its digits, so a receiver that wants text gets what the file had.
fn write_value(text: &[u8], out: &mut Vec<u8>) {
    match text {
        [b'-' | b'0'..=b'9', ..] if value_length(text) == Some(text.len()) => {
            out.extend_from_slice(text)
        }
        // The TLC writes `.50`, which JSON does not allow.
        [b'.', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
            out.push(b'0');
            out.extend_from_slice(text);
        }
        _ => write_string(&String::from_utf8_lossy(text), out),
    }
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(text).is_ok()
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}

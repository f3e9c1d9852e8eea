//! Writes results as CSV.

use fogline_operators::{Batch, Schema};

use crate::format::values::Cells;

pub fn write_header(schema: &Schema, out: &mut Vec<u8>) {
    write_line(
        schema
            .columns
            .iter()
            .map(|column| Some(column.name.as_bytes())),
        out,
    );
}

/// NULL is an empty field, and empty text is `""`.
pub fn write_rows(schema: &Schema, batch: &Batch, out: &mut Vec<u8>) {
    let columns = Cells::of_batch(schema, batch);
    for row in 0..batch.rows() {
        write_line(columns.iter().map(|cells| cells.get(row)), out);
    }
}

/// One row, to be shown to someone who must find out what was wrong with it.
pub fn row_text(columns: &[Cells], row: usize) -> Vec<u8> {
    let mut text = Vec::new();
    write_line(columns.iter().map(|cells| cells.get(row)), &mut text);
    text.pop();
    text
}

pub fn write_line<'a>(fields: impl IntoIterator<Item = Option<&'a [u8]>>, out: &mut Vec<u8>) {
    for (index, field) in fields.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if let Some(text) = field {
            write_field(text, out);
        }
    }
    out.push(b'\n');
}

fn write_field(text: &[u8], out: &mut Vec<u8>) {
    if !text.is_empty()
        && !text
            .iter()
            .any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r'))
    {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for &byte in text {
        if byte == b'"' {
            out.push(b'"');
        }
        out.push(byte);
    }
    out.push(b'"');
}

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
    write_rows_with(schema, batch, out, |_| ());
}

/// As [`write_rows`], and tells `ends_at` the length of `out` after each row.
pub fn write_rows_with(
    schema: &Schema,
    batch: &Batch,
    out: &mut Vec<u8>,
    mut ends_at: impl FnMut(usize),
) {
    let columns = Cells::of_batch(schema, batch);
    let is_bare = |cells: &Cells| {
        let text = cells.all();
        memchr::memchr3(b',', b'"', b'\n', text)
            .or(memchr::memchr(b'\r', text))
            .is_none()
    };
    let columns = Vec::from_iter(columns.iter().map(|cells| (cells, is_bare(cells))));
    let bytes = columns
        .iter()
        .map(|(cells, _)| cells.all().len() + batch.rows());
    out.reserve(bytes.sum());
    for row in 0..batch.rows() {
        for &(cells, is_bare) in &columns {
            match cells.get(row) {
                Some(text) if is_bare && !text.is_empty() => out.extend_from_slice(text),
                Some(text) => write_field(text, out),
                None => {}
            }
            out.push(b',');
        }
        out.truncate(out.len() - columns.len().min(1));
        out.push(b'\n');
        ends_at(out.len());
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

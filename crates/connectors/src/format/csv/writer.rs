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
    // Without an early exit the loop is vectorised.
    let is_bare =
        |cells: &Cells| !(cells.all().iter()).fold(false, |any, &byte| any | needs_quotes(byte));
    let columns = Vec::from_iter(columns.iter().map(|cells| (cells, is_bare(cells))));
    let bytes = columns
        .iter()
        .map(|(cells, _)| cells.all().len() + batch.rows());
    out.reserve(bytes.sum::<usize>() + 64);
    for row in 0..batch.rows() {
        write_fields(&columns, out, |&(cells, is_bare), out| {
            if !(is_bare && cells.append(row, out)) {
                write_field(cells.get(row), out);
            }
        });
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
    write_fields(fields, out, write_field);
}

#[inline]
fn write_fields<T>(
    fields: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    for (index, field) in fields.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(field, out);
    }
    out.push(b'\n');
}

#[inline]
fn needs_quotes(byte: u8) -> bool {
    (byte == b',') | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
}

fn write_field(text: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(text) = text else { return };
    if !text.is_empty() && !text.iter().copied().any(needs_quotes) {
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

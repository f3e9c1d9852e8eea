//! The file of a live table, which each refresh replaces as a whole.

use fogline_connectors::Lines;
use fogline_operators::{Batch, Schema};
use fogline_plan::graph::FileFormat;

use super::{Changes, parts, without_times};

pub fn contents(format: FileFormat, changes: &Changes) -> Vec<u8> {
    encode(
        format,
        &changes.query.schema,
        &without_times(&changes.replacement),
    )
}

pub(super) fn encode(format: FileFormat, schema: &Schema, rows: &[Batch]) -> Vec<u8> {
    let Some(lines) = Lines::new(format, schema) else {
        return parts::encode(schema, rows);
    };
    let mut text = lines.header();
    rows.iter()
        .for_each(|rows| lines.write(rows, &mut text, drop));
    text
}

//! The file of a live table, which each refresh replaces as a whole.

use fogline_connectors::Lines;
use fogline_plan::graph::FileFormat;

use super::{Changes, parts};

pub fn contents(format: FileFormat, changes: &Changes) -> Vec<u8> {
    let rows = Vec::from_iter(changes.replacement.iter().map(|rows| rows.columns_from(1)));
    let Some(lines) = Lines::new(format, &changes.query.schema) else {
        return parts::encode(&changes.query, &rows);
    };
    let mut text = lines.header();
    rows.iter()
        .for_each(|rows| lines.write(rows, &mut text, drop));
    text
}

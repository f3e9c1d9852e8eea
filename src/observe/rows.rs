//! Rows as the API gives them to people: as text, and not too many.

use fogline_connectors::Cells;
use fogline_operators::{Batch, Schema};
use fogline_plan::graph::Query;
use serde::Serialize;

pub const DEFAULT_ROWS: usize = 50;
const MAX_ROWS: usize = 1_000;
const MAX_VALUES: usize = 10_000;
const MAX_VALUE_BYTES: usize = 256;

/// NULL is `None`. Numbers are text too, because many JSON readers round 64-bit integers.
pub type TextRow = Vec<Option<String>>;

#[derive(Debug, Serialize)]
pub struct Rows {
    pub columns: Vec<Column>,
    /// Oldest first, or in a live table's own order.
    pub rows: Vec<TextRow>,
    /// The indexes of the rows whose windows are open, or lack some edge's rows.
    pub provisional: Vec<usize>,
    /// Those of the rows that late ones have changed.
    pub corrected: Vec<usize>,
    pub is_live_table: bool,
    /// How many rows a live table has in all.
    pub table_rows: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Column {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    numeric: bool,
}

impl Rows {
    /// None yet.
    pub fn of(query: &Query) -> Self {
        Rows {
            columns: columns(&query.schema),
            rows: Vec::new(),
            provisional: Vec::new(),
            corrected: Vec::new(),
            is_live_table: query.is_live_table,
            table_rows: None,
        }
    }
}

pub fn columns(schema: &Schema) -> Vec<Column> {
    let columns = schema.columns.iter().map(|column| Column {
        name: column.name.clone(),
        ty: column.ty.to_string(),
        numeric: column.ty.is_numeric(),
    });
    columns.collect()
}

pub fn most_rows(columns: usize) -> usize {
    (MAX_VALUES / columns.max(1)).clamp(DEFAULT_ROWS, MAX_ROWS)
}

pub fn text_rows(schema: &Schema, batch: &Batch) -> Vec<TextRow> {
    let columns = Cells::of_batch(schema, batch);
    let row = |row| columns.iter().map(move |cells| cells.get(row).map(shorten));
    (0..batch.rows())
        .map(|index| row(index).collect())
        .collect()
}

fn shorten(value: &[u8]) -> String {
    if value.len() <= MAX_VALUE_BYTES {
        return String::from_utf8_lossy(value).into_owned();
    }
    let start = String::from_utf8_lossy(&value[..MAX_VALUE_BYTES]);
    // The cut may have split a character.
    format!("{}…", start.trim_end_matches(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringArray};
    use fogline_operators::{Column, Type};
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_exact_or_visibly_cut() {
        let schema = Schema::new(vec![
            Column::new("n", Type::BIGINT),
            Column::new("s", Type::Text),
        ]);
        let numbers = Int64Array::from(vec![i64::MAX, i64::MIN, 0]);
        let texts = StringArray::from(vec![None, Some(String::new()), Some("€".repeat(100))]);
        let batch = Batch::new(vec![Arc::new(numbers), Arc::new(texts)], 3);
        let expected = json!([
            ["9223372036854775807", null],
            ["-9223372036854775808", ""],
            ["0", "€".repeat(85) + "…"],
        ]);
        assert_eq!(json!(text_rows(&schema, &batch)), expected);
    }
}

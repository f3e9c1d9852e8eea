//! The formats to which rows can be appended.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use fogline_operators::{Batch, Schema};

use crate::connectors::format::csv;
use crate::connectors::format::json::Encoder;
use crate::graph::FileFormat;

pub enum Lines {
    Csv(Schema),
    /// CSV in which no text reads as a formula.
    SpreadsheetCsv(Schema),
    Json(Box<Encoder>),
}

impl Lines {
    /// `None` for Parquet.
    pub fn new(format: FileFormat, schema: &Schema) -> Option<Self> {
        let mut schema = schema.clone();
        Some(match format {
            FileFormat::Csv { spreadsheet_safe } if spreadsheet_safe => {
                for column in &mut schema.columns {
                    column.name = defused(&column.name);
                }
                Lines::SpreadsheetCsv(schema)
            }
            FileFormat::Csv { .. } => Lines::Csv(schema),
            FileFormat::JsonLines => Lines::Json(Box::new(Encoder::typed(schema))),
            FileFormat::Parquet => return None,
        })
    }

    pub fn header(&self) -> Vec<u8> {
        let mut text = Vec::new();
        if let Lines::Csv(schema) | Lines::SpreadsheetCsv(schema) = self {
            csv::write_header(schema, &mut text);
        }
        text
    }

    pub fn rows(&self, batch: &Batch) -> Vec<u8> {
        let mut text = Vec::new();
        match self {
            Lines::Csv(schema) => csv::write_rows(schema, batch, &mut text),
            Lines::SpreadsheetCsv(schema) => {
                let columns = batch.columns().iter().map(defused_column).collect();
                csv::write_rows(schema, &Batch::new(columns, batch.rows()), &mut text);
            }
            Lines::Json(encoder) => {
                for object in encoder.encode(batch) {
                    text.extend(object);
                    text.push(b'\n');
                }
            }
        }
        text
    }
}

/// Numbers keep their minus signs.
fn defused_column(array: &ArrayRef) -> ArrayRef {
    match array.as_string_opt::<i32>() {
        Some(texts) => Arc::new(StringArray::from_iter(
            texts.iter().map(|text| text.map(defused)),
        )),
        None => array.clone(),
    }
}

/// A spreadsheet takes a cell that starts with an apostrophe as text.
fn defused(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

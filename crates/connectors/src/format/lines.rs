//! The formats to which rows can be appended.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use fogline_operators::{Batch, Schema};

use super::csv::{self, escaped};
use super::json::Encoder;
use fogline_plan::graph::{Escape, FileFormat};

pub enum Lines {
    Csv(Schema, Escape),
    Json(Box<Encoder>),
}

/// The name of the file for the results of `query`.
pub fn file_name(query: &str, format: FileFormat) -> String {
    let extension = match format {
        FileFormat::Csv(_) => "csv",
        FileFormat::JsonLines => "jsonl",
        FileFormat::Parquet => "parquet",
    };
    format!("{query}.{extension}")
}

impl Lines {
    /// `None` for Parquet.
    pub fn new(format: FileFormat, schema: &Schema) -> Option<Self> {
        let mut schema = schema.clone();
        Some(match format {
            FileFormat::Csv(escape) => {
                for column in &mut schema.columns {
                    column.name = escaped(&column.name, escape).into_owned();
                }
                Lines::Csv(schema, escape)
            }
            FileFormat::JsonLines => Lines::Json(Box::new(Encoder::typed(schema))),
            FileFormat::Parquet => return None,
        })
    }

    pub fn header(&self) -> Vec<u8> {
        let mut text = Vec::new();
        if let Lines::Csv(schema, _) = self {
            csv::write_header(schema, &mut text);
        }
        text
    }

    pub fn rows(&self, batch: &Batch) -> Vec<u8> {
        let mut text = Vec::new();
        self.write(batch, &mut text, |_| ());
        text
    }

    /// Adds the rows to `text`, and tells `ends_at` its length after each.
    pub fn write(&self, batch: &Batch, text: &mut Vec<u8>, mut ends_at: impl FnMut(usize)) {
        match self {
            Lines::Csv(schema, escape) => {
                let columns = batch.columns().iter();
                let columns = columns
                    .map(|array| escaped_column(array, *escape))
                    .collect();
                csv::write_rows_with(schema, &Batch::new(columns, batch.rows()), text, ends_at);
            }
            Lines::Json(encoder) => {
                for object in encoder.encode(batch) {
                    text.extend(object);
                    text.push(b'\n');
                    ends_at(text.len());
                }
            }
        }
    }
}

/// Numbers keep their minus signs.
fn escaped_column(array: &ArrayRef, escape: Escape) -> ArrayRef {
    let changes = |text| matches!(escaped(text, escape), Cow::Owned(_));
    match array.as_string_opt::<i32>() {
        Some(texts) if texts.iter().flatten().any(changes) => Arc::new(StringArray::from_iter(
            texts.iter().map(|text| Some(escaped(text?, escape))),
        )),
        _ => array.clone(),
    }
}

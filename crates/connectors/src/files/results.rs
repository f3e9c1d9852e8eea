//! Reads a result file back as the rows that were written to it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use fogline_operators::{Batch, Schema, Type};
use fogline_plan::graph::options::InputFormat;
use fogline_plan::graph::{ColumnDefault, FileFormat};

use super::Files;
use crate::InputError;
use crate::format::chunk::ChunkReader;
use crate::format::csv::unescaped;
use crate::format::layout::Layout;

pub struct ResultReader {
    file: Files,
    format: FileFormat,
    layout: Layout,
}

impl ResultReader {
    /// The file lacks the columns in `partition`, which has their values.
    pub fn open(
        path: &Path,
        format: FileFormat,
        schema: &Schema,
        partition: BTreeMap<usize, ColumnDefault>,
    ) -> Result<Self, InputError> {
        let is_json = format == FileFormat::JsonLines;
        let mut layout = Layout {
            schema: schema.clone(),
            defaults: partition,
            format: Some(if is_json {
                InputFormat::Json
            } else {
                InputFormat::Csv
            }),
            delimiter: Some(b','),
            is_result: true,
            ..Layout::default()
        };
        // In CSV it may have an apostrophe in front.
        for column in &mut layout.schema.columns {
            if column.ty == Type::Json && !is_json {
                column.ty = Type::Text;
            }
        }
        Ok(ResultReader {
            file: Files::open(&[path.into()], &layout)?,
            format,
            layout,
        })
    }

    /// `None` at the end.
    pub fn read(&mut self) -> Result<Option<Batch>, InputError> {
        while let Some(chunk) = self.file.read()? {
            if let Some(bad) = chunk.rejected.first() {
                let (line, reason) = (bad.origin.line(), bad.reason.escape_debug());
                return Err(InputError::Failed(format!("line {line}: {reason}")));
            }
            if !chunk.rows.is_empty() {
                let columns = 0..self.layout.schema.columns.len();
                let columns = columns.map(|index| self.restore(index, chunk.rows.column(index)));
                return Ok(Some(Batch::new(columns.collect(), chunk.rows.len())));
            }
        }
        Ok(None)
    }

    fn restore(&self, column: usize, array: &ArrayRef) -> ArrayRef {
        match (self.format, array.as_string_opt::<i32>()) {
            (FileFormat::Csv(escape), Some(texts))
                if !self.layout.defaults.contains_key(&column) =>
            {
                let texts = texts.iter().map(|text| Some(unescaped(text?, escape)));
                Arc::new(StringArray::from_iter(texts))
            }
            _ => array.clone(),
        }
    }
}

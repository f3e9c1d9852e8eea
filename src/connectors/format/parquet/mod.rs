//! Reads the declared columns of a Parquet file.

mod convert;
mod writer;

pub use writer::ParquetWriter;

use std::cell::LazyCell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};

use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk, ChunkReader};
use super::layout::Layout;
use super::rows::Origin;
use super::values::{Cells, RowsBuilder};
use crate::connectors::InputError;

pub struct ParquetReader {
    name: String,
    layout: Layout,
    names: Vec<String>,
    batches: ParquetRecordBatchReader,
    /// Where each column is in those batches.
    fields: Vec<usize>,
    input: usize,
    rows_read: u64,
}

impl ParquetReader {
    pub fn open(file: File, name: &str, input: usize, layout: &Layout) -> Result<Self, InputError> {
        // The writer's own Arrow types would only add dictionaries and other layouts to convert.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = guarded(name, || {
            ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)
        })?;
        let stored = builder.schema().fields().clone();
        let names: Vec<_> = stored
            .iter()
            .map(|field| field.name().trim().to_owned())
            .collect();
        let wanted = layout.bind(&names, name)?;
        if let Some(field) = wanted
            .iter()
            .map(|&index| &stored[index])
            .find(|field| !convert::is_supported(field.data_type()))
        {
            return Err(InputError::Usage(format!(
                "{name}: column `{}` has the type {}, which cannot be read",
                field.name(),
                field.data_type()
            )));
        }

        let mut projected = wanted.clone();
        projected.sort_unstable();
        projected.dedup();
        let fields = wanted
            .iter()
            .map(|index| projected.partition_point(|other| other < index))
            .collect();
        let mask = ProjectionMask::roots(builder.parquet_schema(), projected);
        let batch_rows = batch_rows(builder.metadata(), &mask);
        let batches = guarded(name, || {
            builder
                .with_projection(mask)
                .with_batch_size(batch_rows)
                .build()
        })?;
        Ok(ParquetReader {
            name: name.into(),
            layout: layout.clone(),
            names,
            batches,
            fields,
            input,
            rows_read: 0,
        })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    fn convert(&self, batch: &RecordBatch) -> Chunk {
        let layout = &self.layout;
        let widen = |&field: &usize| convert::widen(batch.column(field), layout.notation.timezone);
        let arrays: Vec<ArrayRef> = self.fields.iter().map(widen).collect();
        let cells = LazyCell::new(|| arrays.iter().map(Cells::untyped).collect::<Vec<_>>());

        let mut rows = RowsBuilder::new(layout, 0);
        for number in 1..=batch.num_rows() as u64 {
            rows.add_row(Origin::new(self.input, self.rows_read + number));
        }
        let mut ready = Vec::new();
        for (index, (column, array)) in layout.schema.columns.iter().zip(&arrays).enumerate() {
            let lacks_times = layout.event_time == Some(index) && array.null_count() > 0;
            ready.push(convert::directly(array, column.ty).filter(|_| !lacks_times));
            if ready[index].is_none() {
                // Going through text covers every other pair of types, and explains each failure.
                for row in 0..batch.num_rows() {
                    rows.push(row, index, cells[index].get(row), || {
                        crate::connectors::format::csv::row_text(&cells, row)
                    });
                }
            }
        }
        rows.finish_with(|index| ready[index].clone())
    }
}

impl ChunkReader for ParquetReader {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let Some(batch) = guarded(&self.name, || self.batches.next().transpose())? else {
            return Ok(None);
        };
        let chunk = self.convert(&batch);
        self.rows_read += batch.num_rows() as u64;
        Ok(Some(chunk))
    }
}

/// How many rows to decode at once, going by the row group whose rows are the longest.
fn batch_rows(file: &ParquetMetaData, mask: &ProjectionMask) -> usize {
    let row_bytes = |group: &RowGroupMetaData| {
        let columns = group.columns().iter().enumerate();
        let read = columns.filter(|&(leaf, _)| mask.leaf_included(leaf));
        let bytes = read.fold(0_i64, |sum, (_, column)| {
            // A dictionary hides the size of its text, which only newer writers record.
            let text = column.unencoded_byte_array_data_bytes().unwrap_or(0);
            sum.saturating_add(column.uncompressed_size().max(text))
        });
        usize::try_from(bytes / group.num_rows().max(1)).unwrap_or(0)
    };
    let longest = file.row_groups().iter().map(row_bytes).max();
    (BATCH_BYTES / longest.unwrap_or(0).max(1)).clamp(1, BATCH_ROWS)
}

/// The `parquet` crate answers some damaged pages with a panic.
fn guarded<T, E: std::fmt::Display>(
    name: &str,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, InputError> {
    match panic::catch_unwind(AssertUnwindSafe(read)) {
        Ok(outcome) => outcome.map_err(|error| InputError::reading(name, error)),
        Err(_) => Err(InputError::reading(name, "the file is damaged")),
    }
}

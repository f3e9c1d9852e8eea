//! Reads the declared columns of a Parquet file.

mod columns;
mod convert;
mod footer;
mod nested;
mod statistics;
mod whole;
mod writer;

pub use columns::StoredColumns;
pub use writer::ParquetWriter;

use std::cell::{LazyCell, OnceCell};
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{ArrowError, DataType};
use fogline_operators::Column;
use fogline_plan::graph::ColumnDefault;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk, ChunkReader};
use super::csv::row_text;
use super::layout::Layout;
use super::rows::Origin;
use super::values::{Cells, RowsBuilder};
use crate::InputError;
use convert::Annotation;
use footer::Footer;
use nested::Place;

pub struct ParquetReader {
    name: String,
    layout: Layout,
    names: Vec<String>,
    batches: ParquetRecordBatchReader,
    /// One for each column, unless the file lacks it.
    sources: Vec<Option<Source>>,
    /// For each column, a batch of NULLs, once that is needed.
    nulls: Vec<OnceCell<ArrayRef>>,
    input: usize,
    rows_read: u64,
    rows_expected: u64,
}

struct Source {
    place: Place,
    /// One for each of its leaf columns.
    annotations: Vec<Annotation>,
    /// No query reads it and none of its values can be bad, so it is not even decoded.
    is_skipped: bool,
}

impl Source {
    fn cells(&self, widened: &ArrayRef) -> Cells {
        self.annotations[0].cells(&self.place.ty, widened)
    }

    fn holds_text(&self) -> bool {
        use DataType::*;
        matches!(self.place.ty, Utf8 | Binary | FixedSizeBinary(_))
    }
}

impl ParquetReader {
    pub fn open(file: File, name: &str, input: usize, layout: &Layout) -> Result<Self, InputError> {
        let footer = guarded(name, || Footer::read(&file))?;
        let roots = footer.metadata.schema().fields();
        let names = nested::names(roots);
        let source = |(index, column): (usize, &Column)| {
            let place = match Place::of(column, layout, roots) {
                Some(place) => place,
                None if layout.defaults.contains_key(&index) => return Ok(None),
                None => return Err(layout.lacks(column, &names, name)),
            };
            let is_readable = convert::is_supported(&place.ty)
                || (column.ty.holds_json() && nested::is_readable(&place.ty));
            match footer.annotations.get(place.leaves()).map(<[_]>::to_vec) {
                Some(annotations) if is_readable => {
                    let is_skipped = layout.is_unread(index)
                        && !place.ty.is_nested()
                        && matches!(annotations[..], [Annotation::None])
                        && statistics::always_fits(footer.metadata.metadata(), &place, column.ty);
                    Ok(Some(Source {
                        place,
                        annotations,
                        is_skipped,
                    }))
                }
                _ => Err(unreadable(name, &column.name, &place.ty)),
            }
        };
        let sources = layout.schema.columns.iter().enumerate().map(source);
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        if let Some(column) = layout
            .fields()
            .next()
            .filter(|_| sources.iter().all(Option::is_none))
        {
            return Err(layout.lacks(column, &names, name));
        }

        let decoded = sources.iter().flatten().filter(|source| !source.is_skipped);
        let leaves = decoded.flat_map(|Source { place, .. }| {
            place.key_leaves.iter().copied().chain(place.leaves())
        });
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer.metadata);
        let batches = guarded(name, || {
            let mask = ProjectionMask::leaves(builder.parquet_schema(), leaves);
            let batch_rows = batch_rows(builder.metadata(), &mask);
            builder
                .with_projection(mask)
                .with_batch_size(batch_rows)
                .build()
        })?;
        Ok(ParquetReader {
            nulls: vec![OnceCell::new(); sources.len()],
            name: name.into(),
            layout: layout.clone(),
            names,
            batches,
            sources,
            input,
            rows_read: 0,
            rows_expected: footer.rows,
        })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    fn convert(&self, batch: &RecordBatch) -> Result<Chunk, ArrowError> {
        let layout = &self.layout;
        let widen = |(index, source): (usize, &Option<Source>)| {
            let Some(Source {
                place,
                annotations,
                is_skipped: false,
            }) = source
            else {
                let nulls = || new_null_array(&layout.schema.columns[index].ty.arrow(), BATCH_ROWS);
                return Ok(self.nulls[index]
                    .get_or_init(nulls)
                    .slice(0, batch.num_rows()));
            };
            let zone = layout.notation.timezone;
            match place.ty.is_nested() {
                true => whole::to_json(&place.values(batch)?, annotations, zone),
                false => Ok(convert::widen(&place.values(batch)?, &annotations[0], zone)),
            }
        };
        let arrays = self.sources.iter().enumerate().map(widen);
        let arrays = arrays.collect::<Result<Vec<_>, ArrowError>>()?;
        let cells = LazyCell::new(|| {
            let columns = self.sources.iter().zip(&arrays);
            Vec::from_iter(columns.map(|(source, array)| match source {
                Some(source) if !source.is_skipped => source.cells(array),
                _ => Cells::untyped(array),
            }))
        });

        let mut rows = RowsBuilder::new(layout, 0);
        rows.add_rows(Origin::new(self.input, self.rows_read + 1).and_following(batch.num_rows()));
        let mut ready = Vec::new();
        for (index, (column, array)) in layout.schema.columns.iter().zip(&arrays).enumerate() {
            let Some(source) = &self.sources[index] else {
                ready.push(None);
                for row in 0..batch.num_rows() {
                    rows.push_absent(row, index, || row_text(&cells, row));
                }
                continue;
            };
            if source.is_skipped {
                ready.push(Some(array.clone()));
                continue;
            }
            let needs_times = layout.event_time == Some(index)
                || layout.defaults.get(&index) == Some(&ColumnDefault::Now);
            let lacks_times = needs_times && array.null_count() > 0;
            ready.push(convert::directly(array, column.ty).filter(|_| !lacks_times));
            if ready[index].is_some() {
                continue;
            }
            // Going through text covers every other pair of types, and explains each failure.
            for row in 0..batch.num_rows() {
                let (value, whole) = (cells[index].get(row), || row_text(&cells, row));
                if convert::is_out_of_range(array, row) {
                    rows.push_bad(row, index, "the time is outside the years 1 to 9999", whole);
                } else if source.holds_text() {
                    rows.push(row, index, value, whole);
                } else {
                    rows.push_typed(row, index, value, whole);
                }
            }
        }
        Ok(rows.finish_with(|index| ready[index].clone()))
    }
}

impl ChunkReader for ParquetReader {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let Some(batch) = guarded(&self.name, || self.batches.next().transpose())? else {
            let (read, expected) = (self.rows_read, self.rows_expected);
            if read != expected {
                let why = format!("the file is damaged: it has {read} rows, but lists {expected}");
                return Err(InputError::reading(&self.name, why));
            }
            return Ok(None);
        };
        let chunk = guarded(&self.name, || self.convert(&batch))?;
        self.rows_read += batch.num_rows() as u64;
        Ok(Some(chunk))
    }
}

fn unreadable(file: &str, column: &str, ty: &DataType) -> InputError {
    InputError::Usage(match nested::example_path(ty) {
        Some(path) => format!(
            "{file}: column `{column}` is nested\nhelp: declare a value inside it, such as \"{column}{path}\", or declare it as JSON, a list or a struct"
        ),
        None => format!("{file}: column `{column}` has the type {ty}, which cannot be read"),
    })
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

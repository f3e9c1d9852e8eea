//! Writes results as Parquet.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef};
use fogline_operators::{Batch, Column, DAY, Schema, Type};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

/// A row group is held in memory until it is this large.
const ROW_GROUP_BYTES: usize = 32 << 20;

pub struct ParquetWriter<W: Write + Send> {
    writer: ArrowWriter<W>,
    schema: SchemaRef,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(out: W, schema: &Schema) -> io::Result<Self> {
        let field = |column: &Column| {
            let ty = match column.ty {
                Type::Date => DataType::Date32,
                ty => ty.arrow(),
            };
            Field::new(&column.name, ty, true)
        };
        let fields: Vec<_> = schema.columns.iter().map(field).collect();
        let schema = Arc::new(arrow_schema::Schema::new(fields));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        Ok(ParquetWriter {
            writer: ArrowWriter::try_new(out, schema.clone(), Some(properties.build()))?,
            schema,
        })
    }

    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let columns = self.schema.fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, array)| match field.data_type() {
            DataType::Date32 => days(array),
            _ => array.clone(),
        });
        let batch = RecordBatch::try_new(self.schema.clone(), columns.collect());
        self.writer.write(&batch.map_err(io::Error::other)?)?;
        if self.writer.memory_size() >= ROW_GROUP_BYTES {
            self.writer.flush()?;
        }
        Ok(())
    }

    /// Only now is the file readable.
    pub fn finish(self) -> io::Result<W> {
        Ok(self.writer.into_inner()?)
    }
}

fn days(midnights: &ArrayRef) -> ArrayRef {
    let midnights = midnights.as_primitive::<TimestampMicrosecondType>();
    Arc::new(midnights.unary::<_, Date32Type>(|micros| micros.div_euclid(DAY) as i32))
}

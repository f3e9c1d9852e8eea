//! Reads a file's footer, and corrects what would make the `parquet` crate misread its rows.

use std::fs::File;
use std::sync::Arc;

use arrow_schema::DataType;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::convert::Annotation;

pub struct Footer {
    pub metadata: ArrowReaderMetadata,
    /// By the row groups' own counts, as some writers leave the file's total at 0.
    pub rows: u64,
    /// One for each leaf column.
    pub annotations: Vec<Annotation>,
}

impl Footer {
    pub fn read(file: &File) -> Result<Footer> {
        let stored = ParquetMetaDataReader::new().parse_and_finish(file)?;
        let mut counts = stored.row_groups().iter().map(|group| group.num_rows());
        let rows = counts
            .try_fold(0_i64, |sum, rows| {
                sum.checked_add(rows).filter(|_| rows >= 0)
            })
            .ok_or_else(|| ParquetError::General("a row count is out of range".into()))?;

        let about = stored.file_metadata();
        let annotations = annotations(about);
        let schema = SchemaDescriptor::new(with_raw_int96(&about.schema_descr().root_schema_ptr()));
        // The total caps the size of a batch. The writer's Arrow schema is left out, since it would
        // only add dictionaries and other layouts to convert.
        let about = FileMetaData::new(
            about.version(),
            rows.max(1),
            None,
            None,
            schema.into(),
            None,
        );
        let corrected = ParquetMetaData::new(about, stored.into_builder().take_row_groups());
        Ok(Footer {
            metadata: ArrowReaderMetadata::try_new(corrected.into(), ArrowReaderOptions::new())?,
            rows: rows.unsigned_abs(),
            annotations,
        })
    }
}

/// The crate's own conversion of INT96 wraps round, so it is asked for the twelve bytes instead.
fn with_raw_int96(ty: &TypePtr) -> TypePtr {
    let mut ty = Type::clone(ty);
    match &mut ty {
        Type::GroupType { fields, .. } => *fields = fields.iter().map(with_raw_int96).collect(),
        Type::PrimitiveType {
            physical_type: physical @ Physical::INT96,
            type_length,
            ..
        } => (*physical, *type_length) = (Physical::FIXED_LEN_BYTE_ARRAY, 12),
        Type::PrimitiveType { .. } => {}
    }
    Arc::new(ty)
}

fn annotations(file: &FileMetaData) -> Vec<Annotation> {
    let columns = file.schema_descr().columns();
    let written = arrow_leaves(file).filter(|leaves| leaves.len() == columns.len());
    let annotation = |(leaf, column): (usize, &ColumnDescPtr)| {
        let written = written.as_ref().map(|leaves| &leaves[leaf]);
        match (column.physical_type(), column.logical_type_ref(), written) {
            (Physical::INT96, ..) => Annotation::Int96,
            (_, Some(LogicalType::Uuid), _) => Annotation::Uuid,
            (Physical::INT64, None, Some(ty @ (DataType::Timestamp(..) | DataType::Date64)))
            | (Physical::INT32, None, Some(ty @ DataType::Time32(_))) => {
                Annotation::Temporal(ty.clone())
            }
            _ => Annotation::None,
        }
    };
    columns.iter().enumerate().map(annotation).collect()
}

/// The type of each leaf column in the Arrow schema that the writer may have left.
fn arrow_leaves(file: &FileMetaData) -> Option<Vec<DataType>> {
    let schema = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()).ok()?;
    let mut leaves = Vec::new();
    schema.fields().filter_leaves(|_, field| {
        leaves.push(match field.data_type() {
            DataType::Dictionary(_, values) => DataType::clone(values),
            ty => ty.clone(),
        });
        false
    });
    Some(leaves)
}

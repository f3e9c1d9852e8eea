//! Values as text, spelt as `CAST(value AS VARCHAR)` spells them.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_schema::DataType;
use fogline_operators::expr::to_text;
use fogline_operators::{Batch, Schema, Type};

/// The text of each value in one column.
pub struct Cells(BinaryArray);

impl Cells {
    /// One for each column of `schema`. Further columns of `batch` are left out.
    pub fn of_batch(schema: &Schema, batch: &Batch) -> Vec<Self> {
        let columns = schema.columns.iter().zip(batch.columns());
        columns
            .map(|(column, array)| Cells::new(array, column.ty))
            .collect()
    }

    /// For an array of any [`Type`]. Without the type, a date shows its midnight.
    pub fn untyped(array: &ArrayRef) -> Self {
        let ty = match *array.data_type() {
            DataType::Boolean => Type::Boolean,
            DataType::Int64 => Type::BIGINT,
            DataType::Float64 => Type::Double,
            DataType::Decimal128(precision, scale) => Type::Decimal {
                precision,
                scale: scale as u8,
            },
            DataType::Timestamp(..) => Type::Timestamp,
            _ => Type::Text,
        };
        Cells::new(array, ty)
    }

    pub fn new(array: &ArrayRef, ty: Type) -> Self {
        let texts = to_text(array, ty);
        match texts.as_string_opt::<i32>() {
            Some(texts) => Cells(texts.clone().into()),
            None => Cells(texts.as_binary().clone()),
        }
    }

    /// The text of all its values, with nothing between them.
    pub fn all(&self) -> &[u8] {
        let offsets = self.0.value_offsets();
        &self.0.value_data()[offsets[0] as usize..offsets[self.0.len()] as usize]
    }

    /// Appends the text of `row`, and tells whether there was any.
    #[inline]
    pub fn append(&self, row: usize, out: &mut Vec<u8>) -> bool {
        let (text, offsets) = (self.0.value_data(), &self.0.value_offsets()[row..row + 2]);
        let (start, end) = (offsets[0] as usize, offsets[1] as usize);
        if start == end || self.0.is_null(row) {
            return false;
        }
        // A copy of a fixed length needs no call.
        match text[start..].first_chunk::<32>() {
            Some(window) if end - start <= window.len() => {
                let length = out.len() + end - start;
                out.extend_from_slice(window);
                out.truncate(length);
            }
            _ => out.extend_from_slice(&text[start..end]),
        }
        true
    }

    /// `None` for NULL.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        self.0.is_valid(row).then(|| self.0.value(row))
    }
}

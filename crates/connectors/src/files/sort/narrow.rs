//! Keeps the columns that no query reads out of a sort. They come back as NULLs.

use arrow_array::new_null_array;
use fogline_operators::{Batch, Schema};

use crate::InputError;
use crate::format::chunk::{Chunk, ChunkReader};
use crate::format::rows::Rows;

/// `kept` is in rising order.
pub fn narrow(source: Box<dyn ChunkReader>, kept: Vec<usize>) -> Box<dyn ChunkReader> {
    let change = move |batch: &Batch| {
        let origins = batch.columns().len() - 1;
        batch.select(&[&kept[..], &[origins]].concat())
    };
    Box::new(Changed { source, change })
}

/// Undoes [`narrow`].
pub fn widen(
    source: Box<dyn ChunkReader>,
    kept: Vec<usize>,
    schema: Schema,
) -> Box<dyn ChunkReader> {
    let change = move |batch: &Batch| {
        let declared = schema.columns.iter().enumerate();
        let columns = declared.map(|(index, column)| match kept.binary_search(&index) {
            Ok(place) => batch.columns()[place].clone(),
            Err(_) => new_null_array(&column.ty.arrow(), batch.rows()),
        });
        let origins = batch.columns().last().cloned();
        Batch::new(columns.chain(origins).collect(), batch.rows())
    };
    Box::new(Changed { source, change })
}

struct Changed<F> {
    source: Box<dyn ChunkReader>,
    change: F,
}

impl<F: Fn(&Batch) -> Batch + Send> ChunkReader for Changed<F> {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut chunk = self.source.read()?;
        if let Some(chunk) = chunk.as_mut().filter(|chunk| !chunk.rows.is_empty()) {
            chunk.rows = Rows::from_batch((self.change)(chunk.rows.with_origins()));
        }
        Ok(chunk)
    }
}

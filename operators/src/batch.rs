//! The unit of data between operators.

use arrow_array::{ArrayRef, new_empty_array};
use arrow_select::concat::concat;

use crate::{OperatorError, Schema};

/// Some rows, column by column. Cloning shares the arrays.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    columns: Vec<ArrayRef>,
    // Kept apart from the arrays because `count(*)` needs rows but no columns.
    rows: usize,
}

impl Batch {
    /// Every array must hold `rows` values.
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        assert!(
            columns.iter().all(|column| column.len() == rows),
            "ragged batch"
        );
        Batch { columns, rows }
    }

    pub fn empty(schema: &Schema) -> Self {
        let columns = schema
            .columns
            .iter()
            .map(|column| new_empty_array(&column.ty.arrow()));
        Batch::new(columns.collect(), 0)
    }

    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The `rows` rows from `offset` on, without copying.
    pub fn slice(&self, offset: usize, rows: usize) -> Batch {
        let columns = self.columns.iter().map(|column| column.slice(offset, rows));
        Batch::new(columns.collect(), rows)
    }

    /// Slices of at most `rows` rows each.
    pub fn chunks(&self, rows: usize) -> impl Iterator<Item = Batch> + '_ {
        (0..self.rows)
            .step_by(rows)
            .map(move |offset| self.slice(offset, rows.min(self.rows - offset)))
    }

    /// The rows of `batches`, which must share a schema, or `None` if there are no batches.
    pub fn concat(batches: &[Batch]) -> Result<Option<Batch>, OperatorError> {
        let [first, _, ..] = batches else {
            return Ok(batches.first().cloned());
        };
        let columns = (0..first.columns.len()).map(|index| {
            let parts: Vec<_> = batches.iter().map(|batch| &*batch.columns[index]).collect();
            concat(&parts)
        });
        let rows = batches.iter().map(Batch::rows).sum();
        Ok(Some(Batch::new(columns.collect::<Result<_, _>>()?, rows)))
    }
}

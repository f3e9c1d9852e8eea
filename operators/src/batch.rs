//! The unit of data between operators.

use arrow_array::{ArrayRef, new_empty_array};

use crate::Schema;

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
}

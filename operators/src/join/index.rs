//! The right side of a join, by key.

use arrow_array::{Array, ArrayRef};

use super::Condition;
use crate::aggregate::Keys;
use crate::expr::{Expr, evaluate_all};
use crate::{Batch, OperatorError};

pub(super) struct Index {
    rows: Batch,
    keys: Keys,
    rows_by_key: Vec<Vec<usize>>,
}

impl Index {
    pub(super) fn new(
        rows: Batch,
        condition: &Condition,
        failures: &mut u64,
    ) -> Result<Index, OperatorError> {
        let columns = evaluate_all(&condition.right_keys, &rows, failures)?;
        let mut keys = Keys::new(condition.right_keys.iter().map(Expr::ty));
        let groups = keys.assign(&columns, rows.rows());
        let mut rows_by_key = vec![Vec::new(); keys.len()];
        for (row, group) in groups.into_iter().enumerate() {
            // NULL equals nothing.
            if columns.iter().all(|column| column.is_valid(row)) {
                rows_by_key[group].push(row);
            }
        }
        Ok(Index {
            rows,
            keys,
            rows_by_key,
        })
    }

    pub(super) fn rows(&self) -> &Batch {
        &self.rows
    }

    /// The group of each of `rows` keys, if the index has it.
    pub(super) fn find(&self, keys: &[ArrayRef], rows: usize) -> Vec<Option<usize>> {
        self.keys.find(keys, rows)
    }

    pub(super) fn rows_in(&self, group: usize) -> &[usize] {
        &self.rows_by_key[group]
    }

    pub(super) fn bytes(&self) -> usize {
        self.keys.bytes() + self.rows.bytes() + size_of_val(&self.rows_by_key[..])
    }
}

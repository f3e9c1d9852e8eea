//! Passes on the rows of all its inputs.

use crate::{Batch, Operator, OperatorError, Output};

#[derive(Clone, Debug)]
pub struct Union {
    /// For each input, the columns to pass on.
    pub columns: Vec<Vec<usize>>,
}

impl Operator for Union {
    fn push(&mut self, input: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        out.emit(batch.select(&self.columns[input]));
        Ok(())
    }
}

//! Computes new columns from each row.

use crate::expr::{Expr, evaluate_all, evaluate_piece};
use crate::{Batch, Operator, OperatorError, Output};

#[derive(Clone, Debug)]
pub struct Project {
    pub columns: Vec<Expr>,
}

impl Project {
    pub(crate) fn apply(&self, batch: &Batch, failures: &mut u64) -> Result<Batch, OperatorError> {
        let columns = evaluate_all(&self.columns, batch, failures)?;
        Ok(Batch::new(columns, batch.rows()))
    }
}

impl Operator for Project {
    fn push(&mut self, _: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let columns = evaluate_piece(&self.columns, batch, &mut out.failures)?;
        out.emit(Batch::new(columns, batch.rows()));
        Ok(())
    }
}

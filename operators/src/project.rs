//! Computes new columns from each row.

use crate::expr::{Expr, evaluate_all};
use crate::{Batch, Operator, OperatorError, Output};

#[derive(Clone, Debug)]
pub struct Project {
    pub columns: Vec<Expr>,
}

impl Operator for Project {
    fn push(&mut self, _: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let columns = evaluate_all(&self.columns, batch, &mut out.failures)?;
        out.emit(Batch::new(columns, batch.rows()));
        Ok(())
    }
}

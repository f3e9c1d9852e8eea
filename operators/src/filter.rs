//! Keeps the rows for which a predicate is true.

use arrow_array::{ArrayRef, BooleanArray};
use arrow_select::filter::FilterBuilder;

use crate::arrays::rows_that_are;
use crate::expr::{Expr, evaluate_piece};
use crate::{Batch, Operator, OperatorError, Output};

#[derive(Clone, Debug)]
pub struct Filter {
    pub predicate: Expr,
    /// The columns to pass on. Dropping the others here saves copying them.
    pub keep: Vec<usize>,
}

impl Filter {
    pub(crate) fn apply(&self, batch: &Batch, failures: &mut u64) -> Result<Batch, OperatorError> {
        self.select(batch, &self.predicate.evaluate(batch, failures)?)
    }

    fn select(&self, batch: &Batch, verdicts: &ArrayRef) -> Result<Batch, OperatorError> {
        let passing = BooleanArray::new(rows_that_are(true, verdicts), None);
        let selection = FilterBuilder::new(&passing).optimize().build();
        let columns = self
            .keep
            .iter()
            .map(|&index| selection.filter(&batch.columns()[index]));
        Ok(Batch::new(
            columns.collect::<Result<_, _>>()?,
            selection.count(),
        ))
    }
}

impl Operator for Filter {
    fn push(&mut self, _: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let verdicts = evaluate_piece([&self.predicate], batch, &mut out.failures)?;
        out.emit(self.select(batch, &verdicts[0])?);
        Ok(())
    }
}

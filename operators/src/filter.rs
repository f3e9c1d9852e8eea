//! Keeps the rows for which a predicate is true.

use arrow_array::BooleanArray;
use arrow_select::filter::FilterBuilder;

use crate::arrays::rows_that_are;
use crate::expr::Expr;
use crate::{Batch, Operator, OperatorError, Output};

#[derive(Clone, Debug)]
pub struct Filter {
    pub predicate: Expr,
    /// The columns to pass on. Dropping the others here saves copying them.
    pub keep: Vec<usize>,
}

impl Filter {
    pub(crate) fn apply(&self, batch: &Batch, failures: &mut u64) -> Result<Batch, OperatorError> {
        let verdicts = self.predicate.evaluate(batch, failures)?;
        let passing = BooleanArray::new(rows_that_are(true, &verdicts), None);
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
        let rows = self.apply(batch, &mut out.failures)?;
        out.emit(rows);
        Ok(())
    }
}

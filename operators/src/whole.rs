//! An aggregate that is not split, because it reads sessions or the results of other windows.

use std::sync::Arc;

use crate::aggregate::Aggregation;
use crate::{Batch, Operator, OperatorError, Output, Partial, State, merging};

/// A partial that is flushed into its merge after every batch.
pub struct WholeAggregate {
    partial: Partial,
    merge: Box<dyn Operator>,
}

impl WholeAggregate {
    pub fn new(aggregation: Arc<Aggregation>) -> Self {
        WholeAggregate {
            partial: Partial::new(aggregation.clone()),
            merge: merging(aggregation),
        }
    }
}

impl Operator for WholeAggregate {
    fn push(&mut self, input: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let rows = self.partial.evaluate(batch, &mut out.failures)?;
        self.partial.add(&rows)?;
        self.partial
            .flush()
            .map_or(Ok(()), |states| self.merge.push(input, &states, out))
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        self.merge.advance(watermark, out)
    }

    fn expect_end(&mut self) {
        self.merge.expect_end();
    }

    fn resume(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        self.merge.resume(out)
    }

    fn snapshot(&self) -> Option<State> {
        self.merge.snapshot()
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        self.merge.restore(state)
    }

    fn start_after(&mut self, seen: i64) {
        self.merge.start_after(seen);
    }

    fn closed(&self) -> i64 {
        self.merge.closed()
    }

    fn next_due(&self) -> i64 {
        self.merge.next_due()
    }

    fn state_bytes(&self) -> usize {
        self.merge.state_bytes()
    }
}

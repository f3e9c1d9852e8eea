//! Joins each row with a small static table, which needs no other row of the stream.

use super::Condition;
use super::index::Index;
use crate::{Batch, Operator, OperatorError, Output};

/// The plan of a [`LookupJoin`].
#[derive(Clone, Debug)]
pub struct Lookup {
    pub table: String,
    pub condition: Condition,
    /// The columns of each pair to pass on, in rising order.
    pub keep: Vec<usize>,
}

pub struct LookupJoin {
    plan: Lookup,
    index: Index,
}

impl LookupJoin {
    pub fn new(plan: Lookup, table: Batch) -> Result<Self, OperatorError> {
        // Every replica builds the index, so its failures would be counted many times over.
        let index = Index::new(table, &plan.condition, &mut 0)?;
        Ok(LookupJoin { plan, index })
    }
}

impl Operator for LookupJoin {
    fn push(&mut self, _: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        self.index
            .join(batch, &self.plan.condition, &self.plan.keep, out)
    }

    fn state_bytes(&self) -> usize {
        self.index.bytes()
    }
}

//! Joins each row with a small static table, which needs no other row of the stream.

use std::sync::Arc;

use super::Condition;
use super::index::Index;
use super::probe::Probe;
use crate::expr::evaluate_piece;
use crate::{Batch, Filter, Operator, OperatorError, Output, Project};

/// The plan of a [`LookupJoin`].
#[derive(Clone, Debug)]
pub struct Lookup {
    pub table: String,
    /// What a view or a subquery does to the table first.
    pub view: Vec<ViewStep>,
    pub condition: Condition,
    /// The columns of each pair to pass on, the stream's before the table's.
    pub keep: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum ViewStep {
    Filter(Filter),
    Project(Project),
}

pub struct LookupJoin {
    plan: Lookup,
    index: Arc<Index>,
    /// Of the last batch, until all its pairs are out.
    probe: Option<Probe>,
}

impl LookupJoin {
    pub fn new(plan: Lookup, mut table: Batch) -> Result<Self, OperatorError> {
        // Every replica builds the index, so its failures would be counted many times over.
        for step in &plan.view {
            table = match step {
                ViewStep::Filter(filter) => filter.apply(&table, &mut 0)?,
                ViewStep::Project(project) => project.apply(&table, &mut 0)?,
            };
        }
        let index = Index::new(table, &plan.condition, &mut 0)?.into();
        Ok(LookupJoin {
            plan,
            index,
            probe: None,
        })
    }
}

impl Operator for LookupJoin {
    fn push(&mut self, _: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let condition = &self.plan.condition;
        let keys = evaluate_piece(&condition.left_keys, batch, &mut out.failures)?;
        self.probe = Some(Probe::new(
            self.index.clone(),
            batch.clone(),
            &keys,
            condition,
        ));
        self.resume(out)
    }

    fn resume(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        if let Some(probe) = self.probe.take() {
            self.probe = probe.emit_piece(&self.plan.condition, &self.plan.keep, out)?;
        }
        out.has_more = self.probe.is_some();
        Ok(())
    }

    fn share(&self) -> Option<Box<dyn Operator>> {
        Some(Box::new(LookupJoin {
            plan: self.plan.clone(),
            index: self.index.clone(),
            probe: None,
        }))
    }

    fn state_bytes(&self) -> usize {
        self.index.bytes()
    }
}

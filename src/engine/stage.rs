//! Turns planned operators into running ones, and guards what enters them.

use std::collections::BTreeMap;

use fogline_operators::{Batch, Merge, Operator, OperatorError, Partial};

use super::EngineError;
use crate::graph::{Job, OpId, Step};

/// The whole of each lookup table, by name.
pub type Lookups = BTreeMap<String, Batch>;

pub(super) enum Stage {
    Source,
    Operator(Box<dyn Operator>),
    Partial(Box<Partial>),
    /// With the index of its query.
    Sink(usize),
}

/// New instances of the operators `ops`.
pub(super) fn instantiate(
    job: &Job,
    ops: impl Iterator<Item = OpId>,
    lookups: &Lookups,
) -> Result<Vec<Stage>, EngineError> {
    for table in job.tables() {
        if lookups
            .get(&table.name)
            .is_some_and(|rows| !table.schema.describes(rows))
        {
            return Err(EngineError::WrongColumns(table.name.clone()));
        }
    }
    let stages = ops.map(|op| match &job.node(op).step {
        Step::Source { .. } => Stage::Source,
        Step::Filter(filter) => Stage::Operator(Box::new(filter.clone())),
        Step::Project(project) => Stage::Operator(Box::new(project.clone())),
        Step::Partial(aggregation) => Stage::Partial(Box::new(Partial::new(aggregation.clone()))),
        Step::Merge(aggregation) => Stage::Operator(Box::new(Merge::new(aggregation.clone()))),
        Step::Sink { query, .. } => Stage::Sink(*query),
    });
    Ok(stages.collect())
}

/// Operators trust their input's columns, so every batch from outside passes here first.
pub(super) fn check_output(job: &Job, op: OpId, batch: &Batch) -> Result<(), EngineError> {
    if job.schema(op).describes(batch) {
        return Ok(());
    }
    Err(EngineError::WrongColumns(job.describe(op)))
}

/// Names `op` in its error.
pub(super) fn blame(job: &Job, op: OpId) -> impl Fn(OperatorError) -> EngineError {
    move |cause| EngineError::Operator {
        operator: job.describe(op),
        cause,
    }
}

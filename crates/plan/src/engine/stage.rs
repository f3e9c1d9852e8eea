//! Turns planned operators into running ones, and guards what enters them.

use std::collections::BTreeMap;

use fogline_operators::join::LookupJoin;
use fogline_operators::over::Over;
use fogline_operators::{Batch, Operator, OperatorError, Partial, Unnest, WholeAggregate, merging};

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
    /// It is another unit's, or only stopped queries needed it.
    Absent,
}

impl Stage {
    /// A second instance, if this one's memory can serve both.
    pub(super) fn share(&self) -> Option<Stage> {
        match self {
            Stage::Operator(operator) => operator.share().map(Stage::Operator),
            _ => None,
        }
    }
}

pub(super) fn check_lookups(job: &Job, lookups: &Lookups) -> Result<(), EngineError> {
    for table in job.tables() {
        if lookups
            .get(&table.name)
            .is_some_and(|rows| !table.schema.describes(rows))
        {
            return Err(EngineError::WrongColumns(table.name.clone()));
        }
    }
    Ok(())
}

/// A new instance of `op`, which performs `step`.
pub(super) fn stage(
    job: &Job,
    op: OpId,
    step: &Step,
    lookups: &Lookups,
) -> Result<Stage, EngineError> {
    Ok(Stage::Operator(match step {
        Step::Source { .. } => return Ok(Stage::Source),
        Step::Partial(aggregation) => {
            return Ok(Stage::Partial(Box::new(Partial::new(aggregation.clone()))));
        }
        Step::Sink { query, .. } => return Ok(Stage::Sink(*query)),
        Step::Filter(filter) => Box::new(filter.clone()),
        Step::Project(project) => Box::new(project.clone()),
        Step::Union(union) => Box::new(union.clone()),
        Step::Unnest(unnest) => Box::new(Unnest::new(unnest.clone())),
        Step::Lookup(lookup) => {
            let rows = lookups
                .get(&lookup.table)
                .ok_or_else(|| EngineError::MissingLookup(lookup.table.clone()))?;
            Box::new(LookupJoin::new(lookup.clone(), rows.clone()).map_err(blame(job, op))?)
        }
        Step::Merge(aggregation) => merging(aggregation.clone()),
        Step::Aggregate(aggregation) => Box::new(WholeAggregate::new(aggregation.clone())),
        Step::Join(pairing) => pairing.clone().start(),
        Step::Over(ordered) => Box::new(Over::new(ordered.clone())),
    }))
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

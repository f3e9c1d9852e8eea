//! The operators of G as plans: what each computes, without any state.

use std::sync::Arc;
use std::time::Duration;

use fogline_operators::aggregate::{AggregateCall, Aggregation};
use fogline_operators::expr::Expr;
use fogline_operators::{Filter, Project, Schema};

use super::{GrepRole, OpId, TableKey};
use crate::units::format_duration;

#[derive(Clone, Debug)]
pub struct Node {
    /// A stable hash of what the operator computes from the sources on. Other queries, aliases and
    /// pruning do not change it, so it finds the operator's state again after an edit of the job.
    pub id: u64,
    pub step: Step,
    pub inputs: Vec<OpId>,
    /// Of its output.
    pub schema: Schema,
}

#[derive(Clone, Debug)]
pub enum Step {
    Source { table: TableKey, name: String },
    Filter(Filter),
    Project(Project),
    Partial(Arc<Aggregation>),
    Merge(Arc<Aggregation>),
    Sink { query: usize, name: String },
}

impl Step {
    pub fn kind(&self) -> &'static str {
        match self {
            Step::Source { .. } => "source",
            Step::Filter(_) => "filter",
            Step::Project(_) => "project",
            Step::Partial(_) => "partial",
            Step::Merge(_) => "merge",
            Step::Sink { .. } => "sink",
        }
    }

    /// `None` unless the step is correct on a share of the stream.
    pub fn grep_role(&self) -> Option<GrepRole> {
        match self {
            Step::Source { .. } => Some(GrepRole::Source),
            Step::Filter(_) | Step::Project(_) => Some(GrepRole::Stateless),
            Step::Partial(_) => Some(GrepRole::Partial),
            Step::Merge(_) | Step::Sink { .. } => None,
        }
    }

    /// Whether a checkpoint holds state for it.
    pub fn is_checkpointed(&self) -> bool {
        matches!(self, Step::Merge(_))
    }

    /// Text that is equal for two steps only if they do the same to the same input.
    pub(super) fn signature(&self) -> String {
        let details = match self {
            Step::Source { table, .. } => table.to_string(),
            Step::Filter(filter) => format!(
                "{} {}",
                filter.predicate.signature(),
                list(&filter.keep, usize::to_string)
            ),
            Step::Project(project) => list(&project.columns, Expr::signature),
            Step::Partial(aggregation) | Step::Merge(aggregation) => {
                let Aggregation {
                    window,
                    time,
                    keys,
                    calls,
                } = &**aggregation;
                let calls = list(calls, |call| {
                    format!("{}({})", call.name(), list(&call.args, Expr::signature))
                });
                format!(
                    "{} {} [{}] [{calls}]",
                    window.size(),
                    time.signature(),
                    list(keys, Expr::signature)
                )
            }
            Step::Sink { name, .. } => name.clone(),
        };
        format!("{} {details}", self.kind())
    }
}

impl Node {
    /// What it does, for people. `input` is the schema of its first input.
    pub(super) fn describe(&self, input: &Schema) -> String {
        let name = |index: usize| input.columns[index].name.clone();
        let details = match &self.step {
            Step::Source { name, .. } | Step::Sink { name, .. } => name.clone(),
            Step::Filter(filter) => filter.predicate.show(&name),
            Step::Project(_) => list(&self.schema.columns, |column| column.name.clone()),
            Step::Partial(aggregation) => {
                let calls = list(&aggregation.calls, |call| call_name(call, input));
                let keys = aggregation
                    .keys
                    .iter()
                    .map(|key| format!(", {}", key.show(&name)));
                format!(
                    "by {} pane{}: {calls}",
                    span(aggregation.window.pane()),
                    keys.collect::<String>()
                )
            }
            Step::Merge(aggregation) => format!("{} windows", span(aggregation.window.size())),
        };
        format!("{} {details}", self.step.kind())
    }
}

/// Such as `sum(total)`.
pub(super) fn call_name(call: &AggregateCall, input: &Schema) -> String {
    let args = list(&call.args, |arg| {
        arg.show(&|index| input.columns[index].name.clone())
    });
    format!(
        "{}({})",
        call.name(),
        if args.is_empty() { "*" } else { &args }
    )
}

fn span(microseconds: i64) -> String {
    format_duration(Duration::from_micros(microseconds.unsigned_abs()))
}

pub(super) fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

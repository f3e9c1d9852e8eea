//! The operators of G as plans: what each computes, without any state.

use std::sync::Arc;
use std::time::Duration;

use fogline_operators::aggregate::{AggregateCall, Aggregation};
use fogline_operators::expr::{Comparison, Expr};
use fogline_operators::join::{Condition, Lookup, Pairing, Scope, ViewStep};
use fogline_operators::over::Ordered;
use fogline_operators::{Filter, Project, Schema, Union, Unnesting, Window};

use super::{OpId, ReplicableRole, TableKey};
use fogline_base::units::format_duration;

#[derive(Clone, Debug)]
pub struct Node {
    /// A stable hash of the rows and columns that the operator gives, from the sources on.
    ///
    /// For one that has state or reads a lane it is unique in the job, and other queries, aliases
    /// and unread columns do not change it. So it finds the state again after an edit of the job.
    pub id: u64,
    pub origin: Origin,
    pub step: Step,
    pub inputs: Vec<OpId>,
    /// Of its output.
    pub schema: Schema,
}

/// The operator of the [`Plan`](super::Plan) that a pruned one was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// A hash of its signature and its inputs', in which every column is known by its position.
    /// Checkpoints before version 3 hold these, and lanes' folders are named by them.
    pub id: u64,
    /// For each input of a join or an `OVER`, which of the plan's columns are held.
    pub held: Vec<Vec<usize>>,
}

impl Origin {
    pub(super) fn new(id: u64) -> Origin {
        let held = Vec::new();
        Origin { id, held }
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    Source {
        table: TableKey,
        name: String,
    },
    Filter(Filter),
    Project(Project),
    Lookup(Lookup),
    Union(Union),
    Unnest(Unnesting),
    Partial(Arc<Aggregation>),
    Merge(Arc<Aggregation>),
    /// A partial and its merge in one, where the partial could not be in the replicable part.
    Aggregate(Arc<Aggregation>),
    Join(Pairing),
    Over(Ordered),
    Sink {
        query: usize,
        name: String,
    },
}

impl Step {
    pub fn kind(&self) -> &'static str {
        match self {
            Step::Source { .. } => "source",
            Step::Filter(_) => "filter",
            Step::Project(_) => "project",
            Step::Partial(_) => "partial",
            Step::Merge(_) => "merge",
            Step::Lookup(_) => "lookup",
            Step::Union(_) => "union",
            Step::Unnest(_) => "unnest",
            Step::Aggregate(_) => "aggregate",
            Step::Join(_) => "join",
            Step::Over(_) => "over",
            Step::Sink { .. } => "sink",
        }
    }

    /// `None` unless the step is correct on a share of the stream.
    pub(crate) fn replicable_role(&self) -> Option<ReplicableRole> {
        match self {
            Step::Source { .. } => Some(ReplicableRole::Source),
            Step::Filter(_)
            | Step::Project(_)
            | Step::Lookup(_)
            | Step::Union(_)
            | Step::Unnest(_) => Some(ReplicableRole::Stateless),
            Step::Partial(_) => Some(ReplicableRole::Partial),
            Step::Merge(_)
            | Step::Aggregate(_)
            | Step::Join(_)
            | Step::Over(_)
            | Step::Sink { .. } => None,
        }
    }

    /// Whether a checkpoint holds state for it.
    pub fn is_checkpointed(&self) -> bool {
        matches!(
            self,
            Step::Merge(_) | Step::Aggregate(_) | Step::Join(_) | Step::Over(_)
        )
    }

    /// Whether it emits only at the end of input, or when a copy of it is asked to.
    pub fn waits_for_the_end(&self) -> bool {
        match self {
            Step::Merge(aggregation) | Step::Aggregate(aggregation) => {
                aggregation.clock.is_at_end()
            }
            Step::Join(join) => join.sides[0].clock.is_at_end(),
            Step::Over(ordered) => ordered.input.clock.is_at_end(),
            _ => false,
        }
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
            Step::Lookup(Lookup {
                table,
                view,
                condition,
                keep,
            }) => format!(
                "{table}{} {} {}",
                view.iter().map(view_signature).collect::<String>(),
                condition_signature(condition),
                list(keep, usize::to_string)
            ),
            Step::Union(union) => list(&union.columns, |columns| {
                format!("[{}]", list(columns, usize::to_string))
            }),
            Step::Unnest(Unnesting {
                lists,
                keeps_empty,
                keep,
            }) => format!(
                "[{}] {keeps_empty} {}",
                list(lists, Expr::signature),
                list(keep, usize::to_string)
            ),
            Step::Join(join) => condition_signature(&join.condition) + scope_signature(join),
            Step::Over(Ordered {
                call,
                tie_columns,
                limit,
                input,
                ..
            }) => {
                let order = list(&call.order, |(key, direction)| {
                    format!(
                        "{} {} {}",
                        key.signature(),
                        direction.descending,
                        direction.nulls_first
                    )
                });
                let (args, partition) = (
                    list(&call.args, Expr::signature),
                    list(&call.partition, Expr::signature),
                );
                let limit = limit.map(|limit| limit.to_string()).unwrap_or_default();
                format!(
                    "{}({args}) [{partition}] [{order}] {tie_columns} {limit}{}",
                    call.function.name(),
                    if input.clock.is_at_end() {
                        " at the end"
                    } else {
                        ""
                    }
                )
            }
            Step::Partial(aggregation)
            | Step::Merge(aggregation)
            | Step::Aggregate(aggregation) => {
                let Aggregation {
                    window,
                    time,
                    clock,
                    keys,
                    calls,
                    fill,
                } = &**aggregation;
                let calls = list(calls, |call| {
                    format!("{}({})", call.name(), list(&call.args, Expr::signature))
                });
                format!(
                    "{}{}{} {} [{}] [{calls}]",
                    window.signature(),
                    fill_signature(*fill),
                    clock.signature(),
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
        let keys = |condition: &Condition| match &condition.left_keys[..] {
            [] => "a scan".to_owned(),
            keys => list(keys, |key| key.show(&name)),
        };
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
                let keys = keys.collect::<String>();
                match (aggregation.clock.is_at_end(), keys.strip_prefix(", ")) {
                    (true, Some(keys)) => format!("by {keys}: {calls}"),
                    (true, None) => format!("of all rows: {calls}"),
                    (false, _) => format!("by {} pane{keys}: {calls}", span(aggregation.pane())),
                }
            }
            Step::Merge(aggregation) | Step::Aggregate(aggregation) => {
                let fill = aggregation
                    .fill
                    .map(|fill| format!(", filled for {}", span(fill)));
                windows(aggregation) + &fill.unwrap_or_default()
            }
            Step::Lookup(lookup) => format!("{} by {}", lookup.table, keys(&lookup.condition)),
            Step::Union(_) => "all".to_owned(),
            Step::Unnest(unnest) => list(&unnest.lists, |list| list.show(&name)),
            Step::Join(join) => format!("by {}{}", keys(&join.condition), kept_by(join)),
            Step::Over(Ordered { call, limit, .. }) => {
                let limit = limit
                    .map(|limit| format!(", top {limit}"))
                    .unwrap_or_default();
                let (args, partition) = (
                    list(&call.args, |arg| arg.show(&name)),
                    list(&call.partition, |key| key.show(&name)),
                );
                let scope = if self.step.waits_for_the_end() {
                    ", in a live table"
                } else {
                    ""
                };
                format!(
                    "({partition}): {}({args}){limit}{scope}",
                    call.function.name()
                )
            }
        };
        format!("{} {details}", self.step.kind())
    }
}

fn view_signature(step: &ViewStep) -> String {
    let step = match step.clone() {
        ViewStep::Filter(filter) => Step::Filter(filter),
        ViewStep::Project(project) => Step::Project(project),
    };
    format!(" ({})", step.signature())
}

fn condition_signature(condition: &Condition) -> String {
    let Condition {
        left_keys,
        right_keys,
        nearest,
        rest,
        keeps_left,
        keeps_right,
    } = condition;
    let [left, right, rest] =
        [left_keys, right_keys, rest.as_slice()].map(|exprs| list(exprs, Expr::signature));
    let nearest = nearest_signature(*nearest);
    format!("[{left}] [{right}]{nearest} [{rest}] {keeps_left} {keeps_right}")
}

pub(super) fn nearest_signature(nearest: Option<Comparison>) -> &'static str {
    match nearest {
        None => "",
        Some(Comparison::Less) => " nearest after",
        Some(Comparison::LessOrEqual) => " nearest from",
        Some(Comparison::Greater) => " nearest before",
        Some(_) => " nearest through",
    }
}

pub(super) fn scope_signature(join: &Pairing) -> &'static str {
    match join.scope {
        Scope::Window => "",
        Scope::Interval(_) => " in an interval",
        Scope::AsOf => " as of",
    }
}

pub(super) fn fill_signature(fill: Option<i64>) -> String {
    fill.map(|fill| format!(" filled for {fill}"))
        .unwrap_or_default()
}

/// What a join holds beyond its open windows.
fn kept_by(join: &Pairing) -> &'static str {
    match &join.scope {
        Scope::Window if join.sides[0].clock.is_at_end() => ", in a live table",
        Scope::Window => "",
        Scope::AsOf => ", keeping the latest right row of each key",
        Scope::Interval([Some(_), Some(_)]) => ", in a range of time",
        Scope::Interval([None, Some(_)]) => ", keeping all left rows",
        Scope::Interval([Some(_), None]) => ", keeping all right rows",
        Scope::Interval([None, None]) => ", keeping all rows",
    }
}

fn windows(aggregation: &Aggregation) -> String {
    match aggregation.window {
        Window::INSTANT if aggregation.clock.is_at_end() => "in a live table".to_owned(),
        Window::INSTANT if aggregation.clock.is_event_time() => "at each time".to_owned(),
        Window::INSTANT => "within each window".to_owned(),
        Window::Fixed { slide, size } if slide == size => format!("{} windows", span(size)),
        Window::Fixed { slide, size } => format!("{} windows every {}", span(size), span(slide)),
        Window::Shifted { size, offset } => {
            format!("{} windows, {} later", span(size), span(offset))
        }
        Window::Months { count, zone } => format!("{count}-month windows in {zone}"),
        Window::Days(zone) => format!("days in {zone}"),
        Window::Session { gap } => format!("sessions with a {} gap", span(gap)),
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

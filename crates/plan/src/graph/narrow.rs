//! Rewrites a step of a plan for inputs that have lost columns, or have them in another order.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::Expr;
use fogline_operators::join::{Lookup, Pairing, Scope};
use fogline_operators::over::Ordered;
use fogline_operators::{Filter, Project, Schema, Timed, Union, Unnesting};

use super::demand::Columns;
use super::{Node, OpId, Step};

/// Where the output of an operator of the plan is to be found after pruning.
#[derive(Clone)]
pub(super) struct Placed {
    pub op: OpId,
    /// Of each of the plan's columns that is left. Two that hold the same may share a position.
    pub positions: BTreeMap<usize, usize>,
}

impl Placed {
    /// For an operator that gives just these of the plan's `columns`.
    pub fn new(op: OpId, columns: &[usize]) -> Placed {
        let positions = columns.iter().copied().zip(0..).collect();
        Placed { op, positions }
    }

    pub fn position(&self, column: usize) -> usize {
        self.positions[&column]
    }

    /// For each position, the first of the plan's columns that is there.
    pub fn columns(&self) -> Vec<usize> {
        let pairs = self.positions.iter().rev();
        let first: BTreeMap<_, _> = pairs.map(|(&column, &at)| (at, column)).collect();
        first.into_values().collect()
    }

    fn renumber(&self, expr: &Expr) -> Expr {
        expr.renumber(|column| self.position(column))
    }
}

/// The step of `node`, which is one of `planned`, on `inputs`, which are among `pruned`. With it come
/// the positions of the columns that it still gives.
pub(super) fn narrow(
    [planned, pruned]: [&[Node]; 2],
    node: &Node,
    wanted: &Columns,
    inputs: &[Placed],
) -> (Step, BTreeMap<usize, usize>) {
    let kept = || wanted.iter().copied();
    let only_wanted = |step| (step, kept().zip(0..).collect());
    let whole = |step| (step, (0..node.schema.columns.len()).zip(0..).collect());
    let Some(first) = inputs.first() else {
        return whole(node.step.clone());
    };
    let picks = |input: &Placed| kept().map(|column| input.position(column)).collect();
    let renumbered =
        |aggregation: &Aggregation| Arc::new(aggregation.map_exprs(|expr| first.renumber(expr)));
    // Lookups, `unnest`, joins and `OVER` add columns after those of their first input.
    let added = Added {
        first,
        planned_width: planned[node.inputs[0]].schema.columns.len(),
        width: pruned[first.op].schema.columns.len(),
    };
    let schema = |side: usize| &pruned[inputs[side].op].schema;
    match &node.step {
        Step::Filter(filter) => only_wanted(Step::Filter(Filter {
            predicate: first.renumber(&filter.predicate),
            keep: picks(first),
        })),
        Step::Project(project) => {
            let columns = kept().map(|column| first.renumber(&project.columns[column]));
            only_wanted(Step::Project(Project {
                columns: columns.collect(),
            }))
        }
        Step::Union(_) => only_wanted(Step::Union(Union {
            columns: inputs.iter().map(picks).collect(),
        })),
        Step::Lookup(lookup) => only_wanted(Step::Lookup(added.lookup(lookup, wanted))),
        Step::Unnest(unnest) => only_wanted(Step::Unnest(Unnesting {
            lists: Vec::from_iter(unnest.lists.iter().map(|list| first.renumber(list))),
            keeps_empty: unnest.keeps_empty,
            keep: Vec::from_iter(kept().map(|column| added.position(column, |own| own))),
        })),
        Step::Join(join) => {
            let join = added.join(join, &inputs[1], [schema(0), schema(1)]);
            let right = inputs[1].positions.iter().map(|(&own, &at)| (own, at));
            (Step::Join(join), added.positions(right))
        }
        Step::Over(ordered) => {
            let ordered = over(ordered, first, schema(0));
            (Step::Over(ordered), added.positions([(0, 0)].into_iter()))
        }
        Step::Partial(aggregation) => whole(Step::Partial(renumbered(aggregation))),
        Step::Aggregate(aggregation) => whole(Step::Aggregate(renumbered(aggregation))),
        Step::Source { .. } | Step::Merge(_) | Step::Sink { .. } => whole(node.step.clone()),
    }
}

/// The first input of a step whose output has further columns.
struct Added<'a> {
    first: &'a Placed,
    planned_width: usize,
    width: usize,
}

impl Added<'_> {
    /// `further` gives the position of a further column among its like.
    fn position(&self, column: usize, further: impl Fn(usize) -> usize) -> usize {
        match column.checked_sub(self.planned_width) {
            Some(column) => self.width + further(column),
            None => self.first.position(column),
        }
    }

    fn positions(&self, further: impl Iterator<Item = (usize, usize)>) -> BTreeMap<usize, usize> {
        let mut positions = self.first.positions.clone();
        positions.extend(further.map(|(own, at)| (self.planned_width + own, self.width + at)));
        positions
    }

    fn lookup(&self, lookup: &Lookup, wanted: &Columns) -> Lookup {
        let position = |column| self.position(column, |in_table| in_table);
        let mut lookup = lookup.clone();
        let condition = &mut lookup.condition;
        for expr in condition.left_keys.iter_mut().chain(&mut condition.rest) {
            *expr = expr.renumber(position);
        }
        lookup.keep = wanted.iter().copied().map(position).collect();
        lookup
    }

    fn join(&self, join: &Pairing, right: &Placed, schemas: [&Schema; 2]) -> Pairing {
        let mut condition = join.condition.clone();
        for key in &mut condition.left_keys {
            *key = self.first.renumber(key);
        }
        for key in &mut condition.right_keys {
            *key = right.renumber(key);
        }
        let position = |column| self.position(column, |own| right.position(own));
        condition.rest = condition.rest.map(|rest| rest.renumber(position));
        let mut scope = join.scope.clone();
        if let Scope::Interval(expiries) = &mut scope {
            for (expiry, side) in expiries.iter_mut().zip([self.first, right]) {
                *expiry = expiry.as_ref().map(|expiry| side.renumber(expiry));
            }
        }
        Pairing {
            sides: [
                timed(&join.sides[0], self.first, schemas[0]),
                timed(&join.sides[1], right, schemas[1]),
            ],
            condition,
            scope,
        }
    }
}

fn over(ordered: &Ordered, input: &Placed, schema: &Schema) -> Ordered {
    let mut call = ordered.call.clone();
    call.exprs_mut()
        .for_each(|expr| *expr = input.renumber(expr));
    let breaks_ties = |column: &usize| *column < ordered.tie_columns;
    Ordered {
        call,
        input: timed(&ordered.input, input, schema),
        tie_columns: input.columns().partition_point(breaks_ties),
        ..*ordered
    }
}

fn timed(timed: &Timed, input: &Placed, schema: &Schema) -> Timed {
    Timed {
        types: schema.types(),
        column: timed.column.map(|column| input.position(column)),
        clock: timed.clock.clone(),
    }
}

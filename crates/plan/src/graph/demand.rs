//! Which columns of each operator of a plan are read later on.
//!
//! A join or an `OVER` holds only the columns that are read, and what it holds must not depend on
//! other queries. So it is split: there is one copy of it for each set of columns that a reader
//! demands, and likewise of what follows it, up to the next aggregate.

use std::collections::BTreeSet;

use fogline_operators::expr::Expr;

use super::{Node, OpId, Plan, Step};

pub(super) type Columns = BTreeSet<usize>;

/// Splitting multiplies operators, and a small job must not exhaust the memory that way.
const MAX_COPIES: usize = 10_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "more than {MAX_COPIES} operators, with a copy of each join and `OVER` for each set of columns that is read from it"
)]
pub struct TooManyOperators;

/// The sets of columns that are read from one operator. There is none if no sink depends on it.
pub(super) struct Demands {
    /// Otherwise one set serves all its readers.
    pub is_split: bool,
    pub sets: BTreeSet<Columns>,
}

impl Demands {
    fn add(&mut self, mut columns: Columns) {
        if !self.is_split {
            columns.extend(self.sets.pop_first().unwrap_or_default());
        }
        self.sets.insert(columns);
    }
}

/// For each operator of `plan`.
pub(super) fn demands(plan: &Plan) -> Result<Vec<Demands>, TooManyOperators> {
    let mut all: Vec<Demands> = Vec::new();
    for (op, node) in plan.nodes.iter().enumerate() {
        let is_split = match node.step {
            Step::Join(_) | Step::Over(_) => true,
            Step::Partial(_) | Step::Merge(_) | Step::Aggregate(_) => false,
            _ => is_union_of_lanes(plan, op) || node.inputs.iter().any(|&op| all[op].is_split),
        };
        let is_sink = matches!(node.step, Step::Sink { .. });
        let sets = is_sink.then(Columns::new).into_iter().collect();
        all.push(Demands { is_split, sets });
    }
    let mut copies = 0;
    for (op, node) in plan.nodes.iter().enumerate().rev() {
        let (before, own) = all.split_at_mut(op);
        copies += own[0].sets.len();
        if copies > MAX_COPIES {
            return Err(TooManyOperators);
        }
        for wanted in &own[0].sets {
            for (side, &input) in node.inputs.iter().enumerate() {
                before[input].add(reads(&plan.nodes, node, wanted, side));
            }
        }
    }
    Ok(all)
}

/// A lane is known by its reader's id, which must not depend on other queries either.
pub(super) fn is_union_of_lanes(plan: &Plan, op: OpId) -> bool {
    let node = &plan.nodes[op];
    matches!(node.step, Step::Union(_))
        && !plan.is_replicable(op)
        && node.inputs.iter().any(|&input| plan.is_replicable(input))
}

/// The columns of its `side`-th input that `node` needs to give the `wanted` ones.
pub(super) fn reads(nodes: &[Node], node: &Node, wanted: &Columns, side: usize) -> Columns {
    let width = nodes[node.inputs[0]].schema.columns.len();
    let wanted = wanted.iter().copied();
    let is_left = |column: &usize| *column < width;
    match &node.step {
        Step::Filter(filter) => wanted.chain(filter.predicate.columns()).collect(),
        Step::Project(project) => wanted
            .flat_map(|column| project.columns[column].columns())
            .collect(),
        Step::Union(_) => wanted.collect(),
        Step::Lookup(lookup) => {
            let tested = (lookup.condition.left_keys.iter()).chain(&lookup.condition.rest);
            let read = wanted.chain(tested.flat_map(Expr::columns));
            read.filter(is_left).collect()
        }
        Step::Unnest(unnest) => wanted
            .filter(is_left)
            .chain(unnest.lists.iter().flat_map(Expr::columns))
            .collect(),
        Step::Join(join) => {
            let condition = &join.condition;
            let of_pairs = wanted.chain(condition.rest.iter().flat_map(Expr::columns));
            let own = of_pairs.filter_map(|column| match side {
                0 => Some(column).filter(is_left),
                _ => column.checked_sub(width),
            });
            let keys = [&condition.left_keys, &condition.right_keys][side];
            let own = own.chain(join.sides[side].column);
            own.chain(keys.iter().flat_map(Expr::columns)).collect()
        }
        Step::Over(_) => wanted
            .filter(is_left)
            .chain(read_by_overs(nodes, node))
            .collect(),
        // Never fewer calls: the layout of stored state must not depend on other queries.
        Step::Partial(aggregation) | Step::Aggregate(aggregation) => {
            aggregation.exprs().flat_map(Expr::columns).collect()
        }
        Step::Source { .. } | Step::Merge(_) | Step::Sink { .. } => (0..width).collect(),
    }
}

/// By `node` and the functions of the same `SELECT` before it, since all must break ties alike.
fn read_by_overs<'a>(nodes: &'a [Node], mut node: &'a Node) -> Columns {
    let mut read = Columns::new();
    while let Step::Over(ordered) = &node.step {
        read.extend(ordered.call.exprs().flat_map(Expr::columns));
        node = &nodes[node.inputs[0]];
    }
    read
}

//! Drops each column as soon as nothing later reads it, so that every cut is as cheap as it can be.

use std::collections::BTreeSet;
use std::sync::Arc;

use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::Expr;
use fogline_operators::join::Lookup;
use fogline_operators::{Filter, Project, Schema, Union};

use super::{Node, OpId, Step, stable_hash};

type Columns = BTreeSet<usize>;

/// Where the output of an operator of the plan is to be found after pruning.
#[derive(Clone, Default)]
struct Placed {
    op: OpId,
    /// The columns that are left, in rising order.
    columns: Vec<usize>,
}

impl Placed {
    fn position(&self, column: usize) -> usize {
        self.columns
            .binary_search(&column)
            .expect("a column that is read is kept")
    }

    fn renumber(&self, expr: &Expr) -> Expr {
        expr.renumber(|column| self.position(column))
    }
}

/// The operators that lead to a sink, still in topological order, with only the columns they need.
pub(super) fn prune(nodes: &[Node]) -> Vec<Node> {
    let wanted = wanted_columns(nodes);
    let mut pruned: Vec<Node> = Vec::new();
    let mut places = vec![Placed::default(); nodes.len()];
    for (op, node) in nodes.iter().enumerate() {
        let Some(wanted) = &wanted[op] else { continue };
        let inputs: Vec<_> = node.inputs.iter().map(|&input| &places[input]).collect();
        let (step, columns) = narrow(nodes, node, wanted, &inputs);
        if let Step::Project(project) = &step
            && copies_input(project, inputs[0].columns.len())
        {
            places[op] = Placed {
                op: inputs[0].op,
                columns,
            };
            continue;
        }
        let inputs = inputs.iter().map(|input| input.op).collect();
        pruned.push(Node {
            id: node.id,
            step,
            inputs,
            schema: select(&node.schema, &columns),
        });
        places[op] = Placed {
            op: pruned.len() - 1,
            columns,
        };

        if matches!(node.step, Step::Source { .. }) && wanted.len() < node.schema.columns.len() {
            let columns: Vec<_> = wanted.iter().copied().collect();
            pruned.push(narrowed_source(node, pruned.len() - 1, &columns));
            places[op] = Placed {
                op: pruned.len() - 1,
                columns,
            };
        }
    }
    pruned
}

/// The columns of each operator that later ones read, or `None` if no sink depends on it.
fn wanted_columns(nodes: &[Node]) -> Vec<Option<Columns>> {
    let mut wanted: Vec<Option<Columns>> = vec![None; nodes.len()];
    for (op, node) in nodes.iter().enumerate().rev() {
        if matches!(node.step, Step::Sink { .. }) {
            wanted[op] = Some(Columns::new());
        }
        let Some(own) = wanted[op].clone() else {
            continue;
        };
        for &input in &node.inputs {
            let read = wanted[input].get_or_insert_default();
            match &node.step {
                Step::Filter(filter) => {
                    read.extend(own.iter().copied().chain(filter.predicate.columns()))
                }
                Step::Project(project) => read.extend(
                    own.iter()
                        .flat_map(|&column| project.columns[column].columns()),
                ),
                Step::Union(_) => read.extend(&own),
                Step::Lookup(Lookup { condition, .. }) => {
                    let tested = condition
                        .left_keys
                        .iter()
                        .chain(&condition.rest)
                        .flat_map(Expr::columns);
                    let width = nodes[input].schema.columns.len();
                    read.extend(
                        own.iter()
                            .copied()
                            .chain(tested)
                            .filter(|&column| column < width),
                    );
                }
                // Never fewer calls: the layout of stored state must not depend on other queries.
                Step::Partial(aggregation) | Step::Aggregate(aggregation) => {
                    read.extend(aggregation.exprs().flat_map(Expr::columns))
                }
                // For the same reason, rows that are held keep all their columns.
                Step::Source { .. }
                | Step::Merge(_)
                | Step::Join(_)
                | Step::Over(_)
                | Step::Sink { .. } => read.extend(0..nodes[input].schema.columns.len()),
            }
        }
    }
    wanted
}

/// The step on its pruned inputs, and the columns that it still gives.
fn narrow(nodes: &[Node], node: &Node, wanted: &Columns, inputs: &[&Placed]) -> (Step, Vec<usize>) {
    let kept = wanted.iter().copied();
    let all = (0..node.schema.columns.len()).collect();
    let renumbered = |aggregation: &Aggregation| {
        Arc::new(aggregation.map_exprs(|expr| inputs[0].renumber(expr)))
    };
    match &node.step {
        Step::Filter(filter) => {
            let predicate = inputs[0].renumber(&filter.predicate);
            let keep = kept
                .clone()
                .map(|column| inputs[0].position(column))
                .collect();
            (Step::Filter(Filter { predicate, keep }), kept.collect())
        }
        Step::Project(project) => {
            let columns = kept
                .clone()
                .map(|column| inputs[0].renumber(&project.columns[column]))
                .collect();
            (Step::Project(Project { columns }), kept.collect())
        }
        Step::Union(_) => {
            let positions =
                |input: &&Placed| kept.clone().map(|column| input.position(column)).collect();
            (
                Step::Union(Union {
                    columns: inputs.iter().map(positions).collect(),
                }),
                kept.collect(),
            )
        }
        Step::Lookup(lookup) => {
            let width = nodes[node.inputs[0]].schema.columns.len();
            let position = |column: usize| match column.checked_sub(width) {
                Some(in_table) => inputs[0].columns.len() + in_table,
                None => inputs[0].position(column),
            };
            let mut lookup = lookup.clone();
            let tested = lookup
                .condition
                .left_keys
                .iter_mut()
                .chain(&mut lookup.condition.rest);
            tested.for_each(|expr| *expr = expr.renumber(position));
            lookup.keep = kept.clone().map(position).collect();
            (Step::Lookup(lookup), kept.collect())
        }
        Step::Partial(aggregation) => (Step::Partial(renumbered(aggregation)), all),
        Step::Aggregate(aggregation) => (Step::Aggregate(renumbered(aggregation)), all),
        Step::Source { .. }
        | Step::Merge(_)
        | Step::Join(_)
        | Step::Over(_)
        | Step::Sink { .. } => (node.step.clone(), all),
    }
}

fn copies_input(project: &Project, input_width: usize) -> bool {
    project
        .columns
        .iter()
        .map(Expr::as_column)
        .eq((0..input_width).map(Some))
}

/// Edges send every declared column, so the first step on a fog drops those that no query reads.
fn narrowed_source(source: &Node, op: OpId, kept: &[usize]) -> Node {
    let columns = kept
        .iter()
        .map(|&column| Expr::column(column, source.schema.columns[column].ty));
    Node {
        id: stable_hash(&format!("pruned {}", source.id)),
        step: Step::Project(Project {
            columns: columns.collect(),
        }),
        inputs: vec![op],
        schema: select(&source.schema, kept),
    }
}

fn select(schema: &Schema, columns: &[usize]) -> Schema {
    Schema::new(
        columns
            .iter()
            .map(|&column| schema.columns[column].clone())
            .collect(),
    )
}

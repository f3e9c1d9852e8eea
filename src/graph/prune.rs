//! Drops each column as soon as nothing later reads it, so that every cut is as cheap as it can be.

use std::collections::BTreeSet;
use std::sync::Arc;

use fogline_operators::expr::Expr;
use fogline_operators::{Filter, Project, Schema};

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
        expr.rewrite(&mut |part| Some(Expr::column(self.position(part.as_column()?), part.ty())))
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
        let (step, columns) = narrow(node, wanted, &inputs);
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
                // Never fewer calls: the layout of stored state must not depend on other queries.
                Step::Partial(aggregation) => {
                    read.extend(aggregation.exprs().flat_map(Expr::columns))
                }
                Step::Source { .. } | Step::Merge(_) | Step::Sink { .. } => {
                    read.extend(0..nodes[input].schema.columns.len())
                }
            }
        }
    }
    wanted
}

/// The step on its pruned inputs, and the columns that it still gives.
fn narrow(node: &Node, wanted: &Columns, inputs: &[&Placed]) -> (Step, Vec<usize>) {
    let kept = wanted.iter().copied();
    let all = (0..node.schema.columns.len()).collect();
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
        Step::Partial(aggregation) => (
            Step::Partial(Arc::new(
                aggregation.map_exprs(|expr| inputs[0].renumber(expr)),
            )),
            all,
        ),
        Step::Source { .. } | Step::Merge(_) | Step::Sink { .. } => (node.step.clone(), all),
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

//! Drops each column as soon as nothing later reads it, so that every cut is as cheap as it can be,
//! and gives each operator its id.

use std::collections::BTreeMap;

use fogline_operators::expr::Expr;
use fogline_operators::{Project, Schema};

use super::demand::{Columns, Demands, TooManyOperators, demands, is_union_of_lanes, reads};
use super::identity::Identity;
use super::narrow::{Placed, narrow};
use super::{Node, OpId, Origin, Plan, Step, Table, stable_hash};

/// The operators that lead to a sink, still in topological order, with only the columns they need.
pub(super) fn prune(plan: &Plan, tables: &[Table]) -> Result<Vec<Node>, TooManyOperators> {
    let demands = demands(plan)?;
    let mut pruner = Pruner {
        plan,
        tables,
        demands: &demands,
        places: Vec::new(),
        nodes: Vec::new(),
        identities: Vec::new(),
        known: BTreeMap::new(),
    };
    for (op, own) in demands.iter().enumerate() {
        let places = (own.sets.iter()).map(|wanted| (wanted, pruner.place(op, wanted)));
        let places = places.collect();
        pruner.places.push(places);
    }
    Ok(without_unread(pruner.nodes))
}

struct Pruner<'a> {
    plan: &'a Plan,
    tables: &'a [Table],
    /// These two are by operator of the plan.
    demands: &'a [Demands],
    places: Vec<BTreeMap<&'a Columns, Placed>>,
    nodes: Vec<Node>,
    /// One for each of `nodes`.
    identities: Vec<Identity>,
    known: BTreeMap<Key, OpId>,
}

/// Operators with the same key are made once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// For those whose state or lanes are stored by id, which must then be unique in the job.
    Id(u64),
    /// For the others: the origin, the signature and the inputs.
    Copy(u64, String, Vec<OpId>),
}

impl Pruner<'_> {
    /// Makes the copy of the plan's `op` that gives the `wanted` columns.
    fn place(&mut self, op: OpId, wanted: &Columns) -> Placed {
        let planned = &self.plan.nodes[..];
        let node = &planned[op];
        let holds_rows = matches!(node.step, Step::Join(_) | Step::Over(_));
        let mut origin = Origin::new(node.id);
        let mut inputs = Vec::new();
        for (side, &input) in node.inputs.iter().enumerate() {
            let read = reads(planned, node, wanted, side);
            let mut placed = self.placed(input, &read);
            if holds_rows {
                placed = self.held(node, side, &placed, &read);
                origin.held.push(placed.columns());
            }
            inputs.push(placed);
        }
        let (step, positions) = narrow([planned, &self.nodes], node, wanted, &inputs);
        let mut placed = Placed { op: 0, positions };
        let schema = select(&node.schema, &placed.columns());
        let is_stored = step.is_checkpointed()
            || matches!(step, Step::Partial(_))
            || is_union_of_lanes(self.plan, op);
        let inputs = inputs.iter().map(|input| input.op).collect();
        placed.op = self.add(origin, step, inputs, schema, is_stored);

        // Edges send every declared column, so the first step on a fog drops those that no query reads.
        if matches!(node.step, Step::Source { .. }) {
            let columns: Vec<_> = wanted.iter().copied().collect();
            let origin = Origin::new(stable_hash(format!("pruned {}", node.id)));
            return Placed::new(self.pick(origin, placed.op, &columns), &columns);
        }
        placed
    }

    /// The copy of the plan's `op` that serves a reader of these columns.
    fn placed(&self, op: OpId, read: &Columns) -> Placed {
        let mut copies = self.places[op].values();
        let found = match self.demands[op].is_split {
            true => self.places[op].get(read),
            false => copies.next(),
        };
        found.expect("what is read has been demanded").clone()
    }

    /// The `side`-th input of a join or an `OVER`, with exactly the columns that are `read`, each once.
    fn held(&mut self, holder: &Node, side: usize, input: &Placed, read: &Columns) -> Placed {
        let ids = &self.identities[input.op].columns;
        let id = |column: usize| ids[input.position(column)];
        let mut firsts = BTreeMap::new();
        for &column in read {
            firsts.entry(id(column)).or_insert(column);
        }
        // By id, so that their order in a table or view is of no account. `OVER` breaks ties by it.
        let mut columns: Vec<_> = firsts.into_values().collect();
        if matches!(holder.step, Step::Over(_)) {
            columns.sort_unstable();
        }
        let by_id: BTreeMap<_, _> = columns.iter().map(|&own| id(own)).zip(0..).collect();
        let positions = read.iter().map(|&own| (own, by_id[&id(own)])).collect();
        let picks: Vec<_> = columns.iter().map(|&own| input.position(own)).collect();
        let origin = Origin::new(self.plan.nodes[holder.inputs[side]].id);
        let op = self.pick(origin, input.op, &picks);
        Placed { op, positions }
    }

    /// An operator with just these columns of `op`. If `op` is a projection of the same origin, the
    /// new one is a narrower copy of it, and does not follow it.
    fn pick(&mut self, origin: Origin, op: OpId, columns: &[usize]) -> OpId {
        let node = &self.nodes[op];
        let schema = select(&node.schema, columns);
        let columns = columns.iter().copied();
        let (input, columns) = match &node.step {
            Step::Project(project) if node.origin == origin => {
                let exprs = columns.map(|column| project.columns[column].clone());
                (node.inputs[0], exprs.collect())
            }
            _ => {
                let expr = |column: usize| Expr::column(column, node.schema.columns[column].ty);
                (op, columns.map(expr).collect())
            }
        };
        let step = Step::Project(Project { columns });
        self.add(origin, step, vec![input], schema, false)
    }

    /// Gives the operator that does `step`, which need not be a new one.
    fn add(
        &mut self,
        origin: Origin,
        step: Step,
        inputs: Vec<OpId>,
        schema: Schema,
        is_stored: bool,
    ) -> OpId {
        if let Step::Project(project) = &step
            && copies_input(project, self.nodes[inputs[0]].schema.columns.len())
        {
            return inputs[0];
        }
        let before: Vec<_> = inputs.iter().map(|&op| &self.identities[op]).collect();
        let identity = Identity::of(&step, &before, schema.columns.len(), self.tables);
        let id = identity.id();
        let key = match is_stored {
            true => Key::Id(id),
            false => Key::Copy(origin.id, step.signature(), inputs.clone()),
        };
        *self.known.entry(key).or_insert_with(|| {
            self.identities.push(identity);
            self.nodes.push(Node {
                id,
                origin,
                step,
                inputs,
                schema,
            });
            self.nodes.len() - 1
        })
    }
}

/// Drops the operators whose readers all turned out to have a twin, or took a narrower copy.
fn without_unread(nodes: Vec<Node>) -> Vec<Node> {
    let mut is_read = vec![false; nodes.len()];
    for (op, node) in nodes.iter().enumerate().rev() {
        is_read[op] |= matches!(node.step, Step::Sink { .. });
        if is_read[op] {
            node.inputs.iter().for_each(|&input| is_read[input] = true);
        }
    }
    let (mut kept, mut renumbered) = (Vec::new(), Vec::new());
    for (mut node, is_read) in nodes.into_iter().zip(is_read) {
        renumbered.push(kept.len());
        if is_read {
            node.inputs.iter_mut().for_each(|op| *op = renumbered[*op]);
            kept.push(node);
        }
    }
    kept
}

fn copies_input(project: &Project, input_width: usize) -> bool {
    project
        .columns
        .iter()
        .map(Expr::as_column)
        .eq((0..input_width).map(Some))
}

fn select(schema: &Schema, columns: &[usize]) -> Schema {
    Schema::new(
        columns
            .iter()
            .map(|&column| schema.columns[column].clone())
            .collect(),
    )
}

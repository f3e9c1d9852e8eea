//! Builds a job's operators, each distinct one once, so that queries share their common prefix.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::{Expr, WindowBound};
use fogline_operators::join::{Condition, Lookup, Pairing, Scope, ViewStep};
use fogline_operators::over::Ordered;
use fogline_operators::{Column, Project, Schema, Type, Union, Window};

use super::node::{call_name, list};
use super::{Node, OpId, Origin, Step, Table, TableKey, TableKind, stable_hash};

/// Operators in topological order, before any column or unused view is pruned. Until then, an
/// operator's id is that of its [`Origin`].
#[derive(Debug, Default)]
pub struct Plan {
    pub(super) nodes: Vec<Node>,
    lineages: Vec<Lineage>,
    by_signature: BTreeMap<String, OpId>,
}

/// What lies between the sources and an operator.
#[derive(Debug)]
struct Lineage {
    tables: BTreeSet<TableKey>,
    paths: usize,
    is_replicable: bool,
    /// Whether its rows come from a lookup table, and so never flow.
    is_static: bool,
    /// Whether its rows wait for the end of input.
    is_live_table: bool,
    /// Whether they come from a join that has no range of time.
    has_endless_join: bool,
    /// Whether it has one row for each of its one source's.
    has_all_rows: bool,
}

impl Plan {
    pub fn operators(&self) -> usize {
        self.nodes.len()
    }

    pub fn schema(&self, op: OpId) -> &Schema {
        &self.nodes[op].schema
    }

    pub fn source(&mut self, table: &Table) -> OpId {
        let step = Step::Source {
            table: table.key,
            name: table.name.clone(),
        };
        let op = self.add(step, Vec::new(), table.schema.clone());
        self.lineages[op].is_static = table.kind == TableKind::Lookup;
        op
    }

    /// If `op` only filters and projects a lookup table: that table's name, and those steps.
    pub fn as_lookup(&self, mut op: OpId) -> Option<(&str, Vec<ViewStep>)> {
        let mut view = Vec::new();
        while self.lineages[op].is_static {
            view.push(match &self.nodes[op].step {
                Step::Filter(filter) => ViewStep::Filter(filter.clone()),
                Step::Project(project) => ViewStep::Project(project.clone()),
                Step::Source { name, .. } => {
                    view.reverse();
                    return Some((name, view));
                }
                _ => break,
            });
            op = self.nodes[op].inputs[0];
        }
        None
    }

    /// Whether any of the rows of `op` come from `table`.
    pub fn reads(&self, op: OpId, table: TableKey) -> bool {
        self.lineages[op].tables.contains(&table)
    }

    pub fn is_live_table(&self, op: OpId) -> bool {
        self.lineages[op].is_live_table
    }

    /// Whether the rows of `op` come from an aggregate, an `OVER` or a join with no window.
    pub fn has_no_window(&self, op: OpId) -> bool {
        self.lineages[op].is_live_table || self.lineages[op].has_endless_join
    }

    /// Whether `op` has one row for each row of its one source.
    pub fn has_all_rows(&self, op: OpId) -> bool {
        self.lineages[op].has_all_rows
    }

    pub(super) fn is_replicable(&self, op: OpId) -> bool {
        self.lineages[op].is_replicable
    }

    /// The number of ways from a source to `op`. Unions and joins of views can double it at each level.
    pub fn paths(&self, op: OpId) -> usize {
        self.lineages[op].paths
    }

    /// Adds the columns of `table`, which must pass [`as_lookup`](Self::as_lookup), to each row of `input`.
    pub fn lookup(&mut self, input: OpId, table: OpId, condition: Condition) -> OpId {
        let columns = [input, table]
            .map(|side| &self.schema(side).columns[..])
            .concat();
        let (name, view) = self.as_lookup(table).expect("the side is a lookup table");
        let lookup = Lookup {
            table: name.to_owned(),
            view,
            condition,
            keep: (0..columns.len()).collect(),
        };
        self.add(Step::Lookup(lookup), vec![input], Schema::new(columns))
    }

    /// The `inputs` must have columns of the same types.
    pub fn union(&mut self, inputs: Vec<OpId>) -> OpId {
        let schema = self.schema(inputs[0]).clone();
        let columns = vec![(0..schema.columns.len()).collect(); inputs.len()];
        self.add(Step::Union(Union { columns }), inputs, schema)
    }

    /// Its columns are those of the left input, then those of the right.
    pub fn join(&mut self, inputs: [OpId; 2], pairing: Pairing) -> OpId {
        let columns = inputs.map(|input| &self.schema(input).columns[..]).concat();
        self.add(Step::Join(pairing), inputs.to_vec(), Schema::new(columns))
    }

    /// Adds the function's value to each row of `input`.
    pub fn over(&mut self, input: OpId, ordered: Ordered) -> OpId {
        let mut schema = self.schema(input).clone();
        schema
            .columns
            .push(Column::new(ordered.call.function.name(), ordered.call.ty()));
        self.add(Step::Over(ordered), vec![input], schema)
    }

    pub fn project(&mut self, input: OpId, named: Vec<(String, Expr)>) -> OpId {
        let schema = named
            .iter()
            .map(|(name, expr)| Column::new(name, expr.ty()));
        let schema = Schema::new(schema.collect());
        let columns = named.into_iter().map(|(_, expr)| expr).collect();
        self.add(Step::Project(Project { columns }), vec![input], schema)
    }

    /// Adds an aggregate, as a partial and a merge if it can. Its columns are the window's start and
    /// end, the keys, and the calls.
    pub fn aggregate(&mut self, input: OpId, aggregation: Aggregation) -> OpId {
        let rows = self.schema(input);
        let name = |index: usize| rows.columns[index].name.clone();
        let keys = aggregation
            .keys
            .iter()
            .map(|key| Column::new(short(key.show(&name)), key.ty()));

        let mut states = vec![Column::new("pane", Type::Timestamp)];
        let mut results = WindowBound::BOTH
            .map(|bound| Column::new(bound.name(), Type::Timestamp))
            .to_vec();
        states.extend(keys.clone());
        results.extend(keys);
        for call in &aggregation.calls {
            let name = short(call_name(call, rows));
            states.extend(
                call.state_columns()
                    .into_iter()
                    .map(|(suffix, ty)| Column::new(format!("{name}{suffix}"), ty)),
            );
            results.push(Column::new(name, call.ty()));
        }

        let aggregation = Arc::new(aggregation);
        // With a pane for each instant, a partial would save nothing and be flushed at every step.
        let by_instant = match aggregation.window {
            Window::INSTANT => aggregation.clock.is_event_time(),
            window => matches!(window, Window::Session { .. }),
        };
        if !self.lineages[input].is_replicable || by_instant {
            return self.add(
                Step::Aggregate(aggregation),
                vec![input],
                Schema::new(results),
            );
        }
        let partial = self.add(
            Step::Partial(aggregation.clone()),
            vec![input],
            Schema::new(states),
        );
        self.add(
            Step::Merge(aggregation),
            vec![partial],
            Schema::new(results),
        )
    }

    /// Makes the rows of `input` the results of the `query`-th query.
    pub fn sink(&mut self, input: OpId, query: usize, name: &str, schema: Schema) {
        self.add(
            Step::Sink {
                query,
                name: name.to_owned(),
            },
            vec![input],
            schema,
        );
    }

    pub(super) fn add(&mut self, step: Step, inputs: Vec<OpId>, schema: Schema) -> OpId {
        let ancestors = list(&inputs, |&input| self.nodes[input].id.to_string());
        let signature = format!("{} of {ancestors}", step.signature());
        let id = stable_hash(&signature);
        *self.by_signature.entry(signature).or_insert_with(|| {
            let mut lineage = Lineage {
                tables: BTreeSet::new(),
                paths: 0,
                is_replicable: step.replicable_role().is_some(),
                is_static: false,
                is_live_table: step.waits_for_the_end(),
                has_endless_join: matches!(
                    &step,
                    Step::Join(Pairing {
                        scope: Scope::Interval([None, _] | [_, None]),
                        ..
                    })
                ),
                has_all_rows: matches!(step, Step::Source { .. } | Step::Project(_)),
            };
            if let Step::Source { table, .. } = step {
                (lineage.tables, lineage.paths) = ([table].into(), 1);
            }
            for before in inputs.iter().map(|&input| &self.lineages[input]) {
                lineage.tables.extend(&before.tables);
                lineage.paths = lineage.paths.saturating_add(before.paths);
                lineage.is_replicable &= before.is_replicable;
                lineage.is_static |= before.is_static;
                lineage.is_live_table |= before.is_live_table;
                lineage.has_endless_join |= before.has_endless_join;
                lineage.has_all_rows &= before.has_all_rows;
            }
            self.lineages.push(lineage);
            self.nodes.push(Node {
                id,
                origin: Origin::new(id),
                step,
                inputs,
                schema,
            });
            self.nodes.len() - 1
        })
    }
}

/// `text` cut down to a few words.
pub(super) fn short(text: String) -> String {
    const MOST_CHARS: usize = 60;
    match text.char_indices().nth(MOST_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

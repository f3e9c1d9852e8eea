//! Builds a job's operators, each distinct one once, so that queries share their common prefix.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::{Expr, WindowBound};
use fogline_operators::{Column, Filter, Project, Schema, Type};

use super::node::{call_name, list};
use super::{Node, OpId, Step, Table, stable_hash};

/// Operators in topological order, before any column or unused view is pruned.
#[derive(Debug, Default)]
pub struct Plan {
    pub(super) nodes: Vec<Node>,
    by_signature: BTreeMap<String, OpId>,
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
        self.add(step, Vec::new(), table.schema.clone())
    }

    pub fn filter(&mut self, input: OpId, predicate: Expr) -> OpId {
        let schema = self.schema(input).clone();
        let keep = (0..schema.columns.len()).collect();
        self.add(
            Step::Filter(Filter { predicate, keep }),
            vec![input],
            schema,
        )
    }

    pub fn project(&mut self, input: OpId, named: Vec<(String, Expr)>) -> OpId {
        let schema = named
            .iter()
            .map(|(name, expr)| Column::new(name, expr.ty()));
        let schema = Schema::new(schema.collect());
        let columns = named.into_iter().map(|(_, expr)| expr).collect();
        self.add(Step::Project(Project { columns }), vec![input], schema)
    }

    /// Adds a partial and its merge, and returns the merge. Its columns are the window's start and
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

    fn add(&mut self, step: Step, inputs: Vec<OpId>, schema: Schema) -> OpId {
        let ancestors = list(&inputs, |&input| self.nodes[input].id.to_string());
        let signature = format!("{} of {ancestors}", step.signature());
        let id = stable_hash(&signature);
        *self.by_signature.entry(signature).or_insert_with(|| {
            self.nodes.push(Node {
                id,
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

//! A compiled job: its replicable part, its global part, and the lanes between them.

use std::collections::BTreeSet;

use fogline_operators::Schema;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};

use super::fingerprint::fingerprint;
use super::plan::short;
use super::prune::prune;
use super::{
    Lane, Node, OpId, Plan, Query, Replicable, ReplicableOp, Step, Table, TableKey,
    TooManyOperators, stable_hash,
};

#[derive(Debug)]
pub struct Job {
    sql: String,
    tables: Vec<Table>,
    queries: Vec<Query>,
    /// A node's index is its `OpId`.
    graph: DiGraph<Node, ()>,
    replicable: Replicable,
    lanes: Vec<Lane>,
    fingerprint: u64,
    /// The queries that run on the edges, if there are any, as a job of their own.
    edge_part: Option<Box<Job>>,
}

impl Job {
    /// `plan` must hold one sink for each of `queries`.
    pub fn new(
        sql: String,
        tables: Vec<Table>,
        queries: Vec<Query>,
        plan: &Plan,
    ) -> Result<Job, TooManyOperators> {
        let (nodes, replicable_size) = replicable_first(prune(plan, &tables)?);
        let fingerprint = fingerprint(&tables, &queries, &nodes);
        let mut graph = DiGraph::new();
        for node in nodes {
            let inputs = node.inputs.clone();
            let to = graph.add_node(node);
            for from in inputs {
                graph.add_edge(NodeIndex::new(from), to, ());
            }
        }
        let mut job = Job {
            sql,
            tables,
            queries,
            graph,
            replicable: Replicable::default(),
            lanes: Vec::new(),
            fingerprint,
            edge_part: None,
        };
        job.lanes = job.find_lanes(replicable_size);
        job.replicable = job.find_replicable(replicable_size);
        Ok(job)
    }

    pub fn with_edge_part(self, part: Job) -> Job {
        Job {
            fingerprint: stable_hash(format!("{} and {}", self.fingerprint, part.fingerprint)),
            edge_part: Some(Box::new(part)),
            ..self
        }
    }

    pub fn edge_part(&self) -> Option<&Job> {
        self.edge_part.as_deref()
    }

    /// This job, and then its edge part.
    pub fn parts(&self) -> impl Iterator<Item = &Job> {
        std::iter::once(self).chain(self.edge_part())
    }

    /// Those of both parts.
    pub fn all_queries(&self) -> impl Iterator<Item = &Query> {
        self.parts().flat_map(Job::queries)
    }

    /// Whether an operator reads the lookup table of this name.
    pub fn looks_up(&self, name: &str) -> bool {
        (self.nodes())
            .any(|node| matches!(&node.step, Step::Lookup(lookup) if lookup.table == name))
    }

    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// A stable hash of the tables, queries and operators. Layout and comments do not change it.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// The inputs, whether or not a query reads them.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    pub fn queries(&self) -> &[Query] {
        &self.queries
    }

    pub fn replicable(&self) -> &Replicable {
        &self.replicable
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    /// Every operator, in topological order. The replicable ones come first.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.graph.raw_nodes().iter().map(|node| &node.weight)
    }

    pub fn node(&self, op: OpId) -> &Node {
        &self.graph[NodeIndex::new(op)]
    }

    /// `None` if no query reads the table.
    pub fn source(&self, key: TableKey) -> Option<OpId> {
        self.nodes()
            .position(|node| matches!(node.step, Step::Source { table, .. } if table == key))
    }

    /// The declared columns of a stream that no operator looks at.
    pub fn unread_columns(&self, key: TableKey) -> Vec<usize> {
        let Some(source) = self.source(key) else {
            return Vec::new();
        };
        let mut unread: Vec<usize> = (0..self.schema(source).columns.len()).collect();
        for reader in self.nodes().filter(|node| node.inputs.contains(&source)) {
            let Step::Project(project) = &reader.step else {
                return Vec::new();
            };
            let read: Vec<_> = project
                .columns
                .iter()
                .flat_map(|expr| expr.columns())
                .collect();
            unread.retain(|column| !read.contains(column));
        }
        unread
    }

    /// Of the operator's output. A partial's is the pane, the keys and the state columns.
    pub fn schema(&self, op: OpId) -> &Schema {
        &self.node(op).schema
    }

    /// What the operator does, for people.
    pub fn describe(&self, op: OpId) -> String {
        let node = self.node(op);
        node.describe(self.schema(node.inputs.first().copied().unwrap_or(op)))
    }

    /// The operators that the `query`-th query depends on, its sink included.
    pub(crate) fn operators_of(&self, query: usize) -> Vec<OpId> {
        let sink = self
            .nodes()
            .position(|node| matches!(node.step, Step::Sink { query: own, .. } if own == query));
        sink.into_iter()
            .flat_map(|sink| self.upstream(sink))
            .collect()
    }

    /// The ids under which a checkpoint holds the `query`-th query's state. Queries may share some.
    pub fn state_ids(&self, query: usize) -> BTreeSet<u64> {
        let nodes = self.operators_of(query).into_iter().map(|op| self.node(op));
        nodes
            .filter(|node| node.step.is_checkpointed())
            .map(|node| node.id)
            .collect()
    }

    /// Whether the `query`-th query holds rows back until a watermark, and so can find some late.
    pub fn is_timed(&self, query: usize) -> bool {
        let mut steps = self
            .operators_of(query)
            .into_iter()
            .map(|op| &self.node(op).step);
        steps.any(|step| step.is_checkpointed() && !step.waits_for_the_end())
    }

    /// `op` and all that it reads, directly or not.
    fn upstream(&self, op: OpId) -> BTreeSet<OpId> {
        let reversed = Reversed(&self.graph);
        Dfs::new(reversed, NodeIndex::new(op))
            .iter(reversed)
            .map(NodeIndex::index)
            .collect()
    }

    /// `op` and all that read it, directly or not.
    pub(super) fn downstream(&self, op: OpId) -> BTreeSet<OpId> {
        Dfs::new(&self.graph, NodeIndex::new(op))
            .iter(&self.graph)
            .map(NodeIndex::index)
            .collect()
    }

    fn find_lanes(&self, replicable_size: usize) -> Vec<Lane> {
        let mut lanes = Vec::new();
        for (to, node) in self.nodes().enumerate().skip(replicable_size) {
            let inputs = node.inputs.iter().enumerate();
            lanes.extend(
                inputs
                    .filter(|&(_, &from)| from < replicable_size)
                    .map(|(input, &from)| self.lane(from, to, input)),
            );
        }
        lanes
    }

    fn lane(&self, from: OpId, to: OpId, input: usize) -> Lane {
        let tables = self
            .upstream(from)
            .into_iter()
            .filter_map(|op| match self.node(op).step {
                Step::Source { table, .. } => Some(table),
                _ => None,
            });
        let queries = self
            .downstream(to)
            .into_iter()
            .filter_map(|op| match self.node(op).step {
                Step::Sink { query, .. } => Some(query),
                _ => None,
            });
        let queries: Vec<_> = queries.collect();
        let refreshes = queries
            .iter()
            .filter_map(|&query| self.queries[query].refresh);
        // Named by its reader, whose id covers all before it: pruning may change `from`.
        let named_by = |reader: u64| stable_hash(format!("lane {input} of {reader}"));
        Lane {
            id: named_by(self.node(to).id),
            origin_id: named_by(self.node(to).origin.id),
            from,
            to,
            input,
            tables: tables.collect(),
            pane: match &self.node(from).step {
                Step::Partial(aggregation) => Some(aggregation.pane()),
                _ => None,
            },
            refresh: refreshes.min(),
            is_timed: queries.iter().any(|&query| self.is_timed(query)),
            queries,
        }
    }

    fn find_replicable(&self, replicable_size: usize) -> Replicable {
        let ops = self
            .nodes()
            .take(replicable_size)
            .enumerate()
            .map(|(op, node)| ReplicableOp {
                label: short(self.describe(op)),
                role: node
                    .step
                    .replicable_role()
                    .expect("Grep's operators come first"),
                inputs: node.inputs.clone(),
                feeds_lane: self.lanes.iter().any(|lane| lane.from == op),
            });
        Replicable::new(ops.collect())
    }
}

/// Moves the replicable part, the largest predecessor-closed set of replicable operators, to the
/// front of a topological order, and says how large it is.
fn replicable_first(nodes: Vec<Node>) -> (Vec<Node>, usize) {
    let mut is_replicable = Vec::with_capacity(nodes.len());
    for node in &nodes {
        is_replicable.push(
            node.step.replicable_role().is_some()
                && node.inputs.iter().all(|&input| is_replicable[input]),
        );
    }
    let mut order: Vec<_> = nodes.into_iter().enumerate().collect();
    order.sort_by_key(|&(op, _)| !is_replicable[op]);
    let mut renumbered = vec![0; order.len()];
    for (new, (old, node)) in order.iter_mut().enumerate() {
        renumbered[*old] = new;
        node.inputs
            .iter_mut()
            .for_each(|input| *input = renumbered[*input]);
    }
    let replicable_size = is_replicable.iter().filter(|&&inside| inside).count();
    (
        order.into_iter().map(|(_, node)| node).collect(),
        replicable_size,
    )
}

//! The shape of the replicable part: all that cutting and scheduling need to know about a job.

use serde::{Deserialize, Serialize};

use super::{OpId, OpSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReplicableRole {
    /// A table's batches as they reach the fog. A source is in no cut and costs nothing.
    Source,
    Stateless,
    /// Holds its output back until it is flushed.
    Partial,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicableOp {
    /// A few words for people, such as `filter fare > 0`.
    pub label: String,
    pub role: ReplicableRole,
    pub inputs: Vec<OpId>,
    /// Whether an operator of the global part reads this one's output.
    pub feeds_lane: bool,
}

/// The operators that are correct on a share of the stream, in topological order: the paper's Grep.
///
/// A cut is the predecessor-closed set of them that runs on a fog, sources left out.
#[derive(Clone, Debug, Default)]
pub struct Replicable {
    ops: Vec<ReplicableOp>,
    consumers: Vec<Vec<OpId>>,
}

impl Replicable {
    /// Each operator's inputs must come before it.
    pub fn new(ops: Vec<ReplicableOp>) -> Self {
        let mut consumers = vec![Vec::new(); ops.len()];
        for (id, op) in ops.iter().enumerate() {
            for &input in &op.inputs {
                assert!(input < id, "the operators are not in topological order");
                consumers[input].push(id);
            }
        }
        Replicable { ops, consumers }
    }

    pub fn ops(&self) -> &[ReplicableOp] {
        &self.ops
    }

    /// The operators inside the replicable part that read `op`.
    pub fn consumers(&self, op: OpId) -> &[OpId] {
        &self.consumers[op]
    }

    pub fn is_source(&self, op: OpId) -> bool {
        self.ops[op].role == ReplicableRole::Source
    }

    /// The deepest cut: everything but the sources.
    pub fn full_cut(&self) -> OpSet {
        (0..self.ops.len())
            .filter(|&op| !self.is_source(op))
            .collect()
    }

    /// Whether `set`, which may come from a peer, is a cut of this graph.
    pub fn is_cut(&self, set: &OpSet) -> bool {
        set.iter()
            .all(|op| op < self.ops.len() && !self.is_source(op) && self.can_extend(set, op))
    }

    /// Whether a fog that runs `cut` has all the inputs of `op`.
    pub fn can_extend(&self, cut: &OpSet, op: OpId) -> bool {
        let inputs = &self.ops[op].inputs;
        inputs.iter().all(|&input| self.is_below(input, cut))
    }

    /// The operators whose output crosses the uplink under `cut`. Each is sent once.
    pub fn crossing(&self, cut: &OpSet) -> OpSet {
        let leaves = |op: OpId| {
            self.ops[op].feeds_lane || self.consumers[op].iter().any(|&next| !cut.contains(next))
        };
        (0..self.ops.len())
            .filter(|&op| self.is_below(op, cut) && leaves(op))
            .collect()
    }

    fn is_below(&self, op: OpId, cut: &OpSet) -> bool {
        self.is_source(op) || cut.contains(op)
    }
}

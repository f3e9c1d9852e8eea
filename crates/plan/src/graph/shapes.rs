//! Graphs for tests.

use super::{OpId, Replicable, ReplicableOp, ReplicableRole};

pub fn op(role: ReplicableRole, inputs: &[OpId], feeds_lane: bool) -> ReplicableOp {
    ReplicableOp {
        label: format!("{role:?}"),
        role,
        inputs: inputs.to_vec(),
        feeds_lane,
    }
}

/// A source and `length` operators in a row, the last of them a partial.
pub fn chain(length: usize) -> Replicable {
    let mut ops = vec![op(ReplicableRole::Source, &[], false)];
    ops.extend((1..length).map(|id| op(ReplicableRole::Stateless, &[id - 1], false)));
    ops.push(op(ReplicableRole::Partial, &[length - 1], true));
    Replicable::new(ops)
}

/// A source that `width` partials read, which makes 2^`width` cuts.
pub fn fan(width: usize) -> Replicable {
    let mut ops = vec![op(ReplicableRole::Source, &[], false)];
    ops.extend((0..width).map(|_| op(ReplicableRole::Partial, &[0], true)));
    Replicable::new(ops)
}

/// One or two sources and up to `most` operators, with forks and lanes anywhere.
/// Half of the graphs may have unions.
pub fn random(rng: &mut fastrand::Rng, most: usize) -> Replicable {
    let mut ops = vec![op(ReplicableRole::Source, &[], false); rng.usize(1..=2)];
    let most_inputs = rng.usize(1..=2);
    for _ in 0..rng.usize(1..=most) {
        let inputs: Vec<OpId> = (0..rng.usize(1..=most_inputs))
            .map(|_| rng.usize(..ops.len()))
            .collect();
        ops.push(op(ReplicableRole::Stateless, &inputs, false));
    }
    for id in 0..ops.len() {
        let is_read = ops.iter().any(|other| other.inputs.contains(&id));
        ops[id].feeds_lane = !is_read || rng.u8(..8) == 0;
    }
    Replicable::new(ops)
}

//! Graphs for tests.

use super::{Grep, GrepOp, GrepRole, OpId};

pub fn op(role: GrepRole, inputs: &[OpId], feeds_lane: bool) -> GrepOp {
    GrepOp {
        label: format!("{role:?}"),
        role,
        inputs: inputs.to_vec(),
        feeds_lane,
    }
}

/// A source and `length` operators in a row, the last of them a partial.
pub fn chain(length: usize) -> Grep {
    let mut ops = vec![op(GrepRole::Source, &[], false)];
    ops.extend((1..length).map(|id| op(GrepRole::Stateless, &[id - 1], false)));
    ops.push(op(GrepRole::Partial, &[length - 1], true));
    Grep::new(ops)
}

/// A source that `width` partials read, which makes 2^`width` cuts.
pub fn fan(width: usize) -> Grep {
    let mut ops = vec![op(GrepRole::Source, &[], false)];
    ops.extend((0..width).map(|_| op(GrepRole::Partial, &[0], true)));
    Grep::new(ops)
}

/// One or two sources and up to `most` operators, with forks and lanes anywhere.
/// Half of the graphs may have unions.
pub fn random(rng: &mut fastrand::Rng, most: usize) -> Grep {
    let mut ops = vec![op(GrepRole::Source, &[], false); rng.usize(1..=2)];
    let most_inputs = rng.usize(1..=2);
    for _ in 0..rng.usize(1..=most) {
        let inputs: Vec<OpId> = (0..rng.usize(1..=most_inputs))
            .map(|_| rng.usize(..ops.len()))
            .collect();
        ops.push(op(GrepRole::Stateless, &inputs, false));
    }
    for id in 0..ops.len() {
        let is_read = ops.iter().any(|other| other.inputs.contains(&id));
        ops[id].feeds_lane = !is_read || rng.u8(..8) == 0;
    }
    Grep::new(ops)
}

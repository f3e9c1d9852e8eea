//! The minimum edge-cut of the replicable part.

use petgraph::algo::ford_fulkerson;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef};

use super::{OpId, OpSet, Replicable, saturate};

/// Weights are scaled to add up to at most 2^50, so no flow ever fills such an arc.
const UNCUTTABLE: u64 = 1 << 60;
const PRECISION_BITS: f64 = 50.0;

/// Gmig: the cut inside `within` that minimises the `bytes` of the outputs that cross it plus the
/// `price` of the operators in it. Of several such cuts, the one that all the others contain.
///
/// Both weights must be finite and not negative.
pub fn min_cut(
    replicable: &Replicable,
    within: &OpSet,
    bytes: impl Fn(OpId) -> f64,
    price: impl Fn(OpId) -> f64,
) -> OpSet {
    if replicable.ops().iter().all(|op| op.inputs.len() <= 1) {
        cut_forest(replicable, within, bytes, price)
    } else {
        cut_by_flow(replicable, within, bytes, price)
    }
}

/// Without a union, no two branches meet, and one pass from the leaves does instead of a flow:
/// each output is either sent, or read on the fog by all of its readers.
fn cut_forest(
    replicable: &Replicable,
    within: &OpSet,
    bytes: impl Fn(OpId) -> f64,
    price: impl Fn(OpId) -> f64,
) -> OpSet {
    // What running all of an operator's readers comes to, and all that follows from them.
    let mut onward = vec![0.0; replicable.ops().len()];
    let mut kept = OpSet::new();
    for (id, op) in replicable.ops().iter().enumerate().rev() {
        let mut least = bytes(id);
        if !op.feeds_lane && onward[id] < least {
            least = onward[id];
            kept.insert(id);
        }
        if let Some(&input) = op.inputs.first() {
            onward[input] += match within.contains(id) {
                true => price(id) + least,
                false => f64::INFINITY,
            };
        }
    }
    saturate(replicable, &OpSet::new(), |op| {
        replicable.ops()[op]
            .inputs
            .iter()
            .any(|&input| kept.contains(input))
    })
}

fn cut_by_flow(
    replicable: &Replicable,
    within: &OpSet,
    bytes: impl Fn(OpId) -> f64,
    price: impl Fn(OpId) -> f64,
) -> OpSet {
    let count = replicable.ops().len();
    // Whole numbers make "this arc is full" exact, and a power of two keeps ties tied.
    let total: f64 = (0..count).map(|op| bytes(op) + price(op)).sum();
    let scale = (PRECISION_BITS - total.max(1e-9).log2().ceil()).exp2();
    let whole = |weight: f64| (weight * scale) as u64;

    let mut network = DiGraph::<(), u64>::new();
    let ops: Vec<NodeIndex> = (0..count).map(|_| network.add_node(())).collect();
    let (fog, cloud) = (network.add_node(()), network.add_node(()));
    for (id, op) in replicable.ops().iter().enumerate() {
        // All readers hang from one node, so that an output is paid for once.
        let output = network.add_node(());
        network.add_edge(ops[id], output, whole(bytes(id)));
        for &reader in replicable.consumers(id) {
            network.add_edge(output, ops[reader], UNCUTTABLE);
            // Nothing flows from the cloud back down to a fog.
            network.add_edge(ops[reader], ops[id], UNCUTTABLE);
        }
        if op.feeds_lane {
            network.add_edge(output, cloud, UNCUTTABLE);
        }
        if replicable.is_source(id) {
            network.add_edge(fog, ops[id], UNCUTTABLE);
        } else if within.contains(id) {
            network.add_edge(ops[id], cloud, whole(price(id)));
        } else {
            network.add_edge(ops[id], cloud, UNCUTTABLE);
        }
    }

    reachable_after_flow(&network, fog, cloud)
        .into_iter()
        .filter(|&node| node < count && !replicable.is_source(node))
        .collect()
}

/// The nodes that `from` can still reach once the greatest flow runs from it to `to`.
fn reachable_after_flow(network: &DiGraph<(), u64>, from: NodeIndex, to: NodeIndex) -> Vec<usize> {
    // petgraph searches breadth first, which makes this Edmonds-Karp.
    let (_, flows) = ford_fulkerson(network, from, to);
    let mut residual = network.filter_map(
        |_, _| Some(()),
        |arc, &capacity| (flows[arc.index()] < capacity).then_some(()),
    );
    for arc in network.edge_references() {
        if flows[arc.id().index()] > 0 {
            residual.add_edge(arc.target(), arc.source(), ());
        }
    }
    let mut search = Dfs::new(&residual, from);
    std::iter::from_fn(|| search.next(&residual))
        .map(NodeIndex::index)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{cuts, shapes};

    #[test]
    fn equals_brute_force_on_random_graphs() {
        let mut not_empty = 0;
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let replicable = shapes::random(&mut rng, 9);
            let ids = 0..replicable.ops().len();
            // Small whole weights, so that ties are common.
            let most = |op| if replicable.is_source(op) { 40 } else { 12 };
            let bytes: Vec<f64> = ids.clone().map(|op| rng.u8(..most(op)).into()).collect();
            let price: Vec<f64> = ids
                .clone()
                .map(|_| (rng.u64(..3) * (seed % 2)) as f64)
                .collect();
            let within: OpSet = ids.filter(|_| rng.u8(..10) > 0).collect();
            let value = |cut: &OpSet| {
                let sent: f64 = replicable.crossing(cut).iter().map(|op| bytes[op]).sum();
                let paid: f64 = cut.iter().map(|op| price[op]).sum();
                ((sent + paid) as u64, cut.len())
            };

            let all = cuts(&replicable, usize::MAX).unwrap();
            let allowed = all.into_iter().filter(|cut| cut.is_subset(&within));
            let best = allowed.min_by_key(value).unwrap();
            let found = min_cut(&replicable, &within, |op| bytes[op], |op| price[op]);
            assert_eq!(found, best, "seed {seed}");
            not_empty += usize::from(!found.is_empty());
        }
        assert!(not_empty > 500, "only {not_empty} cases moved anything");
    }

    #[test]
    fn an_output_with_several_readers_is_sent_once() {
        let replicable = shapes::fan(3);
        let cut_for = |each: f64| {
            let bytes = |op| if op == 0 { 10.0 } else { each };
            min_cut(&replicable, &replicable.full_cut(), bytes, |_| 0.0)
        };
        assert_eq!(cut_for(4.0), OpSet::new());
        assert_eq!(cut_for(3.0), replicable.full_cut());
    }
}

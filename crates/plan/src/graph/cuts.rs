//! Lists the cuts of the replicable part, and grows a cut until its fog is full.

use super::{OpId, OpSet, Replicable};

/// Every cut, or `None` if there are more than `limit`.
///
/// The empty cut comes first, and each cut after the one that lacks only its last operator.
/// The work is bounded by `limit`, however wide the graph is.
pub fn cuts(replicable: &Replicable, limit: usize) -> Option<Vec<OpSet>> {
    let mut cuts = vec![OpSet::new()];
    for op in replicable.full_cut().iter() {
        for index in 0..cuts.len() {
            if replicable.can_extend(&cuts[index], op) {
                let mut deeper = cuts[index].clone();
                deeper.insert(op);
                cuts.push(deeper);
            }
        }
        if cuts.len() > limit {
            return None;
        }
    }
    (cuts.len() <= limit).then_some(cuts)
}

/// Gsat: grows the cut `from` in topological order, by each operator that `admit` takes.
///
/// `admit` is asked once about each operator whose inputs are in place, so it can keep a total.
pub fn saturate(
    replicable: &Replicable,
    from: &OpSet,
    mut admit: impl FnMut(OpId) -> bool,
) -> OpSet {
    let mut cut = from.clone();
    for op in
        (0..replicable.ops().len()).filter(|&op| !replicable.is_source(op) && !from.contains(op))
    {
        if replicable.can_extend(&cut, op) && admit(op) {
            cut.insert(op);
        }
    }
    cut
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::shapes;

    #[test]
    fn lists_exactly_the_closed_sets() {
        for seed in 0..300 {
            let replicable = shapes::random(&mut fastrand::Rng::with_seed(seed), 8);
            let mut expected: Vec<OpSet> = (0..1u64 << replicable.ops().len())
                .map(|bits| OpSet::from(vec![bits]))
                .filter(|set| replicable.is_cut(set))
                .collect();
            let mut listed = cuts(&replicable, expected.len()).unwrap();
            assert_eq!(cuts(&replicable, expected.len() - 1), None, "seed {seed}");
            listed.sort();
            expected.sort();
            assert_eq!(listed, expected, "seed {seed}");
        }
    }

    #[test]
    fn gives_up_on_a_wide_graph() {
        assert_eq!(cuts(&shapes::fan(200), 1000), None);
    }

    #[test]
    fn growth_skips_what_follows_a_refused_operator() {
        let grown = saturate(&shapes::chain(4), &OpSet::new(), |op| op != 3);
        assert_eq!(grown, OpSet::from_iter([1, 2]));
    }
}

//! Divides the global part into units, each with its own watermark, state and snapshots.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;

use super::{Job, LaneTime, OpId, OpSet, Reach};

/// Queries that share state. One whose reach is unbounded, as with sessions or a live table, shares
/// none, because a repair replaces all of its state.
#[derive(Debug)]
pub struct Unit {
    pub queries: Vec<usize>,
    pub lanes: Vec<usize>,
    /// Those of the global part.
    pub ops: OpSet,
    pub is_bounded: bool,
}

#[derive(Debug)]
pub struct Units {
    pub all: Vec<Unit>,
    /// The index of each query's unit.
    pub of_query: Vec<usize>,
    pub times: Vec<Option<LaneTime>>,
    /// For each query, by lane.
    pub reaches: Vec<BTreeMap<usize, Reach>>,
}

impl Units {
    pub fn new(job: &Job) -> Units {
        let (times, count) = (LaneTime::of_lanes(job), job.queries().len());
        let first = job.replicable().ops().len();
        let ops: Vec<Vec<OpId>> = (0..count).map(|query| job.operators_of(query)).collect();
        let mut reaches: Vec<_> = (0..count).map(|_| BTreeMap::new()).collect();
        for (index, (lane, time)) in job.lanes().iter().zip(&times).enumerate() {
            for &query in &lane.queries {
                let reach = |time| Reach::new(job, &ops[query], index, time);
                reaches[query].extend(time.as_ref().and_then(reach).map(|reach| (index, reach)));
            }
        }
        let is_bounded = |query: usize| reaches[query].values().all(Reach::is_bounded);
        let global = |query: usize| ops[query].iter().copied().filter(|&op| op >= first);

        let (mut groups, mut users) = (UnionFind::new(count), BTreeMap::new());
        for query in (0..count).filter(|&query| is_bounded(query)) {
            for op in global(query) {
                groups.union(query, *users.entry(op).or_insert(query));
            }
        }
        let mut members = BTreeMap::<usize, Vec<usize>>::new();
        for query in 0..count {
            members.entry(groups.find(query)).or_default().push(query);
        }
        let mut of_query = vec![0; count];
        let unit = |(index, queries): (usize, Vec<usize>)| {
            queries.iter().for_each(|&query| of_query[query] = index);
            let ops: OpSet = queries.iter().flat_map(|&query| global(query)).collect();
            let lanes = (0..job.lanes().len()).filter(|&lane| ops.contains(job.lanes()[lane].to));
            Unit {
                lanes: lanes.collect(),
                is_bounded: is_bounded(queries[0]),
                ops,
                queries,
            }
        };
        Units {
            all: members.into_values().enumerate().map(unit).collect(),
            of_query,
            times,
            reaches,
        }
    }
}

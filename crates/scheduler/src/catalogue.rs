//! Values a job's cuts for one fog, and finds those worth choosing from.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{Load, Profile};
use fogline_plan::graph::{self, OpId, OpSet, Replicable, ReplicableRole};

/// A graph with more cuts than this is wide: its cuts are searched for, not listed.
const MOST_LISTED: usize = 4096;
/// How many minimum cuts the search of a wide graph may compute for one fog.
const MOST_PROBES: usize = 24;

/// A cut, and what it would mean for one fog.
#[derive(Clone, Debug)]
pub struct Choice {
    pub cut: Arc<OpSet>,
    /// The fog's part of B.
    pub bytes: f64,
    /// The larger of its CPU and memory shares.
    pub share: f64,
}

impl Choice {
    pub fn fits(&self) -> bool {
        self.share <= 1.0
    }
}

/// What a cut sends.
struct Crossing {
    ops: Vec<OpId>,
    streams: bool,
}

impl Crossing {
    fn new(replicable: &Replicable, cut: &OpSet) -> Self {
        let ops: Vec<OpId> = replicable.crossing(cut).iter().collect();
        let streams = ops
            .iter()
            .any(|&op| replicable.ops()[op].role != ReplicableRole::Partial);
        Crossing { ops, streams }
    }

    fn bytes(&self, profile: &Profile) -> f64 {
        let overhead = match self.streams {
            true => profile.overhead.streaming,
            false => profile.overhead.flushing,
        };
        let outputs = self.ops.iter().map(|&op| profile.loads[op].bytes);
        outputs.sum::<f64>() + overhead
    }
}

struct Listed {
    cut: Arc<OpSet>,
    crossing: Crossing,
    /// An earlier cut's place and the one operator that this adds, so that usage is one addition.
    extends: Option<(usize, OpId)>,
}

pub struct Catalogue {
    replicable: Replicable,
    listed: Option<Vec<Listed>>,
}

impl Catalogue {
    pub fn new(replicable: Replicable) -> Self {
        let listed = graph::cuts(&replicable, MOST_LISTED).map(|cuts| {
            let places: BTreeMap<&OpSet, usize> = cuts.iter().zip(0..).collect();
            let list = |cut: &OpSet| Listed {
                cut: Arc::new(cut.clone()),
                crossing: Crossing::new(&replicable, cut),
                extends: cut.iter().last().map(|last| {
                    let mut shallower = cut.clone();
                    shallower.remove(last);
                    (places[&shallower], last)
                }),
            };
            cuts.iter().map(list).collect()
        });
        Catalogue { replicable, listed }
    }

    pub fn replicable(&self) -> &Replicable {
        &self.replicable
    }

    /// Whether every cut is a candidate.
    pub(crate) fn is_complete(&self) -> bool {
        self.listed.is_some()
    }

    /// Whether a fog with this cut sends a message for every batch.
    pub fn streams(&self, cut: &OpSet) -> bool {
        Crossing::new(&self.replicable, cut).streams
    }

    pub fn value(&self, profile: &Profile, cut: impl Into<Arc<OpSet>>) -> Choice {
        let cut = cut.into();
        Choice {
            bytes: Crossing::new(&self.replicable, &cut).bytes(profile),
            share: profile.usage(&cut).share(),
            cut,
        }
    }

    /// The cuts that fit, inside `within` if it is given. Never empty: the empty cut always fits.
    pub fn fitting(&self, profile: &Profile, within: Option<&OpSet>) -> Vec<Choice> {
        let mut choices = match (&self.listed, within) {
            (Some(listed), _) => value_all(listed, profile),
            (None, Some(within)) => self.search(profile, within),
            (None, None) => self.search(profile, &self.replicable.full_cut()),
        };
        choices
            .retain(|choice| choice.fits() && within.is_none_or(|all| choice.cut.is_subset(all)));
        choices
    }

    /// The fitting cuts that no other beats on both counts, by rising share and falling bytes.
    /// The last is therefore the paper's Gmig.
    pub(crate) fn candidates(&self, profile: &Profile, within: Option<&OpSet>) -> Vec<Choice> {
        let mut candidates = self.fitting(profile, within);
        candidates.sort_by(|a, b| {
            (a.share.total_cmp(&b.share))
                .then_with(|| a.bytes.total_cmp(&b.bytes))
                .then_with(|| a.cut.len().cmp(&b.cut.len()))
        });
        candidates.dedup_by(|next, kept| next.bytes >= kept.bytes);
        candidates
    }

    /// Gsat: `from`, and as much more of `within` as keeps the fog's share at most `room`.
    pub fn fill(&self, profile: &Profile, from: &OpSet, within: &OpSet, room: f64) -> OpSet {
        let mut used = profile.usage(from);
        graph::saturate(&self.replicable, from, |op| {
            let more = used.plus(profile.loads[op]);
            let admitted = within.contains(op) && more.share() <= room;
            if admitted {
                used = more;
            }
            admitted
        })
    }

    /// Good cuts of a wide graph: the minimum cut of Gsat, and the corners of the trade between
    /// bytes and usage, each found as a minimum cut with a price on usage.
    fn search(&self, profile: &Profile, within: &OpSet) -> Vec<Choice> {
        let weight = |load: Load| load.cpu + load.memory;
        let cheapest = |within: &OpSet, price: f64| {
            let bytes = |op: OpId| profile.loads[op].bytes;
            let cut = graph::min_cut(&self.replicable, within, bytes, |op| {
                price * weight(profile.loads[op])
            });
            self.value(profile, cut)
        };
        let mut found = vec![self.value(profile, OpSet::new()), cheapest(within, 0.0)];
        let mut gaps = VecDeque::from([(0, 1)]);
        for _ in 0..MOST_PROBES {
            let Some((light, heavy)) = gaps.pop_front() else {
                break;
            };
            let added = weight(profile.usage(&found[heavy].cut.without(&found[light].cut)));
            let price = (found[light].bytes - found[heavy].bytes) / added.max(1e-12);
            // Cuts only shrink as the price rises.
            let between = cheapest(&found[heavy].cut, price.max(0.0));
            if found[light].fits() && found.iter().all(|known| known.cut != between.cut) {
                gaps.extend([(light, found.len()), (found.len(), heavy)]);
                found.push(between);
            }
        }
        if !found[1].fits() {
            for bound in [within, &Arc::clone(&found[1].cut)] {
                found.push(cheapest(
                    &self.fill(profile, &OpSet::new(), bound, 1.0),
                    0.0,
                ));
            }
        }
        found
    }
}

fn value_all(listed: &[Listed], profile: &Profile) -> Vec<Choice> {
    let mut usages: Vec<Load> = Vec::with_capacity(listed.len());
    let value = |entry: &Listed| {
        let usage = entry.extends.map_or(Load::default(), |(place, op)| {
            usages[place].plus(profile.loads[op])
        });
        usages.push(usage);
        Choice {
            cut: Arc::clone(&entry.cut),
            bytes: entry.crossing.bytes(profile),
            share: usage.share(),
        }
    };
    listed.iter().map(value).collect()
}

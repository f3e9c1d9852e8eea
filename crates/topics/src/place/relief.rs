//! Where topics go that fit nowhere, and the moves that relieve a broker.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{MARGIN, Problem, with};
use crate::model::Model;

/// What a move must gain in strain, and what it costs to use one more broker.
const LEAST_GAIN: f64 = 0.1;
const OPENING: f64 = 0.05;
/// Only a broker's heaviest and worst-off topics are tried, which bounds the work for a move.
const CANDIDATES: usize = 6;
/// Likewise the least loaded brokers, and as many of the nearest.
const DESTINATIONS: usize = 8;
/// The model costs as much as a set is long, and says little of one more topic among this many.
const CROWD: usize = 16;
/// Crowds are evened out once one is this many times another.
const UNEVEN: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub topic: usize,
    pub from: usize,
    pub to: usize,
}

impl Move {
    pub fn apply(self, sets: &mut [Vec<usize>]) {
        sets[self.from].retain(|&topic| topic != self.topic);
        sets[self.to].push(self.topic);
    }
}

impl Problem<'_> {
    /// How far each member is over its margin, on the log scale.
    fn excesses(&self, site: usize, set: &[usize]) -> impl Iterator<Item = f64> {
        let predictions = self.predict_with(Model::p90s, &self.sites[site], set);
        predictions
            .zip(set)
            .map(|(p90, &topic)| (p90 / (MARGIN * self.topics[topic].target)).ln().max(0.0))
    }

    /// The share of a broker's cores that a set takes.
    fn share_of(&self, site: usize, set: &[usize]) -> f64 {
        self.busy(&self.sites[site], set) / self.sites[site].usable()
    }

    /// Zero for a set that `fill` could have made, and finite for any.
    fn strain(&self, site: usize, set: &[usize]) -> f64 {
        let overload = (self.share_of(site, set) - 1.0).max(0.0);
        let overcrowding = set.len().saturating_sub(self.k) as f64;
        self.excesses(site, set).sum::<f64>() + 20.0 * overload + 2.0 * LEAST_GAIN * overcrowding
    }

    /// What it costs to add a topic to a set. Load breaks ties, towards an even spread.
    fn cost_of_adding(&self, site: usize, set: &[usize], topic: usize) -> f64 {
        let after = with(set, topic);
        let opening = if set.is_empty() { OPENING } else { 0.0 };
        self.strain(site, &after) - self.strain(site, set)
            + opening
            + 0.01 * self.share_of(site, &after)
    }

    /// Sorts as the share of its cores that a set takes, and then as its length.
    fn fullness(&self, site: usize, busy: f64, topics: usize) -> (u64, usize) {
        ((busy / self.sites[site].usable()).to_bits(), topics)
    }

    /// Puts topics that fit nowhere where they do least harm: a live topic must be somewhere.
    pub(crate) fn overfill(&self, sets: &mut [Vec<usize>], mut topics: Vec<usize>) {
        topics.sort_by(|&a, &b| self.weight(&[b]).total_cmp(&self.weight(&[a])));
        let mut busy = Vec::from_iter(sets.iter().map(|set| self.weight(set)));
        let entry = |site, busy, topics| Reverse((self.fullness(site, busy, topics), site));
        let sites = 0..sets.len();
        let mut emptiest =
            BinaryHeap::from_iter(sites.map(|site| entry(site, busy[site], sets[site].len())));
        for topic in topics {
            let few = std::iter::from_fn(|| Some(emptiest.pop()?.0.1)).take(DESTINATIONS);
            let few = Vec::from_iter(few);
            let costs = few.iter().map(|&site| {
                let set = &sets[site];
                (self.cost_of_adding(site, set, topic), site)
            });
            let best = match few.iter().any(|&site| sets[site].len() > CROWD) {
                true => few.first().copied(),
                false => (costs.min_by(|a, b| a.0.total_cmp(&b.0))).map(|(_, site)| site),
            };
            let Some(best) = best else { return };
            sets[best].push(topic);
            busy[best] += self.weight(&[topic]);
            emptiest
                .extend((few.into_iter()).map(|site| entry(site, busy[site], sets[site].len())));
        }
    }

    /// The moves that even out a crowded broker with the others, as when it was the first to join.
    pub(crate) fn shed(
        &self,
        sets: &[Vec<usize>],
        from: usize,
        is_movable: impl Fn(usize) -> bool,
    ) -> Vec<Move> {
        let set = &sets[from];
        if set.len() <= CROWD.max(self.k) {
            return Vec::new();
        }
        // A topic that is idle now still counts for something.
        let mean = (self.weight(set) / set.len() as f64).max(1e-9);
        let weight = |site: usize, topics: &[usize]| {
            (self.weight(topics) + mean * topics.len() as f64) / self.sites[site].usable()
        };
        let others = (0..sets.len()).filter(|&site| site != from);
        let mut lightest =
            BinaryHeap::from_iter(others.map(|to| Reverse((weight(to, &sets[to]).to_bits(), to))));
        let (mut own, mut moves) = (weight(from, set), Vec::new());
        for &topic in set.iter().filter(|&&topic| is_movable(topic)) {
            let Some(mut entry) = lightest.peek_mut() else {
                break;
            };
            let Reverse((bits, to)) = *entry;
            let (left, theirs) = (own - weight(from, &[topic]), f64::from_bits(bits));
            let slack = if moves.is_empty() { UNEVEN } else { 1.0 };
            let (after, demand) = (theirs + weight(to, &[topic]), &self.topics[topic]);
            if left >= slack * after && self.sites[to].delay(topic) < demand.target / 2.0 {
                (own, *entry) = (left, Reverse((after.to_bits(), to)));
                moves.push(Move { topic, from, to });
            }
        }
        moves
    }

    /// `others` are in order of their fullness.
    fn destinations(&self, others: &[usize], topic: usize) -> Vec<usize> {
        let mut sites = others.to_vec();
        if let Some(rest) = sites.get_mut(DESTINATIONS..) {
            rest.sort_by_cached_key(|&site| self.sites[site].delay(topic).to_bits());
        }
        sites.truncate(2 * DESTINATIONS);
        sites
    }

    /// The move off one broker that helps most, if any helps enough.
    pub(crate) fn relieve(
        &self,
        sets: &[Vec<usize>],
        from: usize,
        is_movable: impl Fn(usize) -> bool,
    ) -> Option<Move> {
        let set = &sets[from];
        let mut ranked: Vec<(usize, f64)> = set
            .iter()
            .copied()
            .zip(self.excesses(from, set))
            .filter(|(topic, _)| is_movable(*topic))
            .collect();
        ranked.sort_by(|a, b| self.weight(&[b.0]).total_cmp(&self.weight(&[a.0])));
        if let Some(lighter) = ranked.get_mut(CANDIDATES..) {
            lighter.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        let mut others = Vec::from_iter((0..sets.len()).filter(|&to| to != from));
        others.sort_by_cached_key(|&to| self.fullness(to, self.weight(&sets[to]), sets[to].len()));
        let before = self.strain(from, set);
        let options = ranked
            .into_iter()
            .take(2 * CANDIDATES)
            .flat_map(|(topic, _)| {
                let rest: Vec<usize> = set
                    .iter()
                    .copied()
                    .filter(|&other| other != topic)
                    .collect();
                let relief = before - self.strain(from, &rest);
                self.destinations(&others, topic)
                    .into_iter()
                    .map(move |to| {
                        (
                            relief - self.cost_of_adding(to, &sets[to], topic),
                            Move { topic, from, to },
                        )
                    })
            });
        let (gain, best) = options.min_by(|a, b| b.0.total_cmp(&a.0))?;
        (gain >= LEAST_GAIN).then_some(best)
    }
}

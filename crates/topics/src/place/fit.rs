//! The default heuristic, and the moves that mend or shrink a placement that is in use.
//!
//! Topics go by falling load to the fullest broker that stays feasible, judged with that broker's
//! own size and delay.

use super::{MARGIN, Problem};
use crate::model::Model;

/// Near saturation a slight error in a rate or in the model is a large one in latency, so
/// a broker is not filled beyond this share of its cores.
const FULL: f64 = 0.85;
/// What a move must gain in strain, and what it costs to use one more broker.
const LEAST_GAIN: f64 = 0.1;
const OPENING: f64 = 0.05;
/// Only a broker's heaviest and worst-off topics are tried, which bounds the work for a move.
const CANDIDATES: usize = 6;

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

fn with(set: &[usize], topic: usize) -> Vec<usize> {
    [set, &[topic]].concat()
}

impl Problem<'_> {
    /// Adds topics to sets, and returns those that fit nowhere.
    pub fn fill(&self, sets: &mut [Vec<usize>], mut topics: Vec<usize>) -> Vec<usize> {
        topics.sort_by(|&a, &b| self.busy(&[b]).total_cmp(&self.busy(&[a])));
        topics.retain(|&topic| {
            let site = self
                .fullest_fit(sets, topic, None)
                .or_else(|| self.best_empty(sets, topic));
            site.map(|site| sets[site].push(topic)).is_none()
        });
        topics.sort_unstable();
        topics
    }

    fn fullest_fit(
        &self,
        sets: &[Vec<usize>],
        topic: usize,
        except: Option<usize>,
    ) -> Option<usize> {
        let open = (0..sets.len())
            .filter(|&site| (1..self.k).contains(&sets[site].len()) && Some(site) != except);
        let room = |site: usize| {
            FULL * self.sites[site].usable() - self.busy(&sets[site]) - self.busy(&[topic])
        };
        let mut roomy: Vec<(f64, usize)> = open
            .map(|site| (room(site), site))
            .filter(|(room, _)| *room >= 0.0)
            .collect();
        roomy.sort_by(|a, b| a.0.total_cmp(&b.0));
        roomy
            .into_iter()
            .map(|(_, site)| site)
            .find(|&site| self.is_feasible(&self.sites[site], &with(&sets[site], topic)))
    }

    /// The largest, which will take the most others, and then the nearest.
    fn best_empty(&self, sets: &[Vec<usize>], topic: usize) -> Option<usize> {
        let mut empty: Vec<usize> = (0..sets.len())
            .filter(|&site| sets[site].is_empty())
            .collect();
        empty.sort_by(|&a, &b| {
            let (a, b) = (&self.sites[a], &self.sites[b]);
            b.cores
                .total_cmp(&a.cores)
                .then(a.delay(topic).total_cmp(&b.delay(topic)))
        });
        empty
            .into_iter()
            .find(|&site| self.is_feasible(&self.sites[site], &[topic]))
    }

    /// How far each member is over its margin, on the log scale.
    fn excesses(&self, site: usize, set: &[usize]) -> impl Iterator<Item = f64> {
        let predictions = self.predict_with(Model::p90s, &self.sites[site], set);
        predictions
            .zip(set)
            .map(|(p90, &topic)| (p90 / (MARGIN * self.topics[topic].target)).ln().max(0.0))
    }

    /// Zero for a set that `fill` could have made, and finite for any.
    fn strain(&self, site: usize, set: &[usize]) -> f64 {
        let overload = (self.busy(set) / self.sites[site].usable() - FULL).max(0.0);
        let overcrowding = set.len().saturating_sub(self.k) as f64;
        self.excesses(site, set).sum::<f64>() + 20.0 * overload + 2.0 * LEAST_GAIN * overcrowding
    }

    /// What it costs to add a topic to a set. Load breaks ties, towards an even spread.
    fn cost_of_adding(&self, site: usize, set: &[usize], topic: usize) -> f64 {
        let after = with(set, topic);
        let opening = if set.is_empty() { OPENING } else { 0.0 };
        self.strain(site, &after) - self.strain(site, set)
            + opening
            + 0.01 * self.busy(&after) / self.sites[site].usable()
    }

    /// Where a topic that fits nowhere does least harm: a live topic must be somewhere.
    pub(crate) fn least_bad(&self, sets: &[Vec<usize>], topic: usize) -> Option<usize> {
        let costs =
            (0..sets.len()).map(|site| (self.cost_of_adding(site, &sets[site], topic), site));
        costs
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, site)| site)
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
        ranked.sort_by(|a, b| self.busy(&[b.0]).total_cmp(&self.busy(&[a.0])));
        if let Some(lighter) = ranked.get_mut(CANDIDATES..) {
            lighter.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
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
                let others = (0..sets.len()).filter(move |&to| to != from);
                others.map(move |to| {
                    (
                        relief - self.cost_of_adding(to, &sets[to], topic),
                        Move { topic, from, to },
                    )
                })
            });
        let (gain, best) = options.min_by(|a, b| b.0.total_cmp(&a.0))?;
        (gain >= LEAST_GAIN).then_some(best)
    }

    /// The moves that free one broker, the least loaded that can be, with every set still feasible.
    pub(crate) fn consolidate(
        &self,
        sets: &[Vec<usize>],
        is_movable: impl Fn(usize) -> bool,
    ) -> Vec<Move> {
        let mut used: Vec<usize> = (0..sets.len())
            .filter(|&site| {
                !sets[site].is_empty() && sets[site].iter().all(|&topic| is_movable(topic))
            })
            .collect();
        used.sort_by(|&a, &b| self.busy(&sets[a]).total_cmp(&self.busy(&sets[b])));
        let empty = |from: usize| {
            let mut after = sets.to_vec();
            let moves = sets[from].iter().map(|&topic| {
                let step = Move {
                    topic,
                    from,
                    to: self.fullest_fit(&after, topic, Some(from))?,
                };
                step.apply(&mut after);
                Some(step)
            });
            moves.collect::<Option<Vec<Move>>>()
        };
        used.into_iter().find_map(empty).unwrap_or_default()
    }
}

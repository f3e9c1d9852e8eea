//! The default heuristic.
//!
//! Topics go by falling latency when alone to the fullest broker that stays feasible, judged with that broker's
//! own size and delay. Each asks the model about only a few brokers, so the time is nearly linear.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{LEAST_HEADROOM, MARGIN, Placement, Problem, Site, USUAL_HEADROOM, with};

/// Latency rises steeply before a broker is full. So after the fullest that has room for a topic, each
/// that is tried has this many times more to spare, starting from so many cores. Last come the emptiest.
const SPARE: (f64, f64) = (1.3, 0.01);
const EMPTIEST: usize = 4;
/// A broker whose own topics could not bear a newcomer is tried again only for one this much lighter.
const LIGHTER: f64 = 0.9;
/// The headroom rises by a step for each so many topics, since each step packs them all again.
const HEADROOM_STEP: (f64, usize) = (0.01, 200);
/// The model costs as much as a set is long, so a longer one than this takes many topics at once.
const LONG_SET: usize = 32;

/// The brokers in use that can take another topic, by the cores that they have to spare.
struct Rooms<'a> {
    problem: &'a Problem<'a>,
    sets: &'a mut [Vec<usize>],
    /// The bits of a float that is not negative sort as it does.
    open: BTreeSet<(u64, usize)>,
    keys: Vec<Option<u64>>,
}

impl<'a> Rooms<'a> {
    fn new(problem: &'a Problem<'a>, sets: &'a mut [Vec<usize>]) -> Self {
        let mut rooms = Rooms {
            problem,
            open: BTreeSet::new(),
            keys: vec![None; sets.len()],
            sets,
        };
        (0..rooms.sets.len()).for_each(|site| rooms.measure(site));
        rooms
    }

    fn measure(&mut self, site: usize) {
        let (problem, set) = (self.problem, &self.sets[site]);
        let own = &problem.sites[site];
        let room = || own.usable() - problem.busy(own, set);
        self.set_room(site, (1..problem.k).contains(&set.len()).then(room));
    }

    fn set_room(&mut self, site: usize, room: Option<f64>) {
        let key = room.filter(|&room| room > 0.0).map(f64::to_bits);
        if let Some(old) = std::mem::replace(&mut self.keys[site], key) {
            self.open.remove(&(old, site));
        }
        self.open.extend(key.map(|key| (key, site)));
    }

    /// Adds the first of `topics`, and any more that a long set can take with it. Returns how many.
    fn add(&mut self, site: usize, topics: &[usize]) -> usize {
        let (problem, set) = (self.problem, &self.sets[site]);
        let mut count = match set.len() {
            ..LONG_SET => 1,
            len => (len / 2).min(problem.k - len).min(topics.len()),
        };
        let fits =
            |count| problem.is_feasible(&problem.sites[site], &[set, &topics[..count]].concat());
        while count > 1 && !fits(count) {
            count /= 2;
        }
        self.sets[site].extend(&topics[..count]);
        self.measure(site);
        count
    }

    fn fullest_fit(&mut self, topic: usize) -> Option<usize> {
        let problem = self.problem;
        let (demand, need) = (&problem.topics[topic], problem.weight(&[topic]));
        let near = |room: f64| {
            let roomy = self.open.range((room.abs().to_bits(), 0)..);
            roomy.filter(|&&(_, site)| problem.sites[site].delay(topic) < demand.target)
        };
        let (mut sites, mut spare) = (Vec::new(), 0.0);
        while let Some(&(room, site)) = near(need + spare).next() {
            sites.push(site);
            spare = (SPARE.0 * (f64::from_bits(room) - need).max(spare)).max(SPARE.1);
        }
        let emptiest = near(need).rev().take(EMPTIEST).map(|&(_, site)| site);
        let untried = Vec::from_iter(emptiest.filter(|site| !sites.contains(site)));
        sites.extend(untried);
        sites.into_iter().find(|&site| {
            let set = with(&self.sets[site], topic);
            if problem.busy(&problem.sites[site], &set) >= problem.sites[site].usable() {
                return false;
            }
            let p90s = problem.predict(&problem.sites[site], &set);
            let mut members = p90s.zip(&set);
            let missed = members.find(|&(p90, &own)| p90 > MARGIN * problem.topics[own].target);
            if missed.is_some_and(|(_, &own)| own != topic) {
                self.set_room(site, Some(LIGHTER * need));
            }
            missed.is_none()
        })
    }
}

impl Problem<'_> {
    /// As few brokers as the least headroom allows, and then as much headroom as those leave.
    pub(super) fn best_fit(&self) -> Placement {
        let cost = |placement: &Placement| (placement.unmet.len(), placement.brokers());
        let mut best = self.pack(LEAST_HEADROOM, 0);
        let steps = self.topics.len().div_ceil(HEADROOM_STEP.1).max(1) as f64;
        let step = (steps * HEADROOM_STEP.0).min(USUAL_HEADROOM - LEAST_HEADROOM);
        let headrooms = (1..).map(|count| LEAST_HEADROOM + f64::from(count) * step);
        for headroom in headrooms.take_while(|&headroom| headroom <= USUAL_HEADROOM) {
            let wider = self.pack(headroom, best.brokers());
            if cost(&wider) > cost(&best) {
                break;
            }
            best = wider;
        }
        // A broker with no headroom is better than none.
        best.unmet = self.fill(&mut best.sets, best.unmet);
        let tight = (!best.unmet.is_empty()).then(|| self.pack(0.0, 0));
        (tight.filter(|tight| tight.unmet.len() < best.unmet.len())).unwrap_or(best)
    }

    /// It looks no further once it needs only `enough` brokers.
    fn pack(&self, headroom: f64, enough: usize) -> Placement {
        let (problem, mut sets) = (self.with_headroom(headroom), vec![vec![]; self.sites.len()]);
        let unmet = problem.fill(&mut sets, (0..self.topics.len()).collect());
        problem.compact(&mut sets, enough);
        let unmet = problem.fill(&mut sets, unmet);
        Placement { sets, unmet }
    }

    /// Adds topics to sets, and returns those that fit nowhere.
    pub fn fill(&self, sets: &mut [Vec<usize>], topics: Vec<usize>) -> Vec<usize> {
        let unused = self.unused(sets);
        self.fill_from(sets, topics, unused)
    }

    /// As [`fill`](Self::fill), where only the `unused` sites may be opened.
    pub(super) fn fill_from(
        &self,
        sets: &mut [Vec<usize>],
        mut topics: Vec<usize>,
        mut unused: Vec<Vec<usize>>,
    ) -> Vec<usize> {
        // Topics with long messages bear less load beside them, so they are best kept together.
        topics.sort_by_cached_key(|&topic| {
            let load = self.topics[topic].load.with_overhead(0.0);
            Reverse((load.work / (1.0 - load.share()).max(0.0)).to_bits())
        });
        let (mut rooms, mut unmet, mut next) = (Rooms::new(self, sets), Vec::new(), 0);
        while let Some(&topic) = topics.get(next) {
            let site = (rooms.fullest_fit(topic)).or_else(|| self.open_one(&mut unused, topic));
            unmet.extend(site.is_none().then_some(topic));
            next += site.map_or(1, |site| rooms.add(site, &topics[next..]));
        }
        unmet.sort_unstable();
        unmet
    }

    /// The sites with no topic, in runs of those that are alike, each with its first site last.
    fn unused(&self, sets: &[Vec<usize>]) -> Vec<Vec<usize>> {
        let empty = Vec::from_iter((0..sets.len()).filter(|&site| sets[site].is_empty()));
        let runs = empty.chunk_by(|&a, &b| self.sites[a].is_like(&self.sites[b]));
        runs.map(|run| run.iter().rev().copied().collect())
            .collect()
    }

    /// Takes the largest, which will take the most others, and then the nearest.
    fn open_one(&self, unused: &mut [Vec<usize>], topic: usize) -> Option<usize> {
        let firsts = unused.iter_mut().filter_map(|run| {
            let site = &self.sites[*run.last()?];
            Some((site, site.delay(topic), run))
        });
        let mut firsts = Vec::from_iter(firsts.filter(|own| own.1 < self.topics[topic].target));
        firsts.sort_by(|a, b| (b.0.cores.total_cmp(&a.0.cores)).then(a.1.total_cmp(&b.1)));
        // Further ones of the same size would fail too, unless their corrections are lower.
        firsts.dedup_by(|(a, ..), (b, ..)| {
            std::ptr::eq(a.model, b.model) && a.cores == b.cores && a.correction >= b.correction
        });
        let is_feasible = |(site, ..): &(&Site, _, _)| self.is_feasible(site, &[topic]);
        firsts.into_iter().find(is_feasible)?.2.pop()
    }
}

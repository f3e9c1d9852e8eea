//! The default heuristic, and the moves that free a broker.
//!
//! Topics go by falling load to the fullest broker that stays feasible, judged with that broker's
//! own size and delay. Each asks the model about only a few brokers, so the time is nearly linear.

use std::collections::BTreeSet;

use super::{FULL, MARGIN, Move, Problem, Site, with};

/// How many brokers are tried for a topic: of the fullest that have room, and then of the emptiest.
const TRIES: (usize, usize) = (8, 4);
/// A broker whose own topics could not bear a newcomer is tried again only for one this much lighter.
const LIGHTER: f64 = 0.9;
/// How many brokers are tried, to find one that can be freed.
const BROKERS_TO_FREE: usize = 16;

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
        let room = || FULL * problem.sites[site].usable() - problem.busy(set);
        self.set_room(site, (1..problem.k).contains(&set.len()).then(room));
    }

    fn set_room(&mut self, site: usize, room: Option<f64>) {
        let key = room.filter(|&room| room > 0.0).map(f64::to_bits);
        if let Some(old) = std::mem::replace(&mut self.keys[site], key) {
            self.open.remove(&(old, site));
        }
        self.open.extend(key.map(|key| (key, site)));
    }

    fn add(&mut self, site: usize, topic: usize) {
        self.sets[site].push(topic);
        self.measure(site);
    }

    fn fullest_fit(&mut self, topic: usize) -> Option<usize> {
        let problem = self.problem;
        let (demand, need) = (&problem.topics[topic], problem.busy(&[topic]));
        let roomy = self.open.range((need.abs().to_bits(), 0)..);
        let mut near = roomy
            .map(|&(_, site)| site)
            .filter(|&site| problem.sites[site].delay(topic) < demand.target);
        let mut sites = Vec::from_iter(near.by_ref().take(TRIES.0));
        sites.extend(near.rev().take(TRIES.1));
        sites.into_iter().find(|&site| {
            let set = with(&self.sets[site], topic);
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
    /// Adds topics to sets, and returns those that fit nowhere.
    pub fn fill(&self, sets: &mut [Vec<usize>], mut topics: Vec<usize>) -> Vec<usize> {
        self.sort_by_falling_load(&mut topics);
        let (mut unused, mut rooms) = (self.unused(sets), Rooms::new(self, sets));
        topics.retain(|&topic| {
            let site = (rooms.fullest_fit(topic)).or_else(|| self.open_one(&mut unused, topic));
            site.map(|site| rooms.add(site, topic)).is_none()
        });
        topics.sort_unstable();
        topics
    }

    pub(super) fn sort_by_falling_load(&self, topics: &mut [usize]) {
        topics.sort_by(|&a, &b| self.busy(&[b]).total_cmp(&self.busy(&[a])));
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

    /// The moves that free one broker, the least loaded that can be, with every set still feasible.
    pub(crate) fn consolidate(
        &self,
        sets: &[Vec<usize>],
        is_movable: impl Fn(usize) -> bool,
    ) -> Vec<Move> {
        let mut used = Vec::from_iter((0..sets.len()).filter(|&site| {
            !sets[site].is_empty() && sets[site].iter().all(|&topic| is_movable(topic))
        }));
        used.sort_by_cached_key(|&site| self.busy(&sets[site]).to_bits());
        let free = |from: usize| {
            let mut after = sets.to_vec();
            let mut topics = std::mem::take(&mut after[from]);
            self.sort_by_falling_load(&mut topics);
            let mut rooms = Rooms::new(self, &mut after);
            let moves = topics.into_iter().map(|topic| {
                let to = rooms.fullest_fit(topic)?;
                rooms.add(to, topic);
                Some(Move { topic, from, to })
            });
            moves.collect::<Option<Vec<Move>>>()
        };
        let mut lightest = used.into_iter().take(BROKERS_TO_FREE);
        lightest.find_map(free).unwrap_or_default()
    }
}

//! Local search, which empties a broker by moving its topics or exchanging them for lighter ones.

use super::{Move, Problem};

/// These bound the time of a search, for a plan and in live control. A unit is one exchange that is
/// weighed, and asking the model costs so many for each topic.
const PLANNING_EFFORT: usize = 4_000_000;
const LIVE_EFFORT: usize = 200_000;
const PREDICTION_EFFORT: usize = 40;
/// A plan gives up at so many local optima, after each of which it tries so many exchanges for each broker.
const MOST_FAILURES: usize = 30;
const SHUFFLES: usize = 10;
/// Topics of a set no longer than this are also exchanged two at a time.
const PAIRED: usize = 6;
/// With more, weighing every exchange would soon take all the effort.
const MANY_SITES: usize = 100;
/// In cores. An exchange that shifts less is not worth making.
const LEAST_SHIFT: f64 = 1e-3;

/// Up to two topics of one broker.
#[derive(Clone, Copy)]
struct Pick {
    topics: [usize; 2],
    len: usize,
    weight: f64,
}

impl Pick {
    fn topics(&self) -> &[usize] {
        &self.topics[..self.len]
    }
}

/// `given` goes to the site `to`, and `taken` comes back.
struct Exchange {
    to: usize,
    given: Pick,
    taken: Pick,
    /// The cores that `to` has left after it.
    room: f64,
}

impl Exchange {
    fn shift(&self) -> f64 {
        self.given.weight - self.taken.weight
    }
}

fn exchanged(set: &[usize], removed: &[usize], added: &[usize]) -> Vec<usize> {
    let kept = set.iter().filter(|topic| !removed.contains(topic));
    kept.chain(added).copied().collect()
}

struct LocalSearch<'a, F> {
    problem: &'a Problem<'a>,
    sets: &'a mut [Vec<usize>],
    is_movable: F,
    effort: usize,
    /// The sets that the attempt under way has changed, as they were before each change.
    undo: Vec<(usize, Vec<usize>)>,
}

impl<'a, F: Fn(usize) -> bool> LocalSearch<'a, F> {
    fn new(problem: &'a Problem, sets: &'a mut [Vec<usize>], is_movable: F, effort: usize) -> Self {
        LocalSearch {
            problem,
            sets,
            is_movable,
            effort,
            undo: Vec::new(),
        }
    }

    fn spend(&mut self, effort: usize) -> bool {
        self.effort = self.effort.saturating_sub(effort);
        self.effort > 0
    }

    fn used(&self) -> impl Iterator<Item = usize> {
        (0..self.sets.len()).filter(|&site| !self.sets[site].is_empty())
    }

    /// The brokers that could be emptied, the least loaded first. None, if no fewer could do.
    fn candidates(&self) -> Vec<usize> {
        if self.used().count() <= self.problem.lower_bound(&self.sets.concat()) {
            return Vec::new();
        }
        let is_free = |&site: &usize| self.sets[site].iter().all(|&own| (self.is_movable)(own));
        let mut sites = Vec::from_iter(self.used().filter(is_free));
        sites.sort_by_cached_key(|&site| self.problem.weight(&self.sets[site]).to_bits());
        sites
    }

    fn room(&self, site: usize) -> f64 {
        let own = &self.problem.sites[site];
        own.usable() - self.problem.busy(own, &self.sets[site])
    }

    /// The empty pick comes first.
    fn picks(&self, site: usize) -> Vec<Pick> {
        let movable = self.sets[site].iter().copied();
        let movable = Vec::from_iter(movable.filter(|&topic| (self.is_movable)(topic)));
        let pick = |topics: [usize; 2], len| Pick {
            topics,
            len,
            weight: self.problem.weight(&topics[..len]),
        };
        let mut picks = vec![pick([0; 2], 0)];
        for (index, &one) in movable.iter().enumerate() {
            picks.push(pick([one; 2], 1));
            let earlier = movable[..index].iter().filter(|_| movable.len() <= PAIRED);
            picks.extend(earlier.map(|&other| pick([other, one], 2)));
        }
        picks
    }

    /// Gives a site these topics, if they are feasible there.
    fn try_set(&mut self, site: usize, set: Vec<usize>) -> bool {
        let is_feasible = self.spend(PREDICTION_EFFORT * set.len().min(self.problem.k))
            && (self.problem).is_feasible(&self.problem.sites[site], &set);
        if is_feasible {
            self.set(site, set);
        }
        is_feasible
    }

    fn set(&mut self, site: usize, set: Vec<usize>) {
        let before = std::mem::replace(&mut self.sets[site], set);
        self.undo.push((site, before));
    }

    fn revert(&mut self) {
        for (site, set) in self.undo.drain(..).rev() {
            self.sets[site] = set;
        }
    }

    /// The other brokers in use with their room, the fullest first.
    fn others(&mut self, from: usize) -> Vec<(usize, f64)> {
        self.spend(self.sets.len());
        let others = self.used().filter(|&site| site != from);
        let mut others = Vec::from_iter(others.map(|site| (site, self.room(site))));
        others.sort_by(|a, b| a.1.total_cmp(&b.1));
        others
    }

    /// Makes the exchange that takes fewest topics back, and of those the one that shifts most load.
    fn lighten(&mut self, from: usize) -> bool {
        let (own, mut exchanges) = (self.picks(from), Vec::new());
        for (to, room) in self.others(from) {
            let theirs = self.picks(to);
            if !self.spend(own.len() * theirs.len()) {
                return false;
            }
            let pairs = (own[1..].iter()).flat_map(|given| theirs.iter().map(move |t| (given, t)));
            let all = pairs.map(|(&given, &taken)| Exchange {
                to,
                given,
                taken,
                room: room - given.weight + taken.weight,
            });
            exchanges.extend(all.filter(|exchange| {
                let len = self.sets[to].len() + exchange.given.len - exchange.taken.len;
                let is_gain = exchange.taken.len == 0 || exchange.shift() > LEAST_SHIFT;
                is_gain && exchange.room > 0.0 && len <= self.problem.k
            }));
        }
        exchanges
            .sort_by(|a, b| (a.taken.len.cmp(&b.taken.len)).then(b.shift().total_cmp(&a.shift())));
        let made = exchanges.into_iter().find(|exchange| {
            let (given, taken) = (exchange.given.topics(), exchange.taken.topics());
            self.try_set(
                exchange.to,
                exchanged(&self.sets[exchange.to], taken, given),
            )
        });
        made.inspect(|Exchange { given, taken, .. }| {
            self.set(
                from,
                exchanged(&self.sets[from], given.topics(), taken.topics()),
            );
        })
        .is_some()
    }

    /// Returns whether the broker is empty. If not, its topics may not be feasible there.
    fn empty(&mut self, from: usize) -> bool {
        self.undo.clear();
        let (weight, len) = (self.problem.weight(&self.sets[from]), self.sets[from].len());
        if (len > PAIRED || self.sets.len() > MANY_SITES) && self.spread(from) {
            return true;
        }
        let mut roomy = self.others(from);
        roomy.retain(|&(to, room)| room > weight && self.sets[to].len() + len <= self.problem.k);
        if roomy
            .into_iter()
            .any(|(to, _)| self.try_set(to, [&*self.sets[to], &self.sets[from]].concat()))
        {
            self.set(from, Vec::new());
        }
        while !self.sets[from].is_empty() && self.lighten(from) {}
        self.sets[from].is_empty()
    }

    /// By best fit alone, which costs little for each topic. It changes nothing unless all fit elsewhere.
    fn spread(&mut self, from: usize) -> bool {
        let mut sets = self.sets.to_vec();
        let topics = std::mem::take(&mut sets[from]);
        self.spend(self.problem.topics.len() + PREDICTION_EFFORT * topics.len().pow(2));
        let is_empty = (self.problem.fill_from(&mut sets, topics, Vec::new())).is_empty();
        if is_empty {
            self.sets.clone_from_slice(&sets);
        }
        is_empty
    }

    /// Returns whether anything has changed. A failed attempt is kept if it has gathered room.
    fn descend(&mut self, candidates: &[usize]) -> bool {
        let mut has_changed = false;
        for &site in candidates {
            if !self.spend(self.problem.topics.len()) {
                break;
            }
            let before = self.concentration();
            if self.empty(site) {
                return true;
            }
            let is_better = self.concentration() > before + LEAST_SHIFT * LEAST_SHIFT;
            match is_better && self.try_set(site, self.sets[site].clone()) {
                true => has_changed = true,
                false => self.revert(),
            }
        }
        has_changed
    }

    /// Leaves a local optimum, by exchanges at random that keep every set feasible.
    fn shuffle(&mut self, sites: &[usize], rng: &mut fastrand::Rng) {
        for _ in 0..SHUFFLES * sites.len() {
            let [one, other] = [(); 2].map(|()| sites[rng.usize(..sites.len())]);
            let [given, taken] = [one, other].map(|site| rng.choice(self.picks(site)));
            let (Some(given), Some(taken), true) = (given, taken, one != other) else {
                continue;
            };
            let (given, taken) = (given.topics(), taken.topics());
            self.undo.clear();
            if !(self.try_set(one, exchanged(&self.sets[one], given, taken))
                && self.try_set(other, exchanged(&self.sets[other], taken, given)))
            {
                self.revert();
            }
        }
    }

    /// It rises as load gathers on few brokers, and so room on others.
    fn concentration(&self) -> f64 {
        let weights = self.sets.iter().map(|set| self.problem.weight(set));
        weights.map(|weight| weight * weight).sum()
    }
}

impl Problem<'_> {
    /// Empties brokers until only `enough` are left, or it can find no more.
    pub(super) fn compact(&self, sets: &mut [Vec<usize>], enough: usize) {
        let mut search = LocalSearch::new(self, sets, |_| true, PLANNING_EFFORT);
        let (mut rng, mut failures) = (fastrand::Rng::with_seed(1), 0);
        while search.used().count() > enough && failures < MOST_FAILURES {
            let candidates = search.candidates();
            if candidates.is_empty() || !search.spend(self.topics.len()) {
                return;
            }
            if !search.descend(&candidates) {
                failures += 1;
                search.shuffle(&candidates[1..], &mut rng);
            }
        }
    }

    /// The moves that free one broker, the least loaded that can be, with every set still feasible.
    pub(crate) fn consolidate(
        &self,
        sets: &[Vec<usize>],
        is_movable: impl Fn(usize) -> bool,
    ) -> Vec<Move> {
        let mut after = sets.to_vec();
        let mut search = LocalSearch::new(self, &mut after, is_movable, LIVE_EFFORT);
        for site in search.candidates() {
            if search.effort == 0 || search.empty(site) {
                break;
            }
            search.revert();
        }
        let mut homes = vec![0; self.topics.len()];
        for (site, set) in after.iter().enumerate() {
            set.iter().for_each(|&topic| homes[topic] = site);
        }
        let moves = sets.iter().enumerate().flat_map(|(from, set)| {
            let homes = &homes;
            set.iter().map(move |&topic| Move {
                topic,
                from,
                to: homes[topic],
            })
        });
        moves.filter(|step| step.to != step.from).collect()
    }
}

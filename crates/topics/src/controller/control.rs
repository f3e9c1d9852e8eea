//! The control loop: move what misses or is about to, and consolidate.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::TopicController;
use super::assignments::ListedTopic;
use crate::message::Session;
use crate::place::{Delay, Demand, Move, Problem, Site};
use fogline_base::units::format_duration;

/// A topic stays at least this long, so that it is measured where it is.
const DWELL: Duration = Duration::from_secs(4);
/// Consolidation is tried this often, and takes only topics that have had this much calm. So it does
/// not undo a move that a miss has just caused.
const CALM: Duration = Duration::from_secs(10);
/// A broker with less gives up a topic before any misses.
const KEPT_HEADROOM: f64 = 0.02;
/// Unless it uses less than this share of its cores, so that load is not what it is short of.
const LIGHT_LOAD: f64 = 0.5;
const MOVES_PER_BROKER: usize = 8;
/// Bounds the time of a round. Each search for a move spends as much as its broker has topics, or the least.
const EFFORT: usize = 2_000;
const LEAST_EFFORT: usize = 32;
const SHEDDING_PAUSE: Duration = Duration::from_secs(30);
/// The shares of its way up, and down, that a job's peak goes in each round.
const PEAK_WEIGHTS: (f64, f64) = (0.3, 0.005);

/// The brokers that may be given topics, as a problem and its present solution.
pub(super) struct Layout<'a> {
    pub problem: Problem<'a>,
    pub sessions: Vec<Session>,
    pub sets: Vec<Vec<usize>>,
}

impl Layout<'_> {
    /// For each topic that has a broker: the site, and the p90 that is predicted there.
    pub fn predictions(&self) -> BTreeMap<usize, (usize, f64)> {
        let sites = self.problem.sites.iter().zip(&self.sets).enumerate();
        let each = sites.flat_map(|(index, (site, set))| {
            set.iter()
                .zip(self.problem.predict(site, set))
                .map(move |(&topic, p90)| (topic, (index, p90)))
        });
        each.collect()
    }
}

/// What one run of the loop has decided so far.
struct Round<'a> {
    now: Duration,
    problem: Problem<'a>,
    /// The same with the headroom that a broker must have to take a topic, and to keep its own.
    filling: Problem<'a>,
    keeping: Problem<'a>,
    sets: Vec<Vec<usize>>,
    /// Whether any broker could take another topic, as the round began.
    has_room: bool,
    /// Each with its reason.
    moves: Vec<(Move, String)>,
    effort: usize,
    /// How many of the moves are for want of headroom.
    overfull: usize,
}

impl Round<'_> {
    fn add(&mut self, steps: &[Move], reason: &str) {
        (self.moves).extend(steps.iter().map(|&step| (step, reason.to_owned())));
    }
}

impl TopicController {
    pub(super) fn layout(&self) -> Layout<'_> {
        let sessions: Vec<Session> = self
            .brokers
            .iter()
            .filter(|(_, record)| !record.is_leaving && record.peer.is_some())
            .map(|(&session, _)| session)
            .collect();
        let demands = Vec::from_iter(self.topics.iter().map(|topic| Demand {
            load: topic.watch.load,
            target: topic.spec.target.as_secs_f64(),
            correction: topic.correction.factor(),
        }));
        let site = |&session: &Session| {
            let record = &self.brokers[&session];
            let delay = move |topic: usize| {
                let watch = &self.topics[topic].watch;
                let inward = (watch.publishers.keys()).map(|&from| self.delay(from, session));
                let outward = (watch.subscribers.keys()).map(|&to| self.delay(session, to));
                inward.fold(0.0, f64::max) + outward.fold(0.0, f64::max)
            };
            Site {
                model: self.models.on(&record.member.hardware),
                cores: record.cores_for_topics(),
                delay: Delay::ByTopic(Rc::new(delay)),
                correction: record.correction.factor(),
            }
        };
        let mut sets = vec![Vec::new(); sessions.len()];
        for (index, topic) in self.topics.iter().enumerate() {
            if let Some(site) = topic
                .assignment
                .and_then(|assignment| sessions.binary_search(&assignment.home).ok())
            {
                sets[site].push(index);
            }
        }
        let problem = Problem {
            topics: demands,
            sites: sessions.iter().map(site).collect(),
            k: self.k,
        };
        Layout {
            problem,
            sessions,
            sets,
        }
    }

    /// A broker for each of these topics, unless there is none at all.
    pub(super) fn find_homes(&self, topics: Vec<usize>) -> BTreeMap<usize, Session> {
        let Layout {
            problem,
            sessions,
            mut sets,
        } = self.layout();
        sets.iter_mut()
            .for_each(|set| set.retain(|topic| topics.binary_search(topic).is_err()));
        let problem = problem.with_headroom(self.headroom.share());
        let left = problem.fill(&mut sets, topics);
        problem.overfill(&mut sets, left);
        sets.into_iter()
            .zip(sessions)
            .flat_map(|(set, session)| set.into_iter().map(move |topic| (topic, session)))
            .collect()
    }

    pub(super) fn control(&mut self, now: Duration) {
        for record in self.brokers.values_mut() {
            let change = record.job_cores - record.job_peak;
            let (up, down) = PEAK_WEIGHTS;
            record.job_peak += change * if change > 0.0 { up } else { down };
        }
        self.learn(now);
        let first = self.rng.usize(..self.brokers.len().max(1));
        for topic in &mut self.topics {
            let home = topic.assignment.and_then(|own| self.brokers.get(&own.home));
            if home.is_none_or(|home| home.peer.is_none()) {
                topic.watch.lose_home(now);
            }
        }
        let Layout {
            problem,
            sessions,
            sets,
        } = self.layout();
        let [filling, keeping] =
            [self.headroom.share(), KEPT_HEADROOM].map(|headroom| problem.with_headroom(headroom));
        let mut round = Round {
            now,
            has_room: sets.iter().any(|set| set.len() < self.k),
            problem,
            filling,
            keeping,
            sets,
            moves: Vec::new(),
            effort: 0,
            overfull: 0,
        };
        let count = round.sets.len();
        let sites = (0..count).map(|turn| (first + turn) % count);
        let mut sites = Vec::from_iter(sites.map(|site| (site, self.trouble(&round, site))));
        sites.sort_by_key(|(_, trouble)| trouble.is_none());
        let has_shed = sites.into_iter().any(|(site, trouble)| {
            let has_shed = self.shed(&mut round, site);
            if !has_shed {
                self.relieve(&mut round, site, trouble);
            }
            has_shed
        });
        let is_due = round.moves.is_empty() && now >= self.next_consolidation;
        if is_due {
            self.consolidate(&mut round);
        }
        let (moves, overfull) = (std::mem::take(&mut round.moves), round.overfull);
        drop(round);
        if overfull > 0 {
            let active = self.active_topics();
            (0..overfull).for_each(|_| self.headroom.count_move(active));
        }
        if is_due {
            self.next_consolidation = now + CALM;
        }
        if has_shed {
            self.next_shedding = now + SHEDDING_PAUSE;
        }
        for (step, reason) in moves {
            self.start_move(now, step.topic, sessions[step.to], reason);
        }
    }

    fn is_movable(&self, round: &Round, index: usize) -> bool {
        let topic = &self.topics[index];
        let may_leave = topic.assignment.is_some_and(|own| {
            let is_settled = round.now - topic.assigned >= DWELL || own.epoch == 0;
            is_settled && self.brokers.contains_key(&own.home)
        });
        let is_unmoved = round.moves.iter().all(|(step, _)| step.topic != index);
        may_leave && is_unmoved && topic.handoff.is_none() && topic.pin.is_none()
    }

    /// Tells whether the broker has given up topics for having far more than another.
    fn shed(&self, round: &mut Round, site: usize) -> bool {
        let steps = match round.now >= self.next_shedding {
            true => (round.problem).shed(&round.sets, site, |topic| self.is_movable(round, topic)),
            false => Vec::new(),
        };
        round.add(&steps, "its broker has far more topics than another");
        !steps.is_empty()
    }

    /// Moves topics off a broker that is in trouble or almost full. `trouble` is as of the round's start.
    fn relieve(&self, round: &mut Round, site: usize, mut trouble: Option<String>) {
        for _ in 0..MOVES_PER_BROKER {
            if round
                .moves
                .iter()
                .any(|(step, _)| step.from == site || step.to == site)
            {
                trouble = self.trouble(round, site);
            }
            let Round {
                problem,
                filling,
                keeping,
                sets,
                ..
            } = &*round;
            let (own, set) = (&keeping.sites[site], &sets[site]);
            let is_crowded = round.has_room && set.len() > self.k;
            let crowding = || format!("its broker has more than {} topics", self.k);
            let reason = trouble.take().or_else(|| is_crowded.then(crowding));
            let is_shared = (2..=self.k).contains(&set.len());
            let is_tight = || {
                is_shared
                    && keeping.busy(own, set) > LIGHT_LOAD * own.cores
                    && !keeping.is_feasible(own, set)
            };
            if round.effort >= EFFORT || reason.is_none() && !is_tight() {
                break;
            }
            let relieve = |problem: &Problem| {
                problem.relieve(sets, site, |topic| self.is_movable(round, topic))
            };
            let fits = |step: &Move| {
                let set = [&sets[step.to][..], &[step.topic]].concat();
                filling.is_feasible(&filling.sites[step.to], &set)
            };
            // Headroom is given up only to mend a miss.
            let roomy = relieve(filling).filter(fits);
            let step = roomy.or_else(|| reason.as_ref().and_then(|_| relieve(problem)));
            round.effort += set.len().max(LEAST_EFFORT);
            let Some(step) = step else { break };
            round.overfull += usize::from(is_shared);
            step.apply(&mut round.sets);
            round.add(
                &[step],
                reason.as_deref().unwrap_or("its broker is almost full"),
            );
        }
    }

    fn consolidate(&self, round: &mut Round) {
        let is_calm = |index: usize| {
            let topic = &self.topics[index];
            let changed = topic
                .missed
                .max(topic.neighbours_changed)
                .max(topic.assigned);
            self.is_movable(round, index) && round.now - changed >= CALM
        };
        let steps = round.filling.consolidate(&round.sets, is_calm);
        round.add(&steps, "that frees a broker");
    }

    /// The miss for which a broker should give up a topic, if any.
    fn trouble(&self, round: &Round, site: usize) -> Option<String> {
        let (problem, set) = (&round.problem, &round.sets[site]);
        let time = |seconds: f64| {
            format_duration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        };
        let mut members = set.iter().zip(problem.predict(&problem.sites[site], set));
        members.find_map(|(&index, predicted)| {
            let (
                ListedTopic {
                    spec,
                    watch,
                    misses,
                    ..
                },
                target,
            ) = (&self.topics[index], problem.topics[index].target);
            let (name, rate) = (&spec.name, watch.load.rate);
            let state = match watch.p90 {
                _ if predicted <= target => return None,
                Some(p90) if *misses > 0 => format!("has a p90 of {}", time(p90)),
                _ if predicted.is_infinite() => "would fall ever further behind".to_owned(),
                // The model may be wrong about what is measured to be well.
                Some(_) => return None,
                None => format!("is predicted a p90 of {}", time(predicted)),
            };
            Some(format!(
                "`{name}` at {rate:.0}/s {state}, with a target of {}",
                time(target)
            ))
        })
    }
}

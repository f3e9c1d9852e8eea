//! Dynamic programming outwards from the relaxed solution.
//!
//! Price weight as the relaxation does, and call an item's *penalty* what it then costs over its
//! group's relaxed pick. Any feasible solution costs at least the lower bound plus its penalties.
//! So only changes whose penalties add up to less than the gap can help, and the gap narrows with
//! each better solution. Groups are opened by rising penalty, and most are never opened at all.

use super::relaxation::Relaxed;
use super::{Effort, Item, Solution, total};

/// A whole solution, perhaps overweight, that differs from the relaxed one only in opened groups.
#[derive(Clone, Copy)]
struct State {
    weight: f64,
    cost: f64,
    penalty: f64,
    /// Its last change, as a place in the trail.
    trail: Option<usize>,
    /// A change in the group being opened. It joins the trail only if the state survives.
    fresh: Option<usize>,
}

struct Change {
    group: usize,
    pick: usize,
    previous: Option<usize>,
}

struct Search<'a> {
    groups: &'a [Vec<Item>],
    capacity: f64,
    relaxed: Relaxed,
    lower_bound: f64,
    tolerance: f64,
    /// By rising weight and falling cost.
    states: Vec<State>,
    trail: Vec<Change>,
    best: State,
}

pub(crate) fn close_gap(
    groups: &[Vec<Item>],
    capacity: f64,
    relaxed: Relaxed,
    effort: Effort,
) -> Solution {
    let Item { weight, cost } = total(groups, &relaxed.picks);
    let start = State {
        weight,
        cost,
        penalty: 0.0,
        trail: None,
        fresh: None,
    };
    let mut search = Search {
        groups,
        capacity,
        lower_bound: cost - relaxed.price * (capacity - weight).max(0.0),
        tolerance: effort.tolerance,
        relaxed,
        states: vec![start],
        trail: Vec::new(),
        best: start,
    };
    let proven = search.run(effort);

    let mut picks = search.relaxed.picks;
    let mut last = search.best.trail;
    while let Some(change) = last.map(|place| &search.trail[place]) {
        picks[change.group] = change.pick;
        last = change.previous;
    }
    Solution {
        cost: total(groups, &picks).cost,
        picks,
        lower_bound: search.lower_bound,
        proven,
    }
}

impl Search<'_> {
    /// Returns whether nothing that could have mattered was left out.
    fn run(&mut self, effort: Effort) -> bool {
        if self.gap() <= 0.0 {
            return true;
        }
        let mut order: Vec<(f64, usize)> = (0..self.groups.len())
            .filter_map(|group| {
                let penalties = self.changes(group).map(|(_, penalty)| penalty);
                Some((penalties.min_by(f64::total_cmp)?, group))
            })
            .collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));

        let (mut steps, mut complete) = (0, true);
        for (least_penalty, group) in order {
            if least_penalty >= self.gap() {
                break;
            }
            if steps > effort.steps {
                return false;
            }
            let width = self.changes(group).count() + 1;
            let most = effort.states.min(effort.steps / width).max(1);
            if self.states.len() > most {
                // An even sample keeps the whole range of weights within reach.
                let stride = self.states.len().div_ceil(most);
                self.states = self.states.iter().step_by(stride).copied().collect();
                complete = false;
            }
            steps += self.open(group);
        }
        complete || self.gap() <= 0.0
    }

    /// The total penalty at which a solution stops being worth finding.
    fn gap(&self) -> f64 {
        self.best.cost - self.tolerance * self.best.cost.abs() - self.lower_bound
    }

    /// The group's other items, each with its penalty.
    fn changes(&self, group: usize) -> impl Iterator<Item = (usize, f64)> {
        let (items, pick) = (&self.groups[group], self.relaxed.picks[group]);
        let (base, price) = (items[pick], self.relaxed.price);
        let penalty = move |item: Item| item.cost - base.cost + price * (item.weight - base.weight);
        (0..items.len())
            .filter(move |&other| other != pick)
            .map(move |other| (other, penalty(items[other]).max(0.0)))
    }

    /// Tries the group's items on every state. Returns how many states that made.
    fn open(&mut self, group: usize) -> usize {
        let (items, gap) = (&self.groups[group], self.gap());
        let base = items[self.relaxed.picks[group]];
        let mut next = Vec::new();
        let promising =
            |penalty: f64| (self.states.iter()).filter(move |s| s.penalty + penalty < gap);
        next.extend(promising(0.0));
        for (pick, penalty) in self.changes(group).filter(|&(_, penalty)| penalty < gap) {
            next.extend(promising(penalty).map(|state| State {
                weight: state.weight + (items[pick].weight - base.weight),
                cost: state.cost + (items[pick].cost - base.cost),
                penalty: state.penalty + penalty,
                trail: state.trail,
                fresh: Some(pick),
            }));
        }
        let made = next.len();

        // The stable sort merges the runs that are already in order.
        next.sort_by(|a, b| {
            a.weight
                .total_cmp(&b.weight)
                .then(a.cost.total_cmp(&b.cost))
        });
        next.dedup_by(|heavier, kept| heavier.cost >= kept.cost);
        for state in &mut next {
            if let Some(pick) = state.fresh.take() {
                let previous = state.trail.replace(self.trail.len());
                self.trail.push(Change {
                    group,
                    pick,
                    previous,
                });
            }
            if state.weight <= self.capacity && state.cost < self.best.cost {
                self.best = *state;
            }
        }
        self.states = next;
        made
    }
}

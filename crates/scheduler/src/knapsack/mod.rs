//! The multiple-choice knapsack problem: one item from each group, at the least total cost, within
//! a total weight. A group is a fog, an item one of its cuts, and the weight is B.
//!
//! The linear relaxation gives a lower bound and a placement that is at most one move from it. With
//! many groups that is already close; `search` closes what gap is left.

mod relaxation;
mod search;
#[cfg(test)]
mod tests;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item {
    pub weight: f64,
    pub cost: f64,
}

/// How hard to try. The problem is NP-hard and a round must end, so even the exact search is bounded.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The part of the cost that is not worth looking for.
    tolerance: f64,
    /// The most partial solutions to keep at once, and to look at in all.
    states: usize,
    steps: usize,
}

impl Effort {
    /// The optimum, to the precision of the sums.
    pub(crate) const EXACT: Effort = Effort {
        tolerance: 1e-10,
        states: 200_000,
        steps: 4_000_000,
    };
    /// Within 0.1% of the optimum.
    pub(crate) const QUICK: Effort = Effort {
        tolerance: 1e-3,
        states: 2_000,
        steps: 200_000,
    };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// For each group, the place of its item.
    pub picks: Vec<usize>,
    pub cost: f64,
    /// No solution costs less than this.
    pub lower_bound: f64,
    /// Whether the search ended by reaching its tolerance, not its bounds.
    pub proven: bool,
}

/// `None` if even the lightest items are too heavy, or a group is empty. Figures must be finite.
pub(crate) fn solve(groups: &[Vec<Item>], capacity: f64, effort: Effort) -> Option<Solution> {
    let relaxed = relaxation::relax(groups, capacity)?;
    Some(search::close_gap(groups, capacity, relaxed, effort))
}

fn total(groups: &[Vec<Item>], picks: &[usize]) -> Item {
    let items = || groups.iter().zip(picks).map(|(items, &pick)| items[pick]);
    Item {
        weight: items().map(|item| item.weight).sum(),
        cost: items().map(|item| item.cost).sum(),
    }
}

//! The paper's three heuristics, which take every broker to be the same.

use super::{Problem, Site};
use crate::model::Model;

/// How LFS and the hybrid look for a feasible set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    #[default]
    Exhaustive,
    /// Skips supersets of infeasible sets, which is exact only for a monotone model.
    Pruned,
}

pub struct Packer<'a> {
    problem: &'a Problem<'a>,
    site: Site<'a>,
    search: Search,
    /// Those that are feasible alone and not yet placed, by falling isolated latency.
    left: Vec<usize>,
    sets: Vec<Vec<usize>>,
}

impl<'a> Packer<'a> {
    pub fn new(problem: &'a Problem<'a>, model: &'a Model, search: Search) -> Self {
        let site = Site::standard(model);
        let topics = 0..problem.topics.len();
        let alone: Vec<f64> = topics
            .clone()
            .map(|topic| problem.predict(&site, &[topic]).sum())
            .collect();
        let mut left: Vec<usize> = topics
            .filter(|&topic| problem.is_feasible(&site, &[topic]))
            .collect();
        left.sort_by(|&a, &b| alone[b].total_cmp(&alone[a]));
        Packer {
            problem,
            site,
            search,
            left,
            sets: Vec::new(),
        }
    }

    /// First fit, decreasing.
    pub fn ffd(mut self) -> Vec<Vec<usize>> {
        let mut sets: Vec<Vec<usize>> = Vec::new();
        for topic in std::mem::take(&mut self.left) {
            if !sets.iter_mut().any(|set| self.try_add(set, topic)) {
                sets.push(vec![topic]);
            }
        }
        sets
    }

    /// Largest feasible set first.
    pub fn lfs(self) -> Vec<Vec<usize>> {
        let k = self.problem.k;
        self.largest_first(k)
    }

    pub fn hybrid(mut self, size: usize) -> Vec<Vec<usize>> {
        let size = size.clamp(1, self.problem.k);
        while let Some(mut set) = self.take_first_feasible(size) {
            let mut left = std::mem::take(&mut self.left);
            left.retain(|&topic| !self.try_add(&mut set, topic));
            self.left = left;
            self.sets.push(set);
        }
        self.largest_first(size - 1)
    }

    /// Taking topics away makes no new set feasible, so a size that has failed is done with.
    fn largest_first(mut self, largest: usize) -> Vec<Vec<usize>> {
        for size in (1..=largest.min(self.left.len())).rev() {
            while let Some(set) = self.take_first_feasible(size) {
                self.sets.push(set);
            }
        }
        self.sets
    }

    fn try_add(&self, set: &mut Vec<usize>, topic: usize) -> bool {
        set.push(topic);
        let is_feasible = self.problem.is_feasible(&self.site, set);
        set.truncate(set.len() - usize::from(!is_feasible));
        is_feasible
    }

    /// Goes through the sets of one size in lexicographic order.
    fn take_first_feasible(&mut self, size: usize) -> Option<Vec<usize>> {
        let (mut positions, mut set, mut next) = (Vec::new(), Vec::new(), 0);
        while set.len() < size {
            if self.left.len() - next < size - set.len() {
                next = positions.pop()? + 1;
                set.pop();
                continue;
            }
            set.push(self.left[next]);
            let is_checked = set.len() == size || self.search == Search::Pruned;
            if is_checked && !self.problem.is_feasible(&self.site, &set) {
                set.pop();
            } else {
                positions.push(next);
            }
            next += 1;
        }
        self.left.retain(|topic| !set.contains(topic));
        Some(set)
    }
}

//! The paper's cost model.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

use super::catalogue::Choice;
use super::{Profile, Settings, Weights};

/// A placement's cost, or one fog's part of it. No term is clamped to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Computational resource usage: the mean share of a fog that is taken.
    pub cru: f64,
    /// Network resource usage: B over the bandwidth.
    pub nru: f64,
    /// Their weighted sum.
    pub ru: f64,
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), |sum, cost| Cost {
            cru: sum.cru + cost.cru,
            nru: sum.nru + cost.nru,
            ru: sum.ru + cost.ru,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CostModel {
    weights: Weights,
    bandwidth: f64,
    fogs: f64,
}

impl CostModel {
    pub fn new(settings: &Settings, fogs: usize) -> Self {
        CostModel {
            weights: settings.weights,
            bandwidth: settings
                .bandwidth
                .unwrap_or(settings.uplink_max)
                .0
                .max(1e-9),
            fogs: fogs as f64,
        }
    }

    /// The RU of so many bytes a second.
    pub(crate) fn of_bytes(&self, rate: f64) -> f64 {
        self.weights.network * rate / self.bandwidth
    }

    /// One fog's part of the cost. The parts add up, which makes SOO a knapsack problem.
    pub fn of(&self, profile: &Profile, choice: &Choice) -> Cost {
        let around = &profile.surroundings;
        let cru = (choice.share * (1.0 - around.cloud_ratio) + around.other_shares) / self.fogs;
        let nru = choice.bytes * around.delay_ratio / self.bandwidth + around.edge_links;
        Cost {
            cru,
            nru,
            ru: self.weights.compute * cru + self.weights.network * nru,
        }
    }
}

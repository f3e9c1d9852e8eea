//! Packs topics onto as few brokers as will meet every target.

mod best_fit;
mod paper;
mod relief;
mod search;
#[cfg(test)]
mod tests;

use std::fmt;
use std::rc::Rc;
use std::str::FromStr;

pub use self::paper::Search;
pub use self::relief::Move;
use super::model::{Load, Model};
use fogline_base::spelling;

/// Near saturation a slight error in a rate or in the model is a large one in latency. So brokers are
/// packed as if every rate were higher by a share, the headroom.
pub(crate) const LEAST_HEADROOM: f64 = 0.04;
/// Live control starts from this, and a plan has no more.
pub(crate) const USUAL_HEADROOM: f64 = 0.25;

/// A set is feasible if each member's prediction is within this share of its target.
pub(crate) const MARGIN: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub load: Load,
    /// In seconds.
    pub target: f64,
    /// What measurement says that the model's answer should be multiplied by.
    pub correction: f64,
}

impl Demand {
    /// Before anything has been measured.
    pub fn planned(load: Load, target: f64) -> Self {
        Demand {
            load,
            target,
            correction: 1.0,
        }
    }
}

/// A broker that may be used.
#[derive(Clone)]
pub struct Site<'a> {
    pub model: &'a Model,
    pub cores: f64,
    pub delay: Delay<'a>,
    pub correction: f64,
}

/// Seconds on the network, from a topic's publishers by way of the broker to its subscribers.
#[derive(Clone)]
pub enum Delay<'a> {
    Uniform(f64),
    ByTopic(Rc<dyn Fn(usize) -> f64 + 'a>),
}

impl<'a> Site<'a> {
    /// The paper's broker: one core, next to its clients.
    pub fn standard(model: &'a Model) -> Self {
        Site {
            model,
            cores: 1.0,
            delay: Delay::Uniform(0.0),
            correction: 1.0,
        }
    }

    /// Whether any set would fare the same on both.
    pub fn is_like(&self, other: &Site) -> bool {
        matches!((&self.delay, &other.delay), (Delay::Uniform(a), Delay::Uniform(b)) if a == b)
            && std::ptr::eq(self.model, other.model)
            && (self.cores, self.correction) == (other.cores, other.correction)
    }

    /// The cores that it can count on.
    fn usable(&self) -> f64 {
        self.model.usable(self.cores)
    }

    pub fn delay(&self, topic: usize) -> f64 {
        match &self.delay {
            Delay::Uniform(delay) => *delay,
            Delay::ByTopic(delay) => delay(topic),
        }
    }
}

/// Topics and sites are named by their indices.
#[derive(Clone)]
pub struct Problem<'a> {
    pub topics: Vec<Demand>,
    pub sites: Vec<Site<'a>>,
    pub k: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// One for each site.
    pub sets: Vec<Vec<usize>>,
    /// Topics that cannot meet their target even alone, or for which no broker is left.
    pub unmet: Vec<usize>,
}

impl Placement {
    pub fn brokers(&self) -> usize {
        self.sets.iter().filter(|set| !set.is_empty()).count()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Heuristic {
    #[default]
    BestFit,
    Ffd,
    Lfs,
    /// With its k'.
    Hybrid(usize),
}

impl FromStr for Heuristic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("hybrid-").map(str::parse)) {
            ("best-fit", _) => Ok(Self::BestFit),
            ("ffd", _) => Ok(Self::Ffd),
            ("lfs", _) => Ok(Self::Lfs),
            ("hybrid", _) => Ok(Self::Hybrid(3)),
            (_, Some(Ok(size @ 1..))) => Ok(Self::Hybrid(size)),
            _ => Err(format!(
                "expected best-fit, ffd, lfs, or hybrid-N with N from 1{}",
                spelling::hint(text, ["best-fit", "ffd", "lfs", "hybrid"])
            )),
        }
    }
}

impl fmt::Display for Heuristic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BestFit => f.write_str("best-fit"),
            Self::Ffd => f.write_str("ffd"),
            Self::Lfs => f.write_str("lfs"),
            Self::Hybrid(size) => write!(f, "hybrid-{size}"),
        }
    }
}

fn with(set: &[usize], topic: usize) -> Vec<usize> {
    [set, &[topic]].concat()
}

impl Problem<'_> {
    pub fn place(&self, heuristic: Heuristic, search: Search) -> Placement {
        let packer = self
            .sites
            .first()
            .map(|site| paper::Packer::new(self, site.model, search));
        let packed = match (heuristic, packer) {
            (Heuristic::BestFit, _) | (_, None) => return self.best_fit(),
            (Heuristic::Ffd, Some(packer)) => packer.ffd(),
            (Heuristic::Lfs, Some(packer)) => packer.lfs(),
            (Heuristic::Hybrid(size), Some(packer)) => packer.hybrid(size),
        };
        let mut sets = vec![Vec::new(); self.sites.len()];
        sets.iter_mut()
            .zip(packed)
            .for_each(|(set, packed)| *set = packed);
        let mut is_placed = vec![false; self.topics.len()];
        sets.iter()
            .flatten()
            .for_each(|&topic| is_placed[topic] = true);
        Placement {
            sets,
            unmet: (0..self.topics.len())
                .filter(|&topic| !is_placed[topic])
                .collect(),
        }
    }

    /// The same, with every rate higher by this share.
    pub(crate) fn with_headroom(&self, headroom: f64) -> Self {
        let mut problem = self.clone();
        (problem.topics.iter_mut()).for_each(|topic| topic.load.rate *= 1.0 + headroom);
        problem
    }

    /// No fewer brokers could keep up with these topics, or hold them, whatever their targets.
    pub fn lower_bound(&self, topics: &[usize]) -> usize {
        let mut cores = Vec::from_iter(self.sites.iter().map(Site::usable));
        cores.sort_by(|a, b| b.total_cmp(a));
        let mut models = Vec::from_iter(&self.sites);
        models.sort_by_key(|site| std::ptr::from_ref(site.model));
        models.dedup_by(|a, b| std::ptr::eq(a.model, b.model));
        let needs = models.into_iter().map(|site| self.busy(site, topics));
        let mut left = needs.reduce(f64::min).unwrap_or(0.0);
        let needed = cores.into_iter().take_while(|cores| {
            left -= cores;
            left + cores > 0.0
        });
        needed.count().max(topics.len().div_ceil(self.k))
    }

    /// The p90 of each member of a set, in seconds. It is infinite for one that falls ever further behind.
    pub fn predict(&self, site: &Site, set: &[usize]) -> impl Iterator<Item = f64> {
        self.predict_with(Model::settled_p90s, site, set)
    }

    fn predict_with(
        &self,
        p90s: fn(&Model, &[Load], f64) -> Vec<f64>,
        site: &Site,
        set: &[usize],
    ) -> impl Iterator<Item = f64> {
        let loads: Vec<Load> = set.iter().map(|&topic| self.topics[topic].load).collect();
        let predictions = p90s(site.model, &loads, site.cores).into_iter().zip(set);
        predictions.map(move |(p90, &topic)| {
            p90 * self.topics[topic].correction * site.correction + site.delay(topic)
        })
    }

    pub fn is_feasible(&self, site: &Site, set: &[usize]) -> bool {
        // A swamped broker has a member that falls behind, and this sum is far cheaper than the model.
        set.len() <= self.k
            && self.busy(site, set) < site.usable()
            && self
                .predict(site, set)
                .zip(set)
                .all(|(p90, &topic)| p90 <= MARGIN * self.topics[topic].target)
    }

    /// The cores that a set keeps busy there.
    pub fn busy(&self, site: &Site, set: &[usize]) -> f64 {
        let each = set.iter().map(|&topic| self.topics[topic].load);
        each.fold(0.0, |sum, load| sum + site.model.busy(load))
    }

    /// The cores that a set keeps busy on any broker, at least.
    fn weight(&self, set: &[usize]) -> f64 {
        let each = set.iter().map(|&topic| self.topics[topic].load);
        each.fold(0.0, |sum, load| sum + load.with_overhead(0.0).share())
    }
}

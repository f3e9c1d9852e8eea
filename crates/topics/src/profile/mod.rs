//! What `topics profile` measures, and the table that it writes.

mod table;

pub use self::table::{HEADER, Measured, TableError, parse_table};
use super::DEFAULT_K;
use super::model::Load;

/// The runs that models learn from.
pub const COLOCATION: &str = "colocation";
/// Earlier runs again with other arrivals, which shows the noise.
pub const REPEAT: &str = "repeat";
/// The share of a run that is discarded while the queues fill.
pub const WARM_UP: f64 = 0.2;

/// The paper's processing times in seconds, each with its highest rate.
pub const PAPER_LOADS: [(f64, f64); 4] =
    [(0.010, 72.0), (0.020, 31.0), (0.030, 18.0), (0.040, 14.0)];
const PAPER_TARGET: f64 = 1.0;

/// The paper's workload, with times divided and rates multiplied by this.
#[derive(Clone, Copy, Debug)]
pub struct Scale(pub f64);

impl Scale {
    pub fn target(self) -> f64 {
        PAPER_TARGET / self.0
    }

    pub fn draw(self, rng: &mut fastrand::Rng) -> Load {
        let (work, most) = PAPER_LOADS[rng.usize(..PAPER_LOADS.len())];
        self.load(work, 1.0 + rng.f64() * (most - 1.0))
    }

    fn load(self, work: f64, rate: f64) -> Load {
        Load {
            work: work / self.0,
            rate: (rate * self.0 * 10.0).round() / 10.0,
        }
    }
}

/// One broker's topics and surroundings.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub topics: Vec<Load>,
    /// Each takes every topic.
    pub subscribers: usize,
    /// Of each topic. They take turns.
    pub publishers: usize,
    /// The share of the broker's core that another program uses.
    pub background: f64,
}

impl Trial {
    pub fn new(topics: Vec<Load>) -> Self {
        Trial {
            topics,
            subscribers: 1,
            publishers: 1,
            background: 0.0,
        }
    }
}

/// What a run measured of one topic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub samples: usize,
    /// In seconds, and zero without samples.
    pub p90: f64,
}

impl Outcome {
    pub fn of(mut latencies: Vec<f64>) -> Self {
        latencies.sort_by(f64::total_cmp);
        let rank = (latencies.len() * 9).div_ceil(10).saturating_sub(1);
        Outcome {
            samples: latencies.len(),
            p90: latencies.get(rank).copied().unwrap_or(0.0),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    /// Such as `k3-17`. A repeat's is that of its original, with a `+`.
    pub id: String,
    pub study: String,
    pub trial: Trial,
}

/// The sensitivity study, then `per_k` co-location runs for each k, every fifth of them twice, and
/// with every fourth an overload.
/// A larger `per_k` only adds runs, and they take the ks in turn, so any part of it is usable.
pub fn plan(scale: Scale, per_k: usize) -> Vec<Planned> {
    let mut runs = Vec::new();
    let mut add = |id: String, study: &str, trial| {
        runs.push(Planned {
            id,
            study: study.to_owned(),
            trial,
        })
    };
    let one = |work, rate| Trial::new(vec![scale.load(work, rate)]);
    for subscribers in [1, 10, 100, 300] {
        add(
            format!("subscribers-{subscribers}"),
            "subscribers",
            Trial {
                subscribers,
                ..one(0.010, 5.0)
            },
        );
    }
    for publishers in [1, 10, 100] {
        add(
            format!("publishers-{publishers}"),
            "publishers",
            Trial {
                publishers,
                ..one(0.010, 50.0)
            },
        );
    }
    for rate in [10.0, 40.0, 70.0, 90.0, 110.0] {
        add(format!("rate-{rate}"), "rate", one(0.010, rate));
    }
    for millis in [10.0, 20.0, 30.0, 40.0] {
        add(format!("work-{millis}"), "work", one(millis / 1e3, 20.0));
    }
    for background in [0.2, 0.4, 0.6] {
        add(
            format!("background-{background}"),
            "background",
            Trial {
                background,
                ..one(0.010, 50.0)
            },
        );
    }
    for index in 0..per_k {
        for k in 1..=DEFAULT_K {
            let mut rng = fastrand::Rng::with_seed((index * DEFAULT_K + k) as u64);
            let trial = colocated(scale, k, &mut rng, |chance| 0.1 + chance.sqrt());
            add(format!("k{k}-{index}"), COLOCATION, trial.clone());
            if index % 5 == 0 {
                add(format!("k{k}-{index}+"), REPEAT, trial);
            }
            if index % 4 == 3 {
                let overload = colocated(scale, k, &mut rng, |chance| 1.1 + 0.5 * chance);
                add(format!("k{k}-{index}-over"), COLOCATION, overload);
            }
        }
    }
    runs
}

/// Six of the paper's topics nearly always swamp a core, and would teach nothing about where the
/// limit lies. So their rates are scaled to a total load, given by a uniform chance.
fn colocated(scale: Scale, k: usize, rng: &mut fastrand::Rng, total: fn(f64) -> f64) -> Trial {
    let mut topics: Vec<Load> = (0..k).map(|_| scale.draw(rng)).collect();
    let wanted = total(rng.f64());
    let drawn: f64 = topics.iter().map(Load::share).sum();
    topics
        .iter_mut()
        .for_each(|load| load.rate = (load.rate * wanted / drawn).max(scale.0).round());
    Trial::new(topics)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_plan_begins_with_the_shorter_one() {
        assert!(plan(Scale(10.0), 12).starts_with(&plan(Scale(10.0), 5)));
    }
}

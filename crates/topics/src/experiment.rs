//! The paper's experiment: place random topics with each heuristic, and measure every broker's set.

use std::collections::BTreeMap;
use std::time::Duration;

use super::DEFAULT_K;
use super::correction::Correction;
use super::model::Model;
use super::place::{Demand, Heuristic, Placement, Problem, Search, Site};
use super::profile::{Outcome, Planned, Scale, Trial};
use fogline_base::plot::{Line, Plot, Style};

const HEURISTICS: [Heuristic; 4] = [
    Heuristic::Ffd,
    Heuristic::Lfs,
    Heuristic::Hybrid(3),
    Heuristic::BestFit,
];
const WITH_FEEDBACK: &str = "feedback";
const FEEDBACK_ROUNDS: usize = 5;
const STYLES: [Style; 5] = [
    ("#d55e00", "none"),
    ("#0072b2", "none"),
    ("#009e73", "2 3"),
    ("#e69f00", "6 4"),
    ("#000000", "none"),
];

/// One heuristic on one instance.
#[derive(Clone, Debug)]
pub struct Score {
    pub topics: usize,
    pub method: String,
    pub brokers: usize,
    /// Over the placed topics, in seconds.
    pub mean_p90: f64,
    /// Over the target, or not placed at all.
    pub missed: usize,
    pub placing: Duration,
}

pub struct Instance<'a, M> {
    problem: Problem<'a>,
    name: String,
    /// Gives the same outcomes for the same id, so heuristics that agree on a set share its run.
    measure: M,
}

impl<'a, E, M: FnMut(Planned) -> Result<Vec<Outcome>, E>> Instance<'a, M> {
    pub fn new(model: &'a Model, scale: Scale, topics: usize, number: usize, measure: M) -> Self {
        let mut rng = fastrand::Rng::with_seed((topics * 1_000 + number) as u64);
        let demands = (0..topics).map(|_| Demand::planned(scale.draw(&mut rng), scale.target()));
        let problem = Problem {
            topics: demands.collect(),
            sites: vec![Site::standard(model); topics],
            k: DEFAULT_K,
        };
        Instance {
            problem,
            name: format!("x{}-n{topics}-{number}", scale.0),
            measure,
        }
    }

    pub fn run(mut self, cpu_time: fn() -> Duration) -> Result<Vec<Score>, E> {
        let mut scores = Vec::new();
        for heuristic in HEURISTICS {
            let start = cpu_time();
            let mut placement = self.problem.place(heuristic, Search::Exhaustive);
            let placing = cpu_time().saturating_sub(start);
            scores.push(self.score(heuristic.to_string(), &placement, placing, "")?);
            if heuristic == Heuristic::BestFit {
                self.settle(&mut placement)?;
                // Fresh runs, or a set that had passed by luck would be counted as met.
                scores.push(self.score(WITH_FEEDBACK.into(), &placement, placing, "+")?);
            }
        }
        Ok(scores)
    }

    /// Each member with its measured p90.
    fn measure(&mut self, set: &[usize], suffix: &str) -> Result<BTreeMap<usize, f64>, E> {
        let mut set = set.to_vec();
        set.sort_unstable();
        let members: Vec<String> = set.iter().map(usize::to_string).collect();
        let trial = Trial::new(
            set.iter()
                .map(|&topic| self.problem.topics[topic].load)
                .collect(),
        );
        let run = Planned {
            id: format!("{}-{}{suffix}", self.name, members.join(".")),
            study: "experiment".into(),
            trial,
        };
        let outcomes = if set.is_empty() {
            Vec::new()
        } else {
            (self.measure)(run)?
        };
        Ok(set
            .into_iter()
            .zip(outcomes.iter().map(|outcome| outcome.p90))
            .collect())
    }

    fn score(
        &mut self,
        method: String,
        placement: &Placement,
        placing: Duration,
        suffix: &str,
    ) -> Result<Score, E> {
        let mut measured = BTreeMap::new();
        for set in &placement.sets {
            measured.extend(self.measure(set, suffix)?);
        }
        let over = measured
            .iter()
            .filter(|&(&topic, &p90)| p90 > self.problem.topics[topic].target);
        Ok(Score {
            topics: self.problem.topics.len(),
            method,
            brokers: placement.brokers(),
            mean_p90: measured.values().sum::<f64>() / measured.len().max(1) as f64,
            missed: over.count() + placement.unmet.len(),
            placing,
        })
    }

    /// As the live controller does: believe a miss, and make the move that helps most.
    fn settle(&mut self, placement: &mut Placement) -> Result<(), E> {
        let (sets, mut corrections) = (
            &mut placement.sets,
            vec![Correction::default(); self.problem.topics.len()],
        );
        (self.problem).overfill(sets, std::mem::take(&mut placement.unmet));
        for _ in 0..FEEDBACK_ROUNDS {
            let mut has_moved = false;
            for site in 0..sets.len() {
                let measured = self.measure(&sets[site], "")?;
                let predicted: Vec<f64> = self
                    .problem
                    .predict(&self.problem.sites[site], &sets[site])
                    .collect();
                let mut has_miss = false;
                for (&topic, predicted) in sets[site].iter().zip(predicted) {
                    let demand = &mut self.problem.topics[topic];
                    if let Some(&p90) = measured.get(&topic).filter(|&&p90| p90 > demand.target) {
                        corrections[topic].learn(p90, predicted, 1.0);
                        (demand.correction, has_miss) = (corrections[topic].factor(), true);
                    }
                }
                if has_miss && let Some(step) = self.problem.relieve(sets, site, |_| true) {
                    step.apply(sets);
                    has_moved = true;
                }
            }
            if !has_moved {
                break;
            }
        }
        Ok(())
    }
}

pub fn methods() -> impl Iterator<Item = String> {
    HEURISTICS
        .iter()
        .map(Heuristic::to_string)
        .chain([WITH_FEEDBACK.to_owned()])
}

/// For each number of topics, the mean over its instances.
pub fn means(scores: &[Score], method: &str, value: fn(&Score) -> f64) -> BTreeMap<usize, f64> {
    let mut values: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for score in scores.iter().filter(|score| score.method == method) {
        values.entry(score.topics).or_default().push(value(score));
    }
    values
        .into_iter()
        .map(|(topics, values)| (topics, values.iter().sum::<f64>() / values.len() as f64))
        .collect()
}

/// Each with the name for its file.
pub fn plots(scores: &[Score]) -> [(&'static str, Plot); 4] {
    let plot = |title, value: fn(&Score) -> f64| {
        let lines = methods().zip(STYLES).map(|(name, style)| {
            let points = means(scores, &name, value)
                .into_iter()
                .map(|(topics, mean)| (topics as f64, mean));
            Line {
                points: points.collect(),
                name,
                style,
            }
        });
        Plot::new(
            title,
            "topics",
            |topics| topics.to_string(),
            lines.collect(),
        )
    };
    [
        (
            "brokers",
            plot("Brokers used", |score| score.brokers as f64),
        ),
        (
            "p90",
            plot("Mean measured p90 (ms)", |score| score.mean_p90 * 1e3),
        ),
        (
            "missed",
            plot("Topics that missed their target (%)", |score| {
                100.0 * score.missed as f64 / score.topics as f64
            }),
        ),
        (
            "time",
            plot("Time to place (log10 of microseconds)", |score| {
                (score.placing.as_secs_f64() * 1e6).max(1.0).log10()
            }),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Load;

    #[test]
    fn feedback_mends_a_model_that_is_too_hopeful() {
        // These brokers give way at 75% load, which the model does not know.
        let measure = |run: Planned| {
            let p90 = if run.trial.topics.iter().map(Load::share).sum::<f64>() > 0.75 {
                0.3
            } else {
                0.02
            };
            Ok::<_, ()>(vec![Outcome { samples: 100, p90 }; run.trial.topics.len()])
        };
        let scores = Instance::new(&Model::default(), Scale(10.0), 16, 1, measure)
            .run(Duration::default)
            .unwrap();
        let [.., before, after] = &scores[..] else {
            panic!("{scores:?}")
        };
        assert!(
            before.missed > 5 && after.missed == 0 && after.brokers > before.brokers,
            "{scores:?}"
        );
    }
}

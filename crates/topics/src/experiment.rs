//! The paper's experiment: place random topics with each heuristic, and measure every broker's set.

use std::collections::BTreeMap;
use std::time::Duration;

use super::DEFAULT_K;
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
const BOUND_STYLE: Style = ("#777777", "6 4");
const STYLES: [Style; 4] = [
    ("#d55e00", "none"),
    ("#0072b2", "none"),
    ("#009e73", "2 3"),
    ("#000000", "none"),
];

/// One heuristic on one instance.
#[derive(Clone, Debug)]
pub struct Score {
    pub topics: usize,
    pub method: String,
    pub brokers: usize,
    /// On the brokers that the instance needs.
    pub lower_bound: usize,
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
            let placement = self.problem.place(heuristic, Search::Exhaustive);
            let placing = cpu_time().saturating_sub(start);
            scores.push(self.score(heuristic.to_string(), &placement, placing)?);
        }
        Ok(scores)
    }

    /// Each member with its measured p90.
    fn measure(&mut self, set: &[usize]) -> Result<BTreeMap<usize, f64>, E> {
        let mut set = set.to_vec();
        set.sort_unstable();
        let members: Vec<String> = set.iter().map(usize::to_string).collect();
        let trial = Trial::new(
            set.iter()
                .map(|&topic| self.problem.topics[topic].load)
                .collect(),
        );
        let run = Planned {
            id: format!("{}-{}", self.name, members.join(".")),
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
    ) -> Result<Score, E> {
        let mut measured = BTreeMap::new();
        for set in &placement.sets {
            measured.extend(self.measure(set)?);
        }
        let over = measured
            .iter()
            .filter(|&(&topic, &p90)| p90 > self.problem.topics[topic].target);
        Ok(Score {
            topics: self.problem.topics.len(),
            method,
            brokers: placement.brokers(),
            lower_bound: (self.problem).lower_bound(&Vec::from_iter(0..self.problem.topics.len())),
            mean_p90: measured.values().sum::<f64>() / measured.len().max(1) as f64,
            missed: over.count() + placement.unmet.len(),
            placing,
        })
    }
}

pub fn methods() -> impl Iterator<Item = String> {
    HEURISTICS.iter().map(Heuristic::to_string)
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
    let line = |name: &str, method: &str, style, value| {
        let points = means(scores, method, value).into_iter();
        Line {
            points: points.map(|(topics, mean)| (topics as f64, mean)).collect(),
            name: name.to_owned(),
            style,
        }
    };
    let plot_with = |title, value: fn(&Score) -> f64, more: Option<Line>| {
        let lines = (methods().zip(STYLES)).map(|(name, style)| line(&name, &name, style, value));
        let lines = lines.chain(more).collect();
        Plot::new(title, "topics", |topics| topics.to_string(), lines)
    };
    let plot = |title, value| plot_with(title, value, None);
    let any = Heuristic::BestFit.to_string();
    let bound = line("lower bound", &any, BOUND_STYLE, |score| {
        score.lower_bound as f64
    });
    [
        (
            "brokers",
            plot_with("Brokers used", |score| score.brokers as f64, Some(bound)),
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
    fn each_topic_over_its_target_is_a_miss() {
        // These brokers give way at 75% load, which the model does not know.
        let measure = |run: Planned| {
            let is_over = run.trial.topics.iter().map(Load::share).sum::<f64>() > 0.75;
            let p90 = if is_over { 0.3 } else { 0.02 };
            Ok::<_, ()>(vec![Outcome { samples: 100, p90 }; run.trial.topics.len()])
        };
        let scores = Instance::new(&Model::default(), Scale(10.0), 16, 1, measure)
            .run(Duration::default)
            .unwrap();
        for score in scores {
            let missed = (score.mean_p90 - 0.02) / 0.28 * 16.0;
            assert!(
                score.missed > 2 && score.missed == missed.round() as usize,
                "{score:?}"
            );
        }
    }
}

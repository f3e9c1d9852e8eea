//! Fits a model to a table, and judges it on runs that it has not seen.

use std::collections::BTreeMap;

use super::{
    Crowd, Curve, Features, Fit, Load, Model, Network, Polynomial, VERSION, features, normalise,
    queueing,
};
use crate::topics::place::MARGIN;
use crate::topics::profile::{COLOCATION, Measured, Outcome, REPEAT};

/// Each run is held out once. A run's rows are correlated, so they stay together.
const FOLDS: usize = 5;
/// A topic with fewer messages in a run has no p90 to speak of.
const MIN_SAMPLES: usize = 10;

pub struct Example {
    pub inputs: Features,
    /// ln(measured p90 / estimate).
    pub shift: f64,
}

/// How well one k is predicted.
#[derive(Clone, Debug)]
pub struct Quality {
    pub k: usize,
    pub runs: usize,
    pub rows: usize,
    pub r2_log: f64,
    pub r2_linear: f64,
    /// Of the queueing estimate alone, on the log scale.
    pub r2_estimate: f64,
    /// Of the topics called feasible, the share that missed the target.
    pub false_feasible: f64,
    /// Of those called infeasible, the share that met it.
    pub false_infeasible: f64,
    /// The standard deviation of ln(p90) between repeats of one trial, if there were any.
    pub noise: Option<f64>,
}

struct Row {
    own: Load,
    others: Crowd,
    p90: f64,
}

fn is_usable(outcome: &Outcome) -> bool {
    outcome.samples >= MIN_SAMPLES && outcome.p90 > 0.0
}

fn rows(run: &Measured) -> impl Iterator<Item = Row> {
    let all: Crowd = run.run.trial.topics.iter().copied().collect();
    let usable = run
        .run
        .trial
        .topics
        .iter()
        .zip(&run.outcomes)
        .filter(|(_, outcome)| is_usable(outcome));
    usable.map(move |(&own, outcome)| Row {
        own,
        others: all.without(own),
        p90: outcome.p90,
    })
}

/// A k with too few runs to judge gets no fit. `target` decides the error rates.
pub fn train(table: &[Measured], hardware: &str, target: f64) -> (Model, Vec<Quality>) {
    let mut by_k: BTreeMap<usize, Vec<&Measured>> = BTreeMap::new();
    for run in table
        .iter()
        .filter(|run| run.run.study == COLOCATION && rows(run).next().is_some())
    {
        by_k.entry(run.outcomes.len()).or_default().push(run);
    }
    by_k.retain(|_, runs| runs.len() >= FOLDS);
    let fits = by_k.iter().map(|(&k, runs)| (k, fit(k, runs))).collect();
    let qualities = by_k
        .iter()
        .map(|(&k, runs)| judge(k, runs, target, noise(runs, table)));
    (
        Model {
            version: VERSION,
            hardware: hardware.to_owned(),
            fits,
        },
        qualities.collect(),
    )
}

fn fit(k: usize, runs: &[&Measured]) -> Fit {
    let rows: Vec<Row> = runs.iter().flat_map(|run| rows(run)).collect();
    let range = std::array::from_fn(|index| {
        let values = rows.iter().map(|row| features(row.own, row.others)[index]);
        values.fold((f64::MAX, f64::MIN), |(least, most), value| {
            (value.min(least), value.max(most))
        })
    });
    let example = |row: &Row| Example {
        inputs: normalise(&range, features(row.own, row.others)),
        shift: (row.p90 / queueing::p90(row.own, row.others)).ln(),
    };
    let examples: Vec<Example> = rows.iter().map(example).collect();
    let curve = match k {
        1 => Curve::Polynomial(Polynomial::fit(&examples)),
        _ => Curve::Network(Box::new(Network::fit(&examples))),
    };
    Fit { range, curve }
}

fn judge(k: usize, runs: &[&Measured], target: f64, noise: Option<f64>) -> Quality {
    let (mut predicted, mut estimated, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for fold in 0..FOLDS {
        let part = |held_out: bool| {
            runs.iter()
                .enumerate()
                .filter(move |(index, _)| (index % FOLDS == fold) == held_out)
                .map(|(_, run)| *run)
        };
        let model = Model {
            fits: [(k, fit(k, &Vec::from_iter(part(false))))].into(),
            ..Model::default()
        };
        for Row { own, others, p90 } in part(true).flat_map(rows) {
            predicted.push((model.early_p90(own, others), p90));
            estimated.push((queueing::p90(own, others), p90));
            calls.push((model.p90(own, others) <= MARGIN * target, p90 <= target));
        }
    }
    let wrong = |call: bool| {
        let made = calls.iter().filter(|(called, _)| *called == call);
        made.clone().filter(|(_, met)| *met != call).count() as f64 / made.count().max(1) as f64
    };
    Quality {
        k,
        runs: runs.len(),
        rows: calls.len(),
        r2_log: r_squared(&predicted, f64::ln),
        r2_linear: r_squared(&predicted, |seconds| seconds),
        r2_estimate: r_squared(&estimated, f64::ln),
        false_feasible: wrong(true),
        false_infeasible: wrong(false),
        noise,
    }
}

/// Of pairs of predicted and measured values.
fn r_squared(pairs: &[(f64, f64)], scale: fn(f64) -> f64) -> f64 {
    let mean = pairs.iter().map(|pair| scale(pair.1)).sum::<f64>() / pairs.len() as f64;
    let unexplained: f64 = pairs
        .iter()
        .map(|pair| (scale(pair.0) - scale(pair.1)).powi(2))
        .sum();
    1.0 - unexplained
        / pairs
            .iter()
            .map(|pair| (scale(pair.1) - mean).powi(2))
            .sum::<f64>()
}

fn noise(runs: &[&Measured], table: &[Measured]) -> Option<f64> {
    let repeats = table.iter().filter(|run| run.run.study == REPEAT);
    let pairs = repeats.filter_map(|again| {
        Some((
            runs.iter().find(|run| run.run.trial == again.run.trial)?,
            again,
        ))
    });
    let outcomes = pairs.flat_map(|(first, again)| first.outcomes.iter().zip(&again.outcomes));
    let squares: Vec<f64> = outcomes
        .filter(|(a, b)| is_usable(a) && is_usable(b))
        .map(|(a, b)| (a.p90 / b.p90).ln().powi(2))
        .collect();
    // A difference of two runs has twice the variance of one.
    (!squares.is_empty()).then(|| (squares.iter().sum::<f64>() / squares.len() as f64 / 2.0).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topics::profile::{Scale, plan};

    /// A broker that differs from the estimate by a smooth factor, and by `noise` in each run.
    fn table(noise: f64) -> Vec<Measured> {
        let mut rng = fastrand::Rng::with_seed(1);
        let runs = plan(Scale(10.0), 40)
            .into_iter()
            .filter(|run| run.trial.topics.len() <= 2);
        let measured = runs.map(|run| {
            let all: Crowd = run.trial.topics.iter().copied().collect();
            let outcomes = run.trial.topics.iter().map(|&own| {
                let shift = own.work * 400.0 + noise * (rng.f64() - 0.5) * 12_f64.sqrt();
                Outcome {
                    samples: 100,
                    p90: queueing::p90(own, all.without(own)) * shift.exp(),
                }
            });
            Measured {
                outcomes: outcomes.collect(),
                length: Default::default(),
                run,
            }
        });
        measured.collect()
    }

    #[test]
    fn both_kinds_of_fit_learn_what_the_estimate_misses() {
        let (model, qualities) = train(&table(0.0), "test", 0.1);
        assert_eq!(
            qualities
                .iter()
                .map(|quality| quality.k)
                .collect::<Vec<_>>(),
            [1, 2]
        );
        for quality in qualities {
            assert!(
                quality.r2_log > 0.99 && quality.r2_estimate < 0.8,
                "{quality:?}"
            );
            assert_eq!(quality.noise, Some(0.0));
        }
        assert_eq!(
            Model::parse(&serde_json::to_string(&model).unwrap()),
            Ok(model)
        );
    }

    #[test]
    fn noise_is_reported_and_lowers_the_held_out_score() {
        for quality in train(&table(1.0), "test", 0.1).1 {
            assert!(
                quality.r2_log < 0.85 && quality.noise > Some(0.4),
                "{quality:?}"
            );
        }
    }
}

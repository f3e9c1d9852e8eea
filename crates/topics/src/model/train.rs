//! Fits a model to a table, and judges it on runs that it has not seen.

use std::collections::BTreeMap;

use super::{
    Curve, Features, Fit, LONGEST_HAND_OVER, Load, MOST_STOLEN, Model, Network, Polynomial,
    VERSION, examine, normalise,
};
use crate::place::MARGIN;
use crate::profile::{COLOCATION, Measured, Outcome, REPEAT, WARM_UP};

/// Each run is held out once. A run's rows are correlated, so they stay together.
const FOLDS: usize = 5;
/// A topic with fewer messages in a run has no p90 to speak of.
const MIN_SAMPLES: usize = 10;
/// From this load on, latency tells more of what a message costs than of anything else.
const NEARLY_FULL: f64 = 0.9;
/// In seconds.
const HAND_OVER_STEP: f64 = 2e-6;

/// Runs by their number of topics.
type Runs<'a> = BTreeMap<usize, Vec<&'a Measured>>;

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
    /// On the log scale again: of the runs that were planned to fit in the core,
    pub r2_within: f64,
    /// from the planned rates rather than what happened in each run,
    pub r2_planned: f64,
    /// and of the queueing estimate alone.
    pub r2_estimate: f64,
    /// Of the topics called feasible, the share that missed the target.
    pub false_feasible: f64,
    /// Of those called infeasible, the share that met it.
    pub false_infeasible: f64,
    /// The standard deviation of ln(p90) between repeats of one trial, if there were any.
    pub noise: Option<f64>,
    /// The R² of ln(p90) that this noise leaves to a repeat, as a prediction of its twin.
    pub r2_repeat: Option<f64>,
}

fn is_usable(outcome: &Outcome) -> bool {
    outcome.samples >= MIN_SAMPLES && outcome.p90 > 0.0
}

/// Pairs what is known of each topic of a run with its p90, for the topics that have one.
fn rows<T>(run: &Measured, known: impl IntoIterator<Item = T>) -> impl Iterator<Item = (T, f64)> {
    let all = known.into_iter().zip(&run.outcomes);
    all.filter(|(_, outcome)| is_usable(outcome))
        .map(|(known, outcome)| (known, outcome.p90))
}

/// The loads, the cores and the seconds that a run really had. In a short one, Poisson arrivals
/// stray from their mean by enough to decide whether a broker keeps up.
fn conditions(run: &Measured) -> (Vec<Load>, f64, f64) {
    let (trial, seconds) = (&run.run.trial, run.length.as_secs_f64().max(1e-3));
    let counted = (1.0 - WARM_UP) * seconds * trial.subscribers.max(1) as f64;
    let arrived = |(load, outcome): (&Load, &Outcome)| Load {
        rate: outcome.samples as f64 / counted,
        ..*load
    };
    let loads = trial.topics.iter().zip(&run.outcomes).map(arrived);
    (loads.collect(), 1.0 - run.stolen.min(MOST_STOLEN), seconds)
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

/// A k with too few runs to judge gets no fit. `target` decides the error rates.
pub fn train(table: &[Measured], hardware: &str, target: f64) -> (Model, Vec<Quality>) {
    let mut by_k = Runs::new();
    for run in table {
        if run.run.study == COLOCATION && run.outcomes.iter().any(is_usable) {
            by_k.entry(run.outcomes.len()).or_default().push(run);
        }
    }
    by_k.retain(|_, runs| runs.len() >= FOLDS);
    let stolen = mean(table.iter().map(|run| run.stolen)).min(MOST_STOLEN);
    let learn = |runs: &Runs| {
        let mut model = Model {
            version: VERSION,
            hardware: hardware.to_owned(),
            stolen,
            hand_over: hand_over(runs),
            fits: BTreeMap::new(),
        };
        let fits = runs.iter().map(|(&k, own)| (k, fit(k, own, &model)));
        model.fits = fits.collect();
        model
    };
    let folds: [Model; FOLDS] = std::array::from_fn(|fold| {
        let kept = |runs: &Vec<_>| {
            let kept = runs.iter().enumerate();
            Vec::from_iter(kept.filter_map(|(index, &run)| (index % FOLDS != fold).then_some(run)))
        };
        learn(&by_k.iter().map(|(&k, runs)| (k, kept(runs))).collect())
    });
    let qualities = by_k
        .iter()
        .map(|(&k, runs)| judge(k, runs, &folds, target, noise(runs, table)))
        .collect();
    (learn(&by_k), qualities)
}

/// The one at which the estimate comes closest to the runs that all but fill the core, if there are any.
fn hand_over(runs: &Runs) -> Option<f64> {
    let full = Vec::from_iter(runs.values().flatten().filter_map(|run| {
        let (loads, cores, seconds) = conditions(run);
        let is_full = loads.iter().map(Load::share).sum::<f64>() >= NEARLY_FULL * cores;
        is_full.then_some((run, loads, cores, seconds))
    }));
    let error = |hand_over: f64| {
        let estimated = full.iter().flat_map(|(run, loads, cores, seconds)| {
            rows(run, examine(loads, *cores, *seconds, hand_over))
        });
        // The heavy topics show the broker's capacity. A factor common to all is left to the fits.
        let errors = estimated
            .map(|((estimate, [_, _, share, ..]), p90)| (share, (p90 / estimate.p90).ln()));
        let errors = Vec::from_iter(errors);
        let sum =
            |part: &dyn Fn(f64) -> f64| errors.iter().map(|own| own.0 * part(own.1)).sum::<f64>();
        let common = sum(&|error| error) / sum(&|_| 1.0);
        sum(&|error| (error - common).abs())
    };
    let steps = 0..(LONGEST_HAND_OVER / HAND_OVER_STEP) as u32;
    let errors = steps.map(|step| f64::from(step) * HAND_OVER_STEP);
    let best = (errors.map(|own| (error(own), own))).min_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|_| full.len() >= FOLDS).map(|(_, own)| own)
}

fn fit(k: usize, runs: &[&Measured], model: &Model) -> Fit {
    let examined = runs.iter().flat_map(|run| {
        let (loads, cores, seconds) = conditions(run);
        rows(run, examine(&loads, cores, seconds, model.hand_over()))
    });
    let mut examples: Vec<Example> = examined
        .map(|((estimate, inputs), p90)| Example {
            inputs,
            shift: (p90 / estimate.p90).ln(),
        })
        .collect();
    let range = std::array::from_fn(|index| {
        let values = examples.iter().map(|example| example.inputs[index]);
        values.fold((f64::MAX, f64::MIN), |(least, most), value| {
            (value.min(least), value.max(most))
        })
    });
    for example in &mut examples {
        example.inputs = normalise(&range, example.inputs);
    }
    let curve = match k {
        1 => Curve::Polynomial(Polynomial::fit(&examples)),
        _ => Curve::Network(Box::new(Network::fit(&examples))),
    };
    Fit { range, curve }
}

/// Each run is predicted by the model of the fold that left it out.
fn judge(
    k: usize,
    runs: &[&Measured],
    folds: &[Model],
    target: f64,
    noise: Option<f64>,
) -> Quality {
    let [mut all, mut within, mut planned, mut estimated, mut settled] = [const { Vec::new() }; 5];
    for (run, model) in runs.iter().zip(folds.iter().cycle()) {
        let ((loads, cores, seconds), plan) = (conditions(run), &run.run.trial.topics);
        let pairs = |model: &Model, loads, cores| -> Vec<(f64, f64)> {
            let p90s = model.predict(loads, cores, seconds).map(|(p90, _)| p90);
            rows(run, p90s).collect()
        };
        all.extend(pairs(model, &loads, cores));
        if plan.iter().map(Load::share).sum::<f64>() < 1.0 {
            within.extend(pairs(model, &loads, cores));
        }
        planned.extend(pairs(model, plan, model.usable(1.0)));
        estimated.extend(pairs(&Model::default(), &loads, cores));
        settled.extend(rows(run, model.settled_p90s(plan, 1.0)));
    }
    // As placement calls it, knowing only the plan.
    let wrong = |call: bool| {
        let made = settled
            .iter()
            .filter(|(p90, _)| (*p90 <= MARGIN * target) == call);
        mean(made.map(|(_, p90)| f64::from((*p90 <= target) != call)))
    };
    Quality {
        k,
        runs: runs.len(),
        rows: all.len(),
        r2_log: r_squared(&all, f64::ln),
        r2_linear: r_squared(&all, |seconds| seconds),
        r2_within: r_squared(&within, f64::ln),
        r2_planned: r_squared(&planned, f64::ln),
        r2_estimate: r_squared(&estimated, f64::ln),
        false_feasible: wrong(true),
        false_infeasible: wrong(false),
        noise,
        r2_repeat: noise.map(|noise| 1.0 - 2.0 * noise.powi(2) / variance(&all, f64::ln)),
    }
}

/// Of pairs of predicted and measured values.
fn r_squared(pairs: &[(f64, f64)], scale: fn(f64) -> f64) -> f64 {
    let errors = pairs
        .iter()
        .map(|pair| (scale(pair.0) - scale(pair.1)).powi(2));
    1.0 - mean(errors) / variance(pairs, scale)
}

/// Of the measured ones.
fn variance(pairs: &[(f64, f64)], scale: fn(f64) -> f64) -> f64 {
    let centre = mean(pairs.iter().map(|pair| scale(pair.1)));
    mean(pairs.iter().map(|pair| (scale(pair.1) - centre).powi(2)))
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
    use crate::profile::{Scale, plan};

    /// A broker that differs from the estimate by a smooth factor, and by `noise` in each run.
    fn table(noise: f64) -> Vec<Measured> {
        let mut rng = fastrand::Rng::with_seed(1);
        let runs = plan(Scale(10.0), 40)
            .into_iter()
            .filter(|run| run.trial.topics.len() <= 2);
        let measured = runs.map(|run| {
            let samples = |load: &Load| (load.rate * 8.0) as usize;
            let topics = &run.trial.topics;
            let estimates = examine(topics, 0.9, 10.0, 40e-6).into_iter().zip(topics);
            let outcomes = estimates.map(|((estimate, _), own)| {
                let shift = own.work * 400.0 + noise * (rng.f64() - 0.5) * 12_f64.sqrt();
                Outcome {
                    samples: samples(own),
                    p90: estimate.p90 * shift.exp(),
                }
            });
            Measured {
                outcomes: outcomes.collect(),
                length: std::time::Duration::from_secs(10),
                stolen: 0.1,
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
                quality.r2_log.min(quality.r2_planned) > 0.99 && quality.r2_estimate < 0.9,
                "{quality:?}"
            );
            assert_eq!((quality.noise, quality.r2_repeat), (Some(0.0), Some(1.0)));
        }
        assert_eq!(Model::parse(&model.to_json()), Ok(model));
    }

    #[test]
    fn noise_is_reported_and_lowers_the_held_out_score() {
        for quality in train(&table(1.0), "test", 0.1).1 {
            assert!(
                quality.r2_log < 0.9 && quality.r2_repeat < Some(0.97) && quality.noise > Some(0.4),
                "{quality:?}"
            );
        }
    }
}

//! Predicts a topic's p90 latency on one core.
//!
//! The paper's polynomial and networks predict ln(p90) outright. Here they predict its distance
//! from a queueing estimate of the same inputs, so a small table is enough, and a topic unlike any
//! that was measured still gets a sane answer.

mod network;
mod polynomial;
mod queueing;
mod train;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::network::Network;
use self::polynomial::Polynomial;
use self::queueing::Estimate;
pub use self::queueing::Load;
pub use self::train::{Quality, train};

const VERSION: u32 = 2;
const SHIPPED: &str = include_str!("../../../../configs/topics/model.json");
/// No fit may move the estimate by more than e to this power.
const MAX_SHIFT: f64 = 2.0;

/// The run for which predictions are made: long enough to settle, unless a core is all but full.
const LONG_RUN_SECONDS: f64 = 600.0;
/// How much of each further core of a broker is counted on to take other topics away.
const SPARE_CORE: f64 = 0.8;
const MOST_STOLEN: f64 = 0.9;
/// The hand-over, in seconds, that is assumed where none was measured, and the longest that may be.
const USUAL_HAND_OVER: f64 = 100e-6;
const LONGEST_HAND_OVER: f64 = 1e-3;

const FEATURES: usize = 9;
type Features = [f64; FEATURES];

/// What the theory says of each topic of a broker, and the inputs with which a fit corrects that.
fn examine(loads: &[Load], cores: f64, seconds: f64, hand_over: f64) -> Vec<(Estimate, Features)> {
    // A broker with less than one core is a slower one.
    let slow = |load: &Load| Load {
        work: load.work / cores.min(1.0),
        ..*load
    };
    let loads: Vec<Load> = loads.iter().map(slow).collect();
    let cores = 1.0 + SPARE_CORE * (cores - 1.0).max(0.0);
    let sum = |part: fn(&Load) -> f64| loads.iter().map(part).sum::<f64>();
    let (work, rate, share) = (
        sum(|load| load.work),
        sum(|load| load.rate),
        sum(Load::share),
    );
    let whole = Vec::from_iter(loads.iter().map(|load| load.with_overhead(hand_over)));
    let estimates = queueing::estimate(&whole, cores, seconds).zip(&loads);
    let with_features = estimates.map(|(estimate, own)| {
        // The paper's six, and then the theory's view.
        let features = [
            own.work,
            own.rate,
            own.share(),
            work - own.work,
            (rate - own.rate) / cores,
            (share - own.share()) / cores,
            estimate.pressure.min(2.0),
            estimate.stretch,
            estimate.p90.ln(),
        ];
        (estimate, features)
    });
    with_features.collect()
}

/// The default has no fits, and is the queueing estimate alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    version: u32,
    /// The processor that it was trained on.
    pub hardware: String,
    /// The share of a core that the hypervisor kept from it there, on average.
    stolen: f64,
    /// The CPU seconds that it took there to pass a message to its topic's thread and on to a subscriber.
    #[serde(skip_serializing_if = "Option::is_none")]
    hand_over: Option<f64>,
    /// By the number of topics on the broker.
    fits: BTreeMap<usize, Fit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Fit {
    /// The least and the greatest of each feature in training.
    range: [(f64, f64); FEATURES],
    curve: Curve,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Curve {
    Polynomial(Polynomial),
    Network(Box<Network>),
}

/// Each feature from -1 to 1 over its range.
fn normalise(range: &[(f64, f64); FEATURES], features: Features) -> Features {
    std::array::from_fn(|index| {
        let (least, most) = range[index];
        if most > least {
            (2.0 * (features[index] - least) / (most - least) - 1.0).clamp(-1.0, 1.0)
        } else {
            0.0
        }
    })
}

impl Fit {
    /// Zero for processing times far from those that it was trained on.
    fn shift(&self, features: Features) -> f64 {
        let (least, most) = self.range[0];
        if features[0] < least / 2.0 || features[0] > most * 2.0 {
            return 0.0;
        }
        let inputs = normalise(&self.range, features);
        let shift = match &self.curve {
            Curve::Polynomial(polynomial) => polynomial.at(&inputs),
            Curve::Network(network) => network.at(&inputs),
        };
        if shift.is_nan() {
            0.0
        } else {
            shift.clamp(-MAX_SHIFT, MAX_SHIFT)
        }
    }
}

impl Model {
    /// Trained on the table beside it.
    pub fn shipped() -> Self {
        Model::parse(SHIPPED).expect("a test reads the shipped model")
    }

    pub fn parse(json: &str) -> Result<Self, String> {
        match serde_json::from_str::<Model>(json) {
            Ok(model) if !(0.0..=MOST_STOLEN).contains(&model.stolen) => Err(format!(
                "`stolen` is a share of a core, up to {MOST_STOLEN}"
            )),
            Ok(model) if !(0.0..=LONGEST_HAND_OVER).contains(&model.hand_over()) => Err(format!(
                "`hand_over` is a time in seconds, up to {LONGEST_HAND_OVER}"
            )),
            Ok(model) if (1..=VERSION).contains(&model.version) => Ok(model),
            Ok(model) => Err(format!(
                "it has version {}, and this release reads versions 1 to {VERSION}",
                model.version
            )),
            Err(error) => Err(format!("it is not from `fogline topics train`: {error}")),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("its keys are numbers, which JSON can quote")
    }

    pub fn describe(&self) -> String {
        if self.fits.is_empty() {
            "a queueing estimate, since this hardware has no profile (see `fogline topics profile`)"
                .into()
        } else {
            format!("a model trained on {}", self.hardware)
        }
    }

    /// What is left to a broker with so many cores.
    pub fn usable(&self, cores: f64) -> f64 {
        cores * (1.0 - self.stolen)
    }

    fn hand_over(&self) -> f64 {
        self.hand_over.unwrap_or(USUAL_HAND_OVER)
    }

    /// The cores that a topic keeps busy, with the broker's own costs.
    pub fn busy(&self, load: Load) -> f64 {
        load.with_overhead(self.hand_over()).share()
    }

    /// For each topic of a broker, in seconds. It is infinite for one whose queue would grow for ever.
    pub(crate) fn settled_p90s(&self, loads: &[Load], cores: f64) -> Vec<f64> {
        let predictions = self.predict(loads, self.usable(cores), LONG_RUN_SECONDS);
        let settled = |(p90, pressure)| if pressure < 1.0 { p90 } else { f64::INFINITY };
        predictions.map(settled).collect()
    }

    /// The same, but finite, and rising with any overload.
    pub fn p90s(&self, loads: &[Load], cores: f64) -> Vec<f64> {
        let predictions = self.predict(loads, self.usable(cores), LONG_RUN_SECONDS);
        predictions.map(|(p90, _)| p90).collect()
    }

    /// Each topic's p90 in a run of so many seconds, and its pressure.
    fn predict(
        &self,
        loads: &[Load],
        cores: f64,
        seconds: f64,
    ) -> impl Iterator<Item = (f64, f64)> {
        let fit = self.fits.get(&loads.len());
        let topics = examine(loads, cores, seconds, self.hand_over()).into_iter();
        topics.map(move |(estimate, features)| {
            let shift = fit.map_or(0.0, |fit| fit.shift(features));
            (estimate.p90 * shift.exp(), estimate.pressure)
        })
    }
}

/// Chooses a model for each broker's hardware.
#[derive(Clone, Debug)]
pub struct Models {
    trained: Model,
    /// The user named it, and so vouches for it on every broker.
    is_chosen: bool,
    estimate: Model,
}

impl Models {
    pub fn new(chosen: Option<Model>) -> Self {
        Models {
            is_chosen: chosen.is_some(),
            trained: chosen.unwrap_or_else(Model::shipped),
            estimate: Model::default(),
        }
    }

    pub fn chosen(&self) -> Option<&Model> {
        self.is_chosen.then_some(&self.trained)
    }

    pub fn on(&self, hardware: &str) -> &Model {
        if self.is_chosen || self.trained.hardware == hardware {
            &self.trained
        } else {
            &self.estimate
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_model_serves_only_its_own_hardware() {
        let (models, shipped) = (Models::new(None), Model::shipped());
        assert_eq!(shipped.fits.len(), 6);
        assert_eq!(models.on(&shipped.hardware), &shipped);
        assert!(
            models
                .on("Cortex-A76")
                .describe()
                .contains("queueing estimate")
        );
    }

    #[test]
    fn an_unfamiliar_topic_gets_the_estimate_and_an_overload_is_unbounded() {
        let (model, load) = (Model::shipped(), |work, rate| Load { work, rate });
        let unfitted = Model {
            fits: BTreeMap::new(),
            ..model.clone()
        };
        let (slow, known) = ([load(0.5, 1.0)], [load(0.002, 100.0)]);
        assert_eq!(model.p90s(&slow, 1.0), unfitted.p90s(&slow, 1.0));
        assert_ne!(model.p90s(&known, 1.0), unfitted.p90s(&known, 1.0));

        let p90s = model.settled_p90s(&[load(0.002, 450.0), load(0.002, 100.0)], 1.0);
        assert!(p90s[0].is_infinite() && p90s[1] < 0.1, "{p90s:?}");
    }
}

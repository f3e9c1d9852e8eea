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
pub use self::queueing::{Crowd, Load};
pub use self::train::{Quality, train};

const VERSION: u32 = 1;
const SHIPPED: &str = include_str!("../../../configs/topics/model.json");
/// No fit may move the estimate by more than e to this power.
const MAX_SHIFT: f64 = 2.0;

const FEATURES: usize = 6;
type Features = [f64; FEATURES];

fn features(own: Load, others: Crowd) -> Features {
    [
        own.work,
        own.rate,
        own.share(),
        others.work,
        others.rate,
        others.share,
    ]
}

/// The default has no fits, and is the queueing estimate alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    version: u32,
    /// The processor that it was trained on.
    pub hardware: String,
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
            Curve::Polynomial(polynomial) => polynomial.at(inputs[0], inputs[1]),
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
            Ok(model) if model.version == VERSION => Ok(model),
            Ok(model) => Err(format!(
                "it has version {}, and this release reads version {VERSION}",
                model.version
            )),
            Err(error) => Err(format!("it is not from `fogline topics train`: {error}")),
        }
    }

    pub fn describe(&self) -> String {
        if self.fits.is_empty() {
            "a queueing estimate, since this hardware has no profile (see `fogline topics profile`)"
                .into()
        } else {
            format!("a model trained on {}", self.hardware)
        }
    }

    /// In seconds, and infinite for a topic whose queue would grow for ever.
    pub fn p90(&self, own: Load, others: Crowd) -> f64 {
        if queueing::pressure(own, others) >= 1.0 {
            f64::INFINITY
        } else {
            self.early_p90(own, others)
        }
    }

    /// As a short run sees it: finite, and rising with the overload.
    pub fn early_p90(&self, own: Load, others: Crowd) -> f64 {
        let fit = self.fits.get(&(others.count + 1));
        queueing::p90(own, others)
            * fit
                .map_or(0.0, |fit| fit.shift(features(own, others)))
                .exp()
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
        let (model, alone) = (Model::shipped(), Crowd::default());
        let slow = Load {
            work: 0.5,
            rate: 1.0,
        };
        assert_eq!(model.p90(slow, alone), queueing::p90(slow, alone));
        assert_eq!(
            model.p90(
                Load {
                    work: 0.002,
                    rate: 500.0
                },
                alone
            ),
            f64::INFINITY
        );
    }
}

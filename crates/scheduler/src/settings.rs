//! What the user tells the scheduler.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use fogline_base::units::ByteRate;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// Every cut is empty.
    Cloud,
    /// Every fog runs all of the replicable part that fits.
    Fog,
    /// The paper's resource constraint satisfaction: keeps B between its bounds.
    Rcs,
    /// The paper's single-objective optimisation: the least RU, afresh in every round.
    Soo,
    /// Nearly the least RU, with few moves and an eye on the trend.
    #[default]
    Adaptive,
}

impl Policy {
    pub const ALL: [Policy; 5] = [
        Policy::Cloud,
        Policy::Fog,
        Policy::Rcs,
        Policy::Soo,
        Policy::Adaptive,
    ];
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Policy::Cloud => "cloud",
            Policy::Fog => "fog",
            Policy::Rcs => "rcs",
            Policy::Soo => "soo",
            Policy::Adaptive => "adaptive",
        })
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(&Policy::ALL, text, "policy")
    }
}

/// Holds one fog's cut, whatever the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    Cloud,
    Fog,
    /// No pin.
    #[default]
    Auto,
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Pin::Cloud => "cloud",
            Pin::Fog => "fog",
            Pin::Auto => "auto",
        })
    }
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(&[Pin::Cloud, Pin::Fog, Pin::Auto], text, "pin")
    }
}

fn one_of<T: Copy + fmt::Display>(all: &[T], text: &str, what: &str) -> Result<T, String> {
    let names: Vec<String> = all.iter().map(T::to_string).collect();
    match names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(text))
    {
        Some(index) => Ok(all[index]),
        None => Err(format!(
            "`{text}` is not a {what}; use one of {}",
            names.join(", ")
        )),
    }
}

/// RU is `compute` times CRU plus `network` times NRU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Weights {
    pub compute: f64,
    pub network: f64,
}

impl Default for Weights {
    fn default() -> Self {
        Weights {
            compute: 1.0,
            network: 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub policy: Policy,
    pub period: Duration,
    /// The paper's Bmax.
    pub uplink_max: ByteRate,
    /// The paper's Bmin, under which `rcs` withdraws.
    pub uplink_min: ByteRate,
    pub hard_cap: bool,
    /// Whether the user gave `uplink_max`. Fogs then keep to it whenever the placement fits.
    #[serde(skip)]
    pub is_budget_stated: bool,
    pub weights: Weights,
    /// The rate at which NRU is 1, the paper's nb_FC. `uplink_max` if unset.
    pub bandwidth: Option<ByteRate>,
}

impl Default for Settings {
    fn default() -> Self {
        let uplink_max = ByteRate(1e6);
        Settings {
            policy: Policy::default(),
            period: Duration::from_secs(1),
            uplink_max,
            uplink_min: Settings::default_min(uplink_max),
            hard_cap: false,
            is_budget_stated: false,
            weights: Weights::default(),
            bandwidth: None,
        }
    }
}

impl Settings {
    /// The lower bound that goes with `uplink_max` when none is given: the paper's proportion.
    pub fn default_min(uplink_max: ByteRate) -> ByteRate {
        ByteRate(uplink_max.0 * 55.0 / 100.0)
    }

    /// Says what is wrong with settings that came from a user.
    pub fn check(&self) -> Result<(), String> {
        let (max, min) = (self.uplink_max, self.uplink_min);
        let Weights { compute, network } = self.weights;
        let is_rate = |rate: ByteRate| rate.0 > 0.0 && rate.0.is_finite();
        let is_weight = |weight: f64| (0.0..=1e9).contains(&weight);
        if self.period.is_zero() {
            Err("the period must be longer than zero".into())
        } else if !is_rate(max) {
            Err(format!("the uplink maximum must be above zero, not {max}"))
        } else if !(0.0..=max.0).contains(&min.0) {
            Err(format!(
                "the uplink minimum, {min}, must lie between zero and the maximum, {max}"
            ))
        } else if !self.bandwidth.is_none_or(is_rate) {
            Err("the bandwidth must be above zero".into())
        } else if !is_weight(compute) || !is_weight(network) || compute + network == 0.0 {
            Err(format!(
                "weights must lie between 0 and 1e9 and not both be 0, unlike {compute} and {network}"
            ))
        } else {
            Ok(())
        }
    }
}

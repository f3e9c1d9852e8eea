//! A scenario file: a graph, fogs and traffic, in the paper's terms.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::trace::TraceEntry;
use crate::{Load, Profile, Settings, Surroundings, Weights};
use fogline_base::units::{ByteRate, ByteSize, parse_duration};
use fogline_plan::graph::{Replicable, ReplicableOp, ReplicableRole};

/// The most loads (steps times fogs times operators) to hold in memory.
const MOST_LOADS: f64 = 2e7;
const SOURCE: &str = "source";

/// A quantity with its unit, such as `"800KB/s"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Rate(f64);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Size(f64);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Delay(f64);

impl TryFrom<String> for Rate {
    type Error = fogline_base::units::UnitError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(|ByteRate(rate)| Rate(rate))
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let ByteSize(size) = text
            .parse::<ByteSize>()
            .map_err(|error| error.to_string())?;
        above_zero(size as f64, &text).map(Size)
    }
}

impl TryFrom<String> for Delay {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let delay = parse_duration(&text).map_err(|error| error.to_string())?;
        above_zero(delay.as_secs_f64(), &text).map(Delay)
    }
}

fn above_zero(value: f64, text: &str) -> Result<f64, String> {
    (value > 0.0)
        .then_some(value)
        .ok_or(format!("`{text}` must be above zero"))
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    uplink_max: Rate,
    uplink_min: Option<Rate>,
    bandwidth: Option<Rate>,
    #[serde(default)]
    weights: Weights,
    cloud_capacity: Option<Size>,
    #[serde(rename = "operator")]
    operators: Vec<Operator>,
    #[serde(rename = "fog")]
    fogs: Vec<Fog>,
    traffic: Traffic,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Operator {
    name: String,
    /// The operator before it, if not given.
    inputs: Option<Vec<String>>,
    selectivity: f64,
    cost: f64,
    /// Whether the cloud reads it although another operator does too.
    #[serde(default)]
    output: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fog {
    count: Option<u32>,
    capacity: Size,
    delay: Option<Delay>,
    edge_delay: Option<Delay>,
    edge_bandwidth: Option<Rate>,
    edge_capacity: Option<Size>,
    #[serde(default)]
    edge_cost: f64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Traffic {
    /// Steps in order, each a rate for every fog.
    steps: Vec<Vec<Rate>>,
    /// Each is split among the fogs at random `splits` times, and the steps are shuffled.
    totals: Vec<Rate>,
    splits: Option<u32>,
    seed: u64,
}

impl Scenario {
    /// Reads a scenario, and unfolds it into the records of a trace.
    pub fn read(text: &str) -> Result<Vec<TraceEntry>, String> {
        let scenario: Scenario = toml::from_str(text).map_err(|error| error.to_string())?;
        scenario.records()
    }

    fn records(&self) -> Result<Vec<TraceEntry>, String> {
        let (settings, replicable) = (self.settings()?, self.replicable()?);
        let fogs = self.each_fog()?;
        let width = fogs.len().to_string().len();
        let mut records = vec![
            TraceEntry::Graph(replicable.ops().to_vec()),
            TraceEntry::Settings(settings),
        ];
        let delays = self.fogs.iter().flat_map(|fog| [fog.delay, fog.edge_delay]);
        let least_delay = delays
            .flatten()
            .map(|delay| delay.0)
            .fold(f64::MAX, f64::min);
        for (step, rates) in self.traffic.rates(fogs.len())?.into_iter().enumerate() {
            let mut profiles = BTreeMap::new();
            for ((fog, rate), number) in fogs.iter().zip(rates).zip(1..) {
                let mut profile = self.profile(&replicable, fog, rate);
                profile.surroundings = self.surroundings(&replicable, fog, &profile, least_delay);
                if !profile.suits(&replicable) {
                    return Err(format!("step {} has a figure out of range", step + 1));
                }
                profiles.insert(format!("fog-{number:0width$}"), profile);
            }
            records.push(TraceEntry::Round {
                seconds: step as f64,
                fogs: profiles,
            });
        }
        Ok(records)
    }

    fn settings(&self) -> Result<Settings, String> {
        let rate = |Rate(rate)| ByteRate(rate);
        let uplink_max = rate(self.uplink_max);
        let settings = Settings {
            uplink_max,
            uplink_min: self
                .uplink_min
                .map_or(Settings::default_min(uplink_max), rate),
            bandwidth: self.bandwidth.map(rate),
            weights: self.weights,
            ..Settings::default()
        };
        settings.check().map(|()| settings)
    }

    fn replicable(&self) -> Result<Replicable, String> {
        let mut ops = vec![ReplicableOp {
            label: SOURCE.into(),
            role: ReplicableRole::Source,
            inputs: Vec::new(),
            feeds_lane: true,
        }];
        for operator in &self.operators {
            let name = &operator.name;
            let find = |name: &str| ops.iter().position(|op| op.label == name);
            if find(name).is_some() {
                return Err(format!("the name `{name}` is used twice"));
            }
            if !(operator.selectivity >= 0.0 && operator.cost >= 0.0) {
                return Err(format!(
                    "`{name}` needs a selectivity and a cost of 0 or more"
                ));
            }
            let earlier = |input: &String| {
                find(input).ok_or(format!(
                    "`{name}` reads `{input}`, which is neither `{SOURCE}` nor an earlier operator"
                ))
            };
            let inputs = match &operator.inputs {
                Some(names) if names.is_empty() => return Err(format!("`{name}` reads nothing")),
                Some(names) => names.iter().map(earlier).collect::<Result<_, _>>()?,
                None => vec![ops.len() - 1],
            };
            for &input in &inputs {
                ops[input].feeds_lane = input > 0 && self.operators[input - 1].output;
            }
            ops.push(ReplicableOp {
                label: name.clone(),
                role: ReplicableRole::Stateless,
                inputs,
                feeds_lane: true,
            });
        }
        Ok(Replicable::new(ops))
    }

    fn each_fog(&self) -> Result<Vec<&Fog>, String> {
        let count = |fog: &Fog| fog.count.unwrap_or(1) as usize;
        let fogs: f64 = self.fogs.iter().map(|fog| count(fog) as f64).sum();
        let steps = self.traffic.len();
        if fogs == 0.0 || steps == 0.0 {
            return Err("a scenario needs a fog, and `totals` or `steps` of traffic".into());
        }
        // A profile itself takes about as much room as eight loads.
        if fogs * steps * (self.operators.len() + 8) as f64 > MOST_LOADS {
            return Err(format!(
                "{steps} steps for {fogs} fogs are too many; use fewer of either"
            ));
        }
        let cloud = self.cloud_capacity.map_or(f64::MAX, |cloud| cloud.0);
        if self.fogs.iter().any(|fog| fog.capacity.0 > cloud) {
            return Err("`cloud_capacity` is less than a fog's capacity".into());
        }
        let copies = |fog| std::iter::repeat_n(fog, count(fog));
        Ok(self.fogs.iter().flat_map(copies).collect())
    }

    /// An operator takes its cost times one second of its input (the paper's equations 1 and 4).
    fn profile(&self, replicable: &Replicable, fog: &Fog, rate: f64) -> Profile {
        let mut loads = vec![Load {
            bytes: rate,
            ..Load::default()
        }];
        for (operator, op) in self.operators.iter().zip(&replicable.ops()[1..]) {
            let input: f64 = op.inputs.iter().map(|&input| loads[input].bytes).sum();
            loads.push(Load {
                bytes: input * operator.selectivity,
                cpu: input * operator.cost / fog.capacity.0,
                memory: 0.0,
            });
        }
        Profile {
            loads,
            ..Profile::default()
        }
    }

    fn surroundings(
        &self,
        replicable: &Replicable,
        fog: &Fog,
        profile: &Profile,
        least_delay: f64,
    ) -> Surroundings {
        let rate = profile.input(replicable);
        let ratio = |delay: Option<Delay>| delay.map_or(1.0, |delay| delay.0 / least_delay);
        let cloud_ratio = self
            .cloud_capacity
            .map_or(0.0, |cloud| fog.capacity.0 / cloud.0);
        let edge_share = fog
            .edge_capacity
            .map_or(0.0, |edge| rate * fog.edge_cost / edge.0);
        Surroundings {
            other_shares: edge_share + cloud_ratio * profile.usage(&replicable.full_cut()).share(),
            cloud_ratio,
            edge_links: (fog.edge_bandwidth)
                .map_or(0.0, |link| rate / link.0 * ratio(fog.edge_delay)),
            delay_ratio: ratio(fog.delay),
        }
    }
}

impl Traffic {
    fn splits(&self) -> u32 {
        self.splits.unwrap_or(1)
    }

    fn len(&self) -> f64 {
        self.steps.len() as f64 + self.totals.len() as f64 * f64::from(self.splits())
    }

    /// For each step, the rate of each of the `fogs`.
    fn rates(&self, fogs: usize) -> Result<Vec<Vec<f64>>, String> {
        if let Some(step) = self.steps.iter().find(|step| step.len() != fogs) {
            return Err(format!("a step has {} rates for {fogs} fogs", step.len()));
        }
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let mut drawn: Vec<Vec<f64>> = (self.totals.iter())
            .flat_map(|total| (0..self.splits()).map(|_| total.0))
            .map(|total| split(total, fogs, &mut rng))
            .collect();
        rng.shuffle(&mut drawn);
        let given = self
            .steps
            .iter()
            .map(|step| step.iter().map(|rate| rate.0).collect());
        Ok(given.chain(drawn).collect())
    }
}

/// A uniform draw from the simplex: the gaps between sorted uniform points.
fn split(total: f64, parts: usize, rng: &mut fastrand::Rng) -> Vec<f64> {
    let mut points: Vec<f64> = (1..parts).map(|_| rng.f64()).chain([0.0, 1.0]).collect();
    points.sort_by(f64::total_cmp);
    points
        .windows(2)
        .map(|pair| (pair[1] - pair[0]) * total)
        .collect()
}

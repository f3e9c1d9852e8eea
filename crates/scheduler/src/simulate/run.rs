//! Runs one policy through the records of a trace.

use std::collections::BTreeMap;

use crate::profile::CEILING;
use crate::trace::TraceEntry;
use crate::{Cost, Planner, Policy, Profile, Program, Settings};
use fogline_base::units::ByteRate;
use fogline_plan::graph::Replicable;

/// What to change about a scenario or a trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub uplink_max: Option<ByteRate>,
    pub uplink_min: Option<ByteRate>,
    pub compute_weight: Option<f64>,
    pub network_weight: Option<f64>,
    /// Multiplies every fog's capacity.
    pub fog_scale: Option<f64>,
}

impl Overrides {
    fn settings(&self, mut settings: Settings, policy: Policy) -> Result<Settings, String> {
        settings.policy = policy;
        if let Some(max) = self.uplink_max {
            (settings.uplink_max, settings.uplink_min) = (max, Settings::default_min(max));
        }
        settings.uplink_min = self.uplink_min.unwrap_or(settings.uplink_min);
        let weights = &mut settings.weights;
        weights.compute = self.compute_weight.unwrap_or(weights.compute);
        weights.network = self.network_weight.unwrap_or(weights.network);
        if let Some(scale) = self
            .fog_scale
            .filter(|scale| !scale.is_normal() || *scale < 0.0)
        {
            return Err(format!("the fog scale must be above zero, not {scale}"));
        }
        settings.check().map(|()| settings)
    }

    fn profile(&self, mut profile: Profile) -> Profile {
        let scale = self.fog_scale.unwrap_or(1.0);
        for load in &mut profile.loads {
            load.cpu = (load.cpu / scale).min(CEILING);
            load.memory = (load.memory / scale).min(CEILING);
        }
        let cloud_ratio = &mut profile.surroundings.cloud_ratio;
        *cloud_ratio = (*cloud_ratio * scale).min(1.0);
        profile
    }
}

/// The placement that a round ended with, valued at that round's rates.
#[derive(Clone, Debug, PartialEq)]
pub struct RoundOutcome {
    pub seconds: f64,
    /// All raw streams together.
    pub input: ByteRate,
    pub uplink: ByteRate,
    pub budget: ByteRate,
    /// If nothing is feasible, the least B that any placement reaches.
    pub least_budget: Option<ByteRate>,
    pub cost: Cost,
    pub moves: usize,
    pub proven_optimal: bool,
    /// How many operators each fog runs.
    pub depths: Vec<usize>,
}

impl RoundOutcome {
    pub(crate) fn is_over_budget(&self) -> bool {
        // B is summed in another order here than in the solver.
        self.uplink.0 > self.budget.0 * (1.0 + 1e-12)
    }
}

pub struct Run {
    pub policy: Policy,
    /// Never empty. Rounds without any traffic make no step.
    pub steps: Vec<RoundOutcome>,
    /// The integer program of the step that was asked for.
    pub program: Option<Program>,
}

impl Run {
    pub fn moves(&self) -> usize {
        self.steps.iter().map(|step| step.moves).sum()
    }

    pub fn mean(&self, figure: impl Fn(&RoundOutcome) -> f64) -> f64 {
        self.steps.iter().map(figure).sum::<f64>() / self.steps.len() as f64
    }
}

/// `records` must come from [`crate::trace::read`] or [`super::Scenario::read`].
/// Steps count from 1.
pub fn run(
    records: &[TraceEntry],
    policy: Policy,
    overrides: &Overrides,
    export_step: Option<usize>,
) -> Result<Run, String> {
    let settings = Settings {
        policy,
        ..Settings::default()
    };
    let mut planner = Planner::new(Replicable::default(), settings);
    let (mut steps, mut program, mut moves) = (Vec::new(), None, 0);
    for record in records {
        match record {
            TraceEntry::Version(_) => {}
            TraceEntry::Graph(ops) => {
                planner = Planner::new(Replicable::new(ops.clone()), *planner.settings())
            }
            TraceEntry::Settings(settings) => {
                planner.set_settings(overrides.settings(*settings, policy)?)
            }
            TraceEntry::Round { seconds, fogs } => {
                set_fogs(&mut planner, fogs, overrides);
                moves += planner.round().len();
                let step = step(&planner, *seconds, moves);
                if step.input.0 > 0.0 {
                    steps.push(step);
                    moves = 0;
                    if export_step == Some(steps.len()) {
                        program = Some(planner.program());
                    }
                }
            }
        }
    }
    match export_step {
        _ if steps.is_empty() => Err("there is no traffic in it".into()),
        Some(step) if program.is_none() => Err(format!(
            "there is no step {step}: they run from 1 to {}",
            steps.len()
        )),
        _ => Ok(Run {
            policy,
            steps,
            program,
        }),
    }
}

fn set_fogs(planner: &mut Planner, fogs: &BTreeMap<String, Profile>, overrides: &Overrides) {
    let known = planner.profiles().map(|(fog, _)| fog);
    let gone: Vec<String> = known
        .filter(|&fog| !fogs.contains_key(fog))
        .map(String::from)
        .collect();
    gone.iter().for_each(|fog| planner.leave(fog));
    for (fog, profile) in fogs {
        if planner.cut(fog).is_none() {
            planner.join(fog);
        }
        planner.set_profile(fog, overrides.profile(profile.clone()));
    }
}

fn step(planner: &Planner, seconds: f64, moves: usize) -> RoundOutcome {
    let outlook = planner.outlook();
    let cuts = outlook.fogs.iter().filter_map(|fog| planner.cut(&fog.name));
    RoundOutcome {
        seconds,
        input: ByteRate(outlook.fogs.iter().map(|fog| fog.input.0).sum()),
        uplink: outlook.predicted,
        budget: planner.settings().uplink_max,
        least_budget: outlook.least_budget,
        cost: outlook.cost,
        moves,
        proven_optimal: planner.is_proven_optimal(),
        depths: cuts.map(|cut| cut.len()).collect(),
    }
}

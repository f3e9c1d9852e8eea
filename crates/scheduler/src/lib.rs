//! Decides each fog's cut from measured rates and costs.
//!
//! Samples become a [`Profile`] for each fog (`estimate`). A profile gives the fog's cuts their
//! bytes and shares (`catalogue`), and a `policy` chooses among them. The [`Planner`] holds the
//! placement and works on profiles alone; the [`Scheduler`] adds the measuring around it.

mod catalogue;
mod cost;
mod decision;
mod estimate;
mod knapsack;
mod link;
mod live;
mod lp;
mod outlook;
mod pace;
mod planner;
mod policy;
mod profile;
mod sample;
mod settings;
pub mod simulate;
#[cfg(test)]
mod tests;
pub mod trace;

pub use cost::Cost;
pub use decision::{Decision, Direction};
pub use live::Scheduler;
pub use lp::Program;
pub use outlook::{FogOutlook, Outlook};
pub use planner::Planner;
pub use profile::{Load, Overhead, Profile, Surroundings};
pub use sample::{Arrivals, Capacity, FogSample, HalfSample, OpSample, UplinkSample};
pub use settings::{Pin, Policy, Settings, Weights};
pub use trace::Recorder;

//! Runs the policies side by side on a scenario or a trace.

mod plot;
mod report;
mod run;
mod scenario;
#[cfg(test)]
mod tests;

pub use plot::plot;
pub use report::{Report, Term};
pub use run::{Overrides, RoundOutcome, Run, run};
pub use scenario::Scenario;

//! Plots one term of the cost against the input rate.

use super::{Report, Term};
use crate::Policy;
use fogline_base::plot::{Line, Plot, Style};
use fogline_base::units::ByteRate;

pub fn plot(name: &str, report: &Report, term: Term) -> Plot {
    let lines = report.runs().iter().map(|run| {
        let rates = report.by_rate(run, |step| step.input.0).into_iter();
        let costs = report.by_rate(run, |step| term.of(step));
        Line {
            name: run.policy.to_string(),
            style: style(run.policy),
            points: rates.zip(costs).collect(),
        }
    });
    let title = format!("{name}: mean {}", term.name());
    Plot::new(
        &title,
        "total input rate",
        |rate| ByteRate(rate).to_string(),
        lines.collect(),
    )
}

/// Colours that colour-blind readers can tell apart, and dashes for lines that coincide.
fn style(policy: Policy) -> Style {
    match policy {
        Policy::Cloud => ("#999999", "2 3"),
        Policy::Fog => ("#009e73", "2 3"),
        Policy::Rcs => ("#d55e00", "none"),
        Policy::Soo => ("#0072b2", "none"),
        Policy::Adaptive => ("#e69f00", "6 4"),
    }
}

//! `fogline topics train`: fits the latency model to a profile.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::profile::read_table;
use crate::cli::Usage;
use crate::cli::role::positive_duration;
use crate::cli::table::Table;
use crate::node::broker::hardware;
use fogline_topics::model;

const LEGEND: &str = "
R2 ln again: `no overload` is of the runs planned under a full core; `as planned` goes by the planned
rates, not those that came; `unfitted` is of the queueing estimate alone; `repeat` is of a repeated
run against its twin. `noise` is the standard deviation of ln(p90) between repeats.";

/// Fit the latency model to a profile, and report how it does on runs that it has not seen
#[derive(clap::Args)]
pub struct Args {
    /// From `fogline topics profile`
    #[arg(value_name = "PROFILE.csv", default_value = "profile.csv")]
    table: PathBuf,
    /// The model to write
    #[arg(long, value_name = "FILE.json", default_value = "model.json")]
    out: PathBuf,
    /// The p90 target by which the error rates are judged
    #[arg(long, value_name = "DURATION", default_value = "50ms", value_parser = positive_duration)]
    target: Duration,
    /// The processor that was profiled [default: this machine's]
    #[arg(long, value_name = "NAME")]
    hardware: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let runs = read_table(&args.table)?;
    let (model, qualities) = model::train(
        &runs,
        &args.hardware.unwrap_or_else(hardware),
        args.target.as_secs_f64(),
    );
    if qualities.is_empty() {
        return Err(Usage(format!(
            "{} has too few co-location runs: each k needs five",
            args.table.display()
        ))
        .into());
    }
    std::fs::write(&args.out, model.to_json() + "\n")
        .with_context(|| format!("cannot write {}", args.out.display()))?;
    let mut table = Table::new([
        "k",
        "runs",
        "rows",
        "R2 ln",
        "R2 ms",
        "feasible, missed",
        "infeasible, met",
        "no overload",
        "as planned",
        "unfitted",
        "repeat",
        "noise",
    ]);
    let figure = |value: Option<f64>| match value.filter(|value| value.is_finite()) {
        Some(value) => format!("{value:.3}"),
        None => "-".into(),
    };
    for quality in qualities {
        table.push([
            quality.k.to_string(),
            quality.runs.to_string(),
            quality.rows.to_string(),
            figure(Some(quality.r2_log)),
            figure(Some(quality.r2_linear)),
            format!("{:.1}%", quality.false_feasible * 100.0),
            format!("{:.1}%", quality.false_infeasible * 100.0),
            figure(Some(quality.r2_within)),
            figure(Some(quality.r2_planned)),
            figure(Some(quality.r2_estimate)),
            figure(quality.r2_repeat),
            figure(quality.noise),
        ]);
    }
    tracing::info!(
        "wrote {}; the figures are for held-out runs",
        args.out.display()
    );
    super::print(table.lines().into_iter().chain([LEGEND.to_owned()]))
}

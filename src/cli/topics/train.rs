//! `fogline topics train`: fits the latency model to a profile.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::profile::read_table;
use crate::cli::Usage;
use crate::cli::role::positive_duration;
use crate::cli::table::Table;
use crate::node::broker::hardware;
use crate::topics::model;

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
    #[arg(long, value_name = "DURATION", default_value = "100ms", value_parser = positive_duration)]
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
    std::fs::write(&args.out, serde_json::to_string(&model)? + "\n")
        .with_context(|| format!("cannot write {}", args.out.display()))?;
    let mut table = Table::new([
        "k",
        "runs",
        "rows",
        "R2 ln",
        "R2 ms",
        "feasible, missed",
        "infeasible, met",
        "estimate's R2 ln",
        "noise (sd of ln)",
    ]);
    for quality in qualities {
        table.push([
            quality.k.to_string(),
            quality.runs.to_string(),
            quality.rows.to_string(),
            format!("{:.3}", quality.r2_log),
            format!("{:.3}", quality.r2_linear),
            format!("{:.1}%", quality.false_feasible * 100.0),
            format!("{:.1}%", quality.false_infeasible * 100.0),
            format!("{:.3}", quality.r2_estimate),
            quality
                .noise
                .map_or("-".into(), |noise| format!("{noise:.2}")),
        ]);
    }
    tracing::info!(
        "wrote {}; the figures are for held-out runs",
        args.out.display()
    );
    super::print(table.lines())
}

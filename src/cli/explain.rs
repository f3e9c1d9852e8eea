//! `fogline explain`: shows a job's graph, Grep, lanes and possible cuts.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::ValueEnum;

use super::load_job;
use crate::graph::Explanation;

/// Show a job's graph, Grep and the possible cuts
#[derive(clap::Args)]
pub struct Args {
    /// The SQL file.
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
    /// How to write it.
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// For Graphviz.
    Dot,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let explanation = Explanation::of(&load_job(&args.job)?);
    let text = match args.format {
        Format::Text => explanation.to_string(),
        Format::Dot => explanation.dot().to_string(),
        Format::Json => serde_json::to_string_pretty(&explanation)? + "\n",
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

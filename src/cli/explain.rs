//! `fogline explain`: shows a job's graph, Grep, lanes and possible cuts.

use std::io::{self, Write};
use std::path::{PathBuf, absolute};

use clap::ValueEnum;

use super::load_job;
use fogline_plan::graph::{Explanation, flink};

/// Show a job's graph, Grep and the possible cuts
#[derive(clap::Args)]
pub struct Args {
    /// The SQL file.
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
    /// How to write it.
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// For Flink: the cloud's --lanes.
    #[arg(long, value_name = "DIR", default_value = "lanes")]
    lanes: PathBuf,
    /// For Flink: where it makes a folder for each query's results.
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// For Graphviz.
    Dot,
    Json,
    /// The Flink SQL that finishes the job after `fogline cloud --lanes`.
    Flink,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let job = load_job(&args.job)?;
    let explanation = Explanation::of(&job);
    let text = match args.format {
        Format::Text => explanation.to_string(),
        Format::Dot => explanation.dot().to_string(),
        Format::Json => serde_json::to_string_pretty(&explanation)? + "\n",
        Format::Flink => flink::script(&job, &absolute(args.lanes)?, &absolute(args.out)?)?,
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

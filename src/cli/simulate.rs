//! `fogline simulate`: the scheduler's policies side by side, without a cluster.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Usage, text_file};
use fogline_base::units::ByteRate;
use fogline_scheduler::simulate::{self, Overrides, Report, Run, Scenario, Term};
use fogline_scheduler::{Policy, trace};

const MAX_FILE_BYTES: u64 = 500_000_000;
const PAPER: [(&str, &str); 2] = [
    (
        "paper-cheap",
        include_str!("../../configs/paper-cheap.toml"),
    ),
    (
        "paper-costly",
        include_str!("../../configs/paper-costly.toml"),
    ),
];

/// Compare the scheduling policies on a scenario or a recorded trace
#[derive(clap::Args)]
pub struct Args {
    /// A scenario, or a trace from `fogline cloud --record` [default: the paper's experiment]
    #[arg(value_name = "SCENARIO.toml|TRACE")]
    file: Option<PathBuf>,
    /// Write the table, a CSV of every step, and plots of RU, CRU and NRU here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The policies to compare, of cloud, fog, rcs, soo and adaptive
    #[arg(long, value_delimiter = ',', default_value = "rcs,soo,adaptive")]
    policy: Vec<Policy>,
    /// Try another budget
    #[arg(long, value_name = "RATE", alias = "bmax")]
    uplink_max: Option<ByteRate>,
    /// Try another lower bound for rcs [default: 55% of --uplink-max, if that is given]
    #[arg(long, value_name = "RATE", alias = "bmin")]
    uplink_min: Option<ByteRate>,
    /// The weight of CRU in RU
    #[arg(long, value_name = "WEIGHT")]
    compute_weight: Option<f64>,
    /// The weight of NRU in RU
    #[arg(long, value_name = "WEIGHT")]
    network_weight: Option<f64>,
    /// Try fogs with this many times the CPU and memory, such as 0.1
    #[arg(long, value_name = "FACTOR")]
    fog_scale: Option<f64>,
    /// Also write this step's integer program as an LP file; steps are numbered in the CSV
    #[arg(long, value_name = "STEP", requires = "out")]
    lp: Option<usize>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match &args.file {
        Some(path) => {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let text = text_file::read(path, MAX_FILE_BYTES)?;
            let report = compare(&args, &text)
                .map_err(|problem| Usage(format!("{}: {problem}", path.display())))?;
            present(&args, &name, &report)?;
        }
        None => {
            for (name, text) in PAPER {
                present(&args, name, &compare(&args, text).map_err(Usage)?)?;
            }
        }
    }
    match &args.out {
        Some(dir) => eprintln!("The table, CSV and plots are in {}.", dir.display()),
        None => eprintln!("Add --out DIR for a CSV and plots."),
    }
    Ok(())
}

fn compare(args: &Args, text: &str) -> Result<Report, String> {
    // No TOML document starts with a brace.
    let records = match text.starts_with('{') {
        true => trace::read(text).map_err(|error| error.to_string())?,
        false => Scenario::read(text)?,
    };
    let overrides = Overrides {
        uplink_max: args.uplink_max,
        uplink_min: args.uplink_min,
        compute_weight: args.compute_weight,
        network_weight: args.network_weight,
        fog_scale: args.fog_scale,
    };
    let run = |&policy: &Policy| simulate::run(&records, policy, &overrides, args.lp);
    let runs: Result<Vec<Run>, String> = args.policy.iter().map(run).collect();
    runs.map(Report::new)
}

fn present(args: &Args, name: &str, report: &Report) -> anyhow::Result<()> {
    if let Some(dir) = &args.out {
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        save(dir, format!("{name}.txt"), report)?;
        save(dir, format!("{name}.csv"), report.csv())?;
        for term in Term::ALL {
            let file = format!("{name}-{}.svg", term.name().to_lowercase());
            save(dir, file, simulate::plot(name, report, term))?;
        }
        if let Some(program) = report.runs().iter().find_map(|run| run.program.as_ref()) {
            save(dir, format!("{name}.lp"), program)?;
        }
    }
    Ok(writeln!(io::stdout(), "{name}\n\n{report}")?)
}

fn save(dir: &Path, file: String, content: impl Display) -> anyhow::Result<()> {
    let path = dir.join(file);
    fs::write(&path, content.to_string())
        .with_context(|| format!("cannot write {}", path.display()))
}

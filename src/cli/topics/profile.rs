//! `fogline topics profile`: measures real brokers on this machine.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::role::positive_duration;
use crate::cli::stop::Stop;
use crate::cli::table::Table;
use crate::cli::{Usage, text_file};
use crate::node::lab::Lab;
use fogline_topics::profile::{self, COLOCATION, HEADER, Measured, Planned, REPEAT, Scale};

const MAX_TABLE_BYTES: u64 = 64_000_000;

/// Measure latency on this machine's brokers. Run it again to resume or extend the table
#[derive(clap::Args)]
pub struct Args {
    /// The table to write
    #[arg(long, value_name = "FILE.csv", default_value = "profile.csv")]
    out: PathBuf,
    /// Co-location runs for each k from 1 to 6
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(..=10_000))]
    runs: u16,
    #[command(flatten)]
    run: RunArgs,
}

/// The flags of the commands that measure.
#[derive(clap::Args)]
pub struct RunArgs {
    /// The length of each run, whose first fifth is discarded
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = run_length)]
    pub length: Duration,
    /// Divide the paper's processing times and target by this, and multiply its rates
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=100))]
    scale: u8,
    /// On a virtual machine, start a run again if the host takes more than this of the broker's core
    #[arg(long, value_name = "PERCENT", default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=100))]
    max_steal: u8,
}

impl RunArgs {
    pub fn lab(&self) -> Lab {
        // Without a limit at 100, since a run that drains its queue outlasts its length.
        Lab::new(Some(f64::from(self.max_steal) / 100.0).filter(|&share| share < 1.0))
    }

    pub fn scale(&self) -> Scale {
        Scale(self.scale.into())
    }
}

fn run_length(text: &str) -> Result<Duration, String> {
    let length = positive_duration(text)?;
    (length <= Duration::from_secs(600))
        .then_some(length)
        .ok_or_else(|| "the most is 10m".into())
}

pub fn read_table(path: &Path) -> Result<Vec<Measured>, Usage> {
    profile::parse_table(&text_file::read(path, MAX_TABLE_BYTES)?)
        .map_err(|error| Usage(format!("{}: {error}", path.display())))
}

/// A table that each finished run is added to, so that an interrupted command can resume.
pub struct Journal {
    pub runs: Vec<Measured>,
    file: fs::File,
}

impl Journal {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let is_begun = fs::metadata(path).is_ok_and(|file| file.len() > 0);
        let runs = if is_begun {
            read_table(path)?
        } else {
            Vec::new()
        };
        // Written afresh, without any run that was torn.
        let text = format!(
            "{HEADER}\n{}",
            runs.iter().map(Measured::to_csv).collect::<String>()
        );
        let fresh = path.with_added_extension("new");
        let file = fs::write(&fresh, text)
            .and_then(|()| fs::rename(&fresh, path))
            .and_then(|()| OpenOptions::new().append(true).open(path));
        Ok(Journal {
            runs,
            file: file.with_context(|| format!("cannot write {}", path.display()))?,
        })
    }

    /// A run of that name with another trial would be taken for it, so it is refused.
    pub fn find(&self, planned: &Planned) -> Result<Option<&Measured>, Usage> {
        let Some(done) = self.runs.iter().find(|done| done.run.id == planned.id) else {
            return Ok(None);
        };
        let mut pairs = done.run.trial.topics.iter().zip(&planned.trial.topics);
        // The table rounds to a microsecond.
        if pairs.any(|(a, b)| (a.work - b.work).abs() > 1e-6 || a.rate != b.rate) {
            return Err(Usage(format!(
                "the table's run {} was made at another --scale; give that, or another --out",
                planned.id
            )));
        }
        Ok(Some(done))
    }

    pub fn add(&mut self, run: Measured) -> anyhow::Result<()> {
        self.file
            .write_all(run.to_csv().as_bytes())
            .context("cannot add to the table")?;
        self.runs.push(run);
        Ok(())
    }
}

pub fn progress_bar(steps: usize) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left: {msg}")?;
    Ok(ProgressBar::new(steps as u64).with_style(style))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut journal = Journal::open(&args.out)?;
    let mut left = Vec::new();
    for run in profile::plan(args.run.scale(), args.runs.into()) {
        left.extend(journal.find(&run)?.is_none().then_some(run));
    }
    tracing::info!(
        "{} runs to measure; {} has {} already",
        left.len(),
        args.out.display(),
        journal.runs.len()
    );
    let (lab, stop, bar) = (
        args.run.lab(),
        Stop::on_signals()?,
        progress_bar(left.len())?,
    );
    for run in left.into_iter().take_while(|_| !stop.is_requested()) {
        bar.set_message(run.id.clone());
        journal.add(lab.measure(run, args.run.length)?)?;
        bar.inc(1);
    }
    bar.finish_and_clear();

    let mut table = Table::new([
        "study",
        "subscribers",
        "publishers",
        "background",
        "work",
        "rate",
        "p90",
    ]);
    for Measured { run, outcomes, .. } in journal
        .runs
        .iter()
        .filter(|measured| ![COLOCATION, REPEAT].contains(&&*measured.run.study))
    {
        for (load, outcome) in run.trial.topics.iter().zip(outcomes) {
            table.push([
                run.study.clone(),
                run.trial.subscribers.to_string(),
                run.trial.publishers.to_string(),
                format!("{:.0}%", run.trial.background * 100.0),
                super::seconds(load.work),
                format!("{}/s", load.rate),
                super::seconds(outcome.p90),
            ]);
        }
    }
    super::print(table.lines())
}

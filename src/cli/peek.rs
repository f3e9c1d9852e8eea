//! `fogline peek`: a few rows of any input, and the table that would read it.

mod advice;
mod listen;
mod topics;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fogline_connectors::{InputSpec, Location, Sample, places, sample_files};

use super::Usage;
use super::client::ClientArgs;
use super::grid::{Grid, tell};
use super::rereadable::{Progress, Rereadable, with_stdin};
use super::role::positive_duration;
use super::secrets::SecretArgs;
use super::stop::Stop;

/// The types go by so many rows of files, however few are shown.
const SAMPLE_ROWS: usize = 50_000;
const MAX_PIPE_BYTES: u64 = 64_000_000;
/// A pipe that has not ended by then is taken for a live one.
const PIPE_TIME: Duration = Duration::from_secs(1);
const MAX_VALUE_WIDTH: usize = 40;
/// Of a screen whose own is unknown.
const DEFAULT_WIDTH: u16 = 120;

/// Show a few rows of any input, and print a CREATE TABLE for it
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = format!("What --input would be given: {}. A broker needs no topic", places()))]
    place: String,
    /// How many rows to show, and to wait for
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    rows: u16,
    /// The longest to wait for them
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    wait: Duration,
    /// What to call the table [default: after the file or the topic]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    table: Option<String>,
    /// Require this file's contents as a token on an http:// input
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    client: ClientArgs,
}

impl Args {
    fn table_name(&self, place: &Location) -> String {
        (self.table.clone()).unwrap_or_else(|| advice::table_name(place))
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (input, is_whole_broker) = match parse(&args.place) {
        Ok(input) => (input, false),
        Err(mistake) => {
            let every_topic = format!("{}/#", args.place.trim_end_matches('/'));
            let broker = parse(&every_topic).ok().filter(InputSpec::is_live);
            (broker.ok_or(mistake)?, true)
        }
    };
    let stop = Stop::on_signals()?;
    let (place, sample) = match input.is_live() {
        true => listen::sample(&args, input, is_whole_broker, &stop)?,
        false => (input.location.clone(), read(&args, &input, &stop)?),
    };
    let table = &sample.inferred.table;
    let declaration = fogline_sql::declaration(table);
    fogline_sql::compile(&declaration).context("no table can be declared for this input")?;

    show(&sample, args.rows.into());
    ensure!(
        sample.rows() > 0 || sample.rejected == 0,
        "no row of {place} can be read"
    );
    writeln!(io::stdout(), "{declaration}")?;
    tell("");
    advice::next_steps(&args, &place, table)
        .iter()
        .for_each(|line| tell(line));
    Ok(())
}

fn parse(place: &str) -> Result<InputSpec, Usage> {
    if place.is_empty() {
        return Err(Usage(format!("give {}", places())));
    }
    format!("peek={place}")
        .parse()
        .map(with_stdin)
        .map_err(Usage)
}

fn read(args: &Args, input: &InputSpec, stop: &Stop) -> anyhow::Result<Sample> {
    if let Err(error) = input.check_exists() {
        return Err(Usage(format!("{error}{}", advice::for_missing_file(&args.place))).into());
    }
    let (start, mut is_waiting) = (Instant::now(), false);
    let files = Rereadable::of(&[input], &mut |read: &Progress| {
        let (is_slow, has_rows) = (start.elapsed() > PIPE_TIME, read.lines > args.rows.into());
        if is_slow && !has_rows && !std::mem::replace(&mut is_waiting, true) {
            listen::say_waiting(&input.location, args.wait);
        }
        is_slow && has_rows
            || read.bytes >= MAX_PIPE_BYTES
            || start.elapsed() >= args.wait
            || stop.is_requested()
    })?;
    let sample = sample_files(&args.table_name(&input.location), &files.paths, SAMPLE_ROWS);
    let mut sample = sample.map_err(|error| files.explain(error))?;
    (sample.reason.iter_mut()).for_each(|reason| files.name_pipes(reason));
    Ok(sample)
}

fn show(sample: &Sample, rows: usize) {
    let mut grid = Grid::new(&sample.inferred.table.schema, rows, MAX_VALUE_WIDTH);
    sample.batches.iter().for_each(|batch| grid.add(batch));
    let screen = console::Term::stderr().size_checked();
    let width = screen.map_or(DEFAULT_WIDTH, |(_, columns)| columns);
    (grid.lines_within(width.into()).iter()).for_each(|line| tell(line));
    tell(&format!("({} of {} rows read)", grid.rows(), sample.rows()));
    for note in &sample.inferred.notes {
        tell(&format!("note: {note}"));
    }
    if let Some(reason) = &sample.reason {
        let count = sample.rejected;
        tell(&format!(
            "note: {count} could not be read, which a job would reject; the first is {reason}"
        ));
    }
    tell("");
}

//! `fogline topics`: profile, train, place, and watch topics.

mod experiment;
mod file;
mod pin;
mod place;
mod profile;
pub(super) mod status;
mod train;

use std::io::Write;
use std::time::Duration;

pub(super) use self::file::load;
use fogline_base::units::format_duration;

/// Measure brokers, model their latency, and place topics
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Profile(profile::Args),
    Train(train::Args),
    Place(place::Args),
    Status(status::Args),
    Pin(pin::Args),
    Experiment(experiment::Args),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Profile(args) => profile::run(args),
        Command::Train(args) => train::run(args),
        Command::Place(args) => place::run(args),
        Command::Status(args) => status::run(args),
        Command::Pin(args) => pin::run(args),
        Command::Experiment(args) => experiment::run(args),
    }
}

pub(super) fn seconds(seconds: f64) -> String {
    Duration::try_from_secs_f64(seconds).map_or_else(|_| "unbounded".to_owned(), format_duration)
}

fn print(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    Ok(lines
        .into_iter()
        .try_for_each(|line| writeln!(out, "{line}"))?)
}

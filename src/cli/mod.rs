//! The `fogline` command, one file to a subcommand.

mod config;
mod exit;
mod logging;
mod text_file;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

pub use exit::Usage;

/// Live stream processing across edge, fog and cloud, within an uplink budget.
#[derive(Parser)]
#[command(name = "fogline", version)]
enum Command {}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {}
    }
}

/// Runs the subcommand that the process's arguments name.
pub fn main() -> ExitCode {
    exit::report(
        logging::start()
            .and_then(|()| parse())
            .and_then(Command::run),
    )
}

fn parse() -> anyhow::Result<Command> {
    let variables = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value));
    let args = std::env::args_os().collect();
    let args = config::layer(&Command::command(), args, &variables.collect())?;
    Ok(Command::try_parse_from(args)?)
}

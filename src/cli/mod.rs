//! The `fogline` command, one file to a subcommand.

mod exit;
mod logging;

use std::process::ExitCode;

use clap::Parser;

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
    Ok(Command::try_parse()?)
}

//! The `fogline` command, one file to a subcommand.

mod api;
mod budget;
mod cancel;
mod client;
mod cloud;
mod config;
mod demo;
mod edge;
mod exit;
mod explain;
mod fog;
mod forget;
mod init;
mod job;
mod logging;
mod pin;
mod policy;
mod publish;
mod replay;
mod role;
mod run;
mod simulate;
mod status;
mod stop;
mod submit;
mod subscribe;
mod table;
mod tether;
mod text_file;
mod topics;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

pub use exit::Usage;
use job::load_job;

/// Live stream processing across edge, fog and cloud, within an uplink budget.
#[derive(Parser)]
#[command(name = "fogline", version)]
enum Command {
    Demo(demo::Args),
    Run(run::Args),
    Explain(explain::Args),
    Cloud(cloud::Args),
    Fog(fog::Args),
    Edge(edge::Args),
    Replay(replay::Args),
    Status(status::Args),
    Submit(submit::Args),
    Cancel(cancel::Args),
    Pin(pin::Args),
    Forget(forget::Args),
    Budget(budget::Args),
    Policy(policy::Args),
    Init(init::Args),
    Simulate(simulate::Args),
    Topics(topics::Args),
    Pub(publish::Args),
    Sub(subscribe::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => demo::run(args),
            Self::Run(args) => run::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Cloud(args) => cloud::run(args),
            Self::Fog(args) => fog::run(args),
            Self::Edge(args) => edge::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Status(args) => status::run(args),
            Self::Submit(args) => submit::run(args),
            Self::Cancel(args) => cancel::run(args),
            Self::Pin(args) => pin::run(args),
            Self::Forget(args) => forget::run(args),
            Self::Budget(args) => budget::run(args),
            Self::Policy(args) => policy::run(args),
            Self::Init(args) => init::run(args),
            Self::Simulate(args) => simulate::run(args),
            Self::Topics(args) => topics::run(args),
            Self::Pub(args) => publish::run(args),
            Self::Sub(args) => subscribe::run(args),
        }
    }
}

/// Runs the subcommand that the process's arguments name.
pub fn main() -> ExitCode {
    tether::watch();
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

//! The `fogline` command, one file to a subcommand.

mod api;
mod budget;
mod cancel;
mod check;
mod client;
mod cloud;
mod completions;
mod config;
mod demo;
mod edge;
mod examples;
mod exit;
mod explain;
mod fog;
mod forget;
mod grid;
mod init;
mod inputs;
mod job;
mod logging;
mod man;
mod peek;
mod pin;
mod policy;
mod publish;
mod query;
mod replay;
mod rereadable;
mod role;
mod run;
mod secrets;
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

use clap::{CommandFactory, FromArgMatches, Parser};

pub use exit::Usage;
use job::load_job;

/// Live stream processing across edge, fog and cloud, within an uplink budget.
#[derive(Parser)]
#[command(name = "fogline", version)]
enum Command {
    Demo(demo::Args),
    Peek(peek::Args),
    Query(query::Args),
    Run(run::Args),
    Explain(explain::Args),
    Cloud(Box<cloud::Args>),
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
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => demo::run(args),
            Self::Peek(args) => peek::run(args),
            Self::Query(args) => query::run(args),
            Self::Run(args) => run::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Cloud(args) => cloud::run(*args),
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
            Self::Completions(args) => completions::run(args),
            Self::Man(args) => man::run(args),
        }
    }

    fn log_style(&self) -> logging::Style {
        match self {
            Self::Cloud(args) => args.role.log_style("cloud", cloud::NAME),
            Self::Fog(args) => args.role.log_style("fog", &args.name),
            Self::Edge(args) => args.role.log_style("edge", &args.name),
            _ => logging::Style::Text,
        }
    }
}

/// Every command and flag, from which help, man pages and completions are made.
pub fn definition() -> clap::Command {
    examples::attach(Command::command())
}

/// Runs the subcommand that the process's arguments name.
pub fn main() -> ExitCode {
    tether::watch();
    let (command, warnings) = match parse() {
        Ok(parsed) => parsed,
        Err(error) => return exit::report(Err(error), &logging::Style::Text),
    };
    let style = command.log_style();
    let outcome = logging::start(&style).and_then(|()| {
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        command.run()
    });
    exit::report(outcome, &style)
}

/// Warnings are handed back, because how to log them is among what is being parsed.
fn parse() -> anyhow::Result<(Command, Vec<String>)> {
    let variables = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value));
    let (fogline, variables) = (definition(), variables.collect());
    let args = config::layer(&fogline, std::env::args_os().collect(), &variables)?;
    let warnings = config::misspelt_variables(&fogline, &args, &variables);
    let command = Command::from_arg_matches(&fogline.try_get_matches_from(args)?)?;
    Ok((command, warnings))
}

fn input_help() -> String {
    format!(
        "Where a table's rows come from: {}",
        fogline_connectors::places()
    )
}

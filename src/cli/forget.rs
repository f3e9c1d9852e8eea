//! `fogline forget`: stops expecting an edge's rows, or takes a fog off the lists.

use super::api::ApiArgs;
use super::role::node_name;
use fogline_protocol::status::Command;

/// Stop expecting rows from an edge that is not coming back, so that results count as complete without it
#[derive(clap::Args)]
pub struct Args {
    /// The edge's name
    #[arg(value_name = "EDGE", value_parser = node_name)]
    name: String,
    /// The name is a fog's: stop listing and scraping it, and drop its pin
    #[arg(long)]
    fog: bool,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.api.order(match args.fog {
        true => Command::ForgetFog { fog: args.name },
        false => Command::Forget { edge: args.name },
    })
}

//! `fogline forget`: lets windows close without an edge, or takes a fog off the lists.

use super::api::ApiArgs;
use super::role::node_name;
use fogline_protocol::status::Command;

/// Stop waiting for an edge that is not coming back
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

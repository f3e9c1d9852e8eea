//! `fogline forget`: lets windows close without an edge.

use super::api::ApiArgs;
use super::role::node_name;
use crate::protocol::status::Command;

/// Stop waiting for an edge that is not coming back
#[derive(clap::Args)]
pub struct Args {
    /// The edge's name
    #[arg(value_parser = node_name)]
    edge: String,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.api.order(Command::Forget { edge: args.edge })
}

//! `fogline policy`: changes how cuts are chosen.

use super::api::ApiArgs;
use fogline_protocol::status::Command;
use fogline_scheduler::Policy;

/// Change the policy of a running cloud
#[derive(clap::Args)]
pub struct Args {
    /// The new --policy
    #[arg(value_name = "cloud|fog|rcs|soo|adaptive")]
    policy: Policy,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.api.order(Command::Policy(args.policy))
}

//! `fogline pin`: holds a fog's cut, whatever the policy.

use super::api::ApiArgs;
use super::role::node_name;
use fogline_protocol::status::Command;
use fogline_scheduler::Pin;

/// Hold a fog's operators in the cloud or on the fog, or leave them to the policy
#[derive(clap::Args)]
pub struct Args {
    /// The fog's name
    #[arg(value_parser = node_name)]
    fog: String,
    /// `cloud` runs nothing on the fog, `fog` all that fits, and `auto` removes the pin
    #[arg(value_name = "cloud|fog|auto")]
    pin: Pin,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.api.order(Command::Pin {
        fog: args.fog,
        pin: args.pin,
    })
}

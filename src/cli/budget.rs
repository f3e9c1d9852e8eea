//! `fogline budget`: changes the bounds on B.

use super::api::ApiArgs;
use fogline_base::units::ByteRate;
use fogline_protocol::status::Command;

/// Change the uplink budget of a running cloud
#[derive(clap::Args)]
pub struct Args {
    /// The new --uplink-max, such as 120KB/s
    #[arg(value_name = "RATE")]
    max: ByteRate,
    /// The new --uplink-min [default: in its present proportion to the maximum]
    #[arg(long, value_name = "RATE")]
    min: Option<ByteRate>,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.api.order(Command::Budget {
        max: args.max,
        min: args.min,
    })
}

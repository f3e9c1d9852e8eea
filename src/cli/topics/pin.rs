//! `fogline topics pin`: moves a topic by hand.

use crate::cli::api::ApiArgs;

/// Move a topic to a fog and hold it there, or give it back to the controller
#[derive(clap::Args)]
pub struct Args {
    topic: String,
    #[arg(value_name = "FOG|auto")]
    fog: String,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let fog = Some(args.fog).filter(|fog| fog != "auto");
    Ok(args.api.client()?.pin_topic(args.topic, fog)?)
}

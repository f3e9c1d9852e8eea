//! `fogline cancel`: takes a query out of the running job.

use super::api::ApiArgs;
use crate::protocol::job_change::JobChange;

/// Stop a query and delete its state. Its results so far are kept
#[derive(clap::Args)]
pub struct Args {
    /// The name after `INSERT INTO`
    query: String,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let change = JobChange::Cancel { query: args.query };
    Ok(args.api.client()?.change(change)?)
}

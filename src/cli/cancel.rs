//! `fogline cancel`: takes a query out of the running job.

use std::io::{self, Write};

use super::api::ApiArgs;
use fogline_protocol::job_change::JobChange;

/// Stop a query and delete its state. Its results so far are kept
#[derive(clap::Args)]
pub struct Args {
    /// The name after `INSERT INTO`
    query: String,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let change = JobChange::Cancel {
        query: args.query.clone(),
    };
    args.api.client()?.change(change)?;
    Ok(writeln!(
        io::stdout(),
        "cancelled {}; its results so far are kept",
        args.query
    )?)
}

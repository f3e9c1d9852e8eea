//! `fogline submit`: merges a job into the one that is running.

use std::path::PathBuf;

use anyhow::Context;

use super::api::ApiArgs;
use super::job::read_job;
use crate::connectors::{InputSpec, read_only_lookups};
use crate::protocol::job_change::{self, JobChange, Submission};
use crate::protocol::loaded_job::encode_lookups;
use crate::sql;

/// Add a job's tables, views and queries to the running ones
#[derive(clap::Args)]
pub struct Args {
    /// The SQL file. It may read tables and views that are already running
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
    /// The file that holds a lookup table
    #[arg(long, value_name = "LOOKUP=FILE", num_args = 1..)]
    input: Vec<InputSpec>,
    /// Allow the job to discard this query's state and results
    #[arg(long, value_name = "QUERY")]
    reset: Vec<String>,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (file_name, text) = read_job(&args.job)?;
    let client = args.api.client()?;
    let mut lookups = Vec::new();
    if !args.input.is_empty() {
        // The files are here, and their tables may be declared only there.
        let running = sql::compile(&client.job()?).context("cannot read the running job")?;
        let job = job_change::merge(&running, &file_name, &text)?;
        lookups = encode_lookups(&read_only_lookups(&job, &args.input)?);
    }
    Ok(client.change(JobChange::Submit(Submission {
        file_name,
        sql: text,
        lookups,
        resets: args.reset,
    }))?)
}

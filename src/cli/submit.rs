//! `fogline submit`: merges a job into the one that is running.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::api::ApiArgs;
use super::job::read_job;
use fogline_connectors::{InputSpec, read_only_lookups, target_rules};
use fogline_protocol::job_change::{self, Effect, JobChange, Submission};
use fogline_protocol::loaded_job::encode_lookups;
use fogline_sql as sql;

/// Add a job's tables, views and queries to the running ones. Stopped queries go on, and catch up
#[derive(clap::Args)]
pub struct Args {
    /// The SQL file. It may read tables and views that are already running
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
    /// The file that holds a lookup table
    #[arg(long, value_name = "LOOKUP=FILE", num_args = 1..)]
    input: Vec<InputSpec>,
    /// Allow the job to discard this query's state, and move its results aside
    #[arg(long, value_name = "QUERY")]
    reset: Vec<String>,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (file_name, text) = read_job(&args.job)?;
    let client = args.api.client()?;
    // Lookup files are here, and their tables may be declared only there.
    let running = sql::compile(&client.job()?).context("cannot read the running job")?;
    let job = job_change::merge(&running, &file_name, &text, &target_rules())?;
    let mut lookups = Vec::new();
    if !args.input.is_empty() {
        lookups = encode_lookups(&read_only_lookups(&job, &args.input)?);
    }
    let names: Vec<_> = job.all_queries().map(|query| &*query.name).collect();
    let queries = client.status()?.queries.into_iter();
    let stopped: Vec<_> = queries
        .filter_map(|query| query.stopped.and(Some(query.name)))
        .collect();
    let outcome = if job.sql() == running.sql() && lookups.is_empty() && stopped.is_empty() {
        "it is already running, so nothing changed".to_owned()
    } else if names.is_empty() {
        "no query is running yet".to_owned()
    } else {
        let changed = |effect, what| {
            let names = job_change::affected(&running, &job, effect);
            (!names.is_empty()).then(|| format!("; {what} {}", names.join(", ")))
        };
        let reset = changed(Effect::Reset, "reset").unwrap_or_default();
        let renamed = changed(Effect::Renamed, "renamed the columns of").unwrap_or_default();
        let resumed = (!stopped.is_empty()).then(|| format!("; resumed {}", stopped.join(", ")));
        let resumed = resumed.unwrap_or_default();
        format!("now running {}{reset}{renamed}{resumed}", names.join(", "))
    };
    client.change(JobChange::Submit(Submission {
        file_name: file_name.clone(),
        sql: text,
        lookups,
        resets: args.reset,
    }))?;
    Ok(writeln!(io::stdout(), "submitted {file_name}: {outcome}")?)
}

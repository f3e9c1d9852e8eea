//! `fogline query`: the answer to one `SELECT`, over files or over a running cloud's results.

mod answer;
mod cloud;
mod revisions;

use std::path::Path;
use std::sync::Arc;

use anyhow::{bail, ensure};
use fogline_connectors::{
    End, InputError, InputSpec, Intake, IntakeOptions, Location, WallClock, infer_files,
    read_lookups,
};
use fogline_plan::engine::{Change, Local};
use fogline_plan::graph::{Table, TableKind};
use fogline_sql::{AdHocQuery, SqlError};

use self::answer::Answer;
use super::api::ApiArgs;
use super::grid::tell;
use super::rereadable::{Rereadable, with_stdin};
use super::run::{check_inputs, read_ahead, warn_of_failures};
use super::stop::Stop;
use super::{Usage, job};

/// A table of files no larger than this is held in memory, so that the rows which join it need not be.
const MAX_LOOKUP_BYTES: u64 = 4_000_000;

/// Answer one SELECT, over files or over the running cloud's results
#[derive(clap::Args)]
pub struct Args {
    /// A SELECT, after any CREATE TABLE, CREATE VIEW or CREATE MACRO
    #[arg(value_name = "SQL", allow_hyphen_values = true)]
    sql: String,
    /// A table's file, folder or pattern, or - for stdin. Without any, the tables are the cloud's queries
    #[arg(long, value_name = "TABLE=FILE", num_args = 1..)]
    input: Vec<InputSpec>,
    /// Leave out rows that cannot be read, instead of failing
    #[arg(long)]
    skip_bad_rows: bool,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let text = job::with_modules("query", &args.sql, Path::new(""))?;
    // A slip in the text is reported before any input is read.
    let declared = fogline_sql::declared_tables(&text).map_err(|error| mistake(&error, &text))?;
    let stop = Stop::on_signals()?;
    if args.input.is_empty() {
        let (query, inputs, _copies) = cloud::prepare(&args.api, &text, &declared, &stop)?;
        return execute(query, inputs, false, &stop);
    }
    let given = Vec::from_iter(args.input.iter().cloned().map(with_stdin));
    let files = open(&given, &stop)?;
    let explain = |error| {
        files
            .iter()
            .fold(error, |error, (_, own)| own.explain(error))
    };

    let mut tables = Vec::new();
    for (name, own) in &files {
        if !declared
            .iter()
            .any(|other| other.eq_ignore_ascii_case(name))
        {
            let inferred =
                infer_files(name, &own.paths, &|| stop.is_requested()).map_err(explain)?;
            (inferred.notes.iter()).for_each(|note| tell(&format!("note: in `{name}`, {note}")));
            tables.push((own.bytes(), inferred));
        }
    }
    let largest = (0..tables.len()).rev().max_by_key(|&index| tables[index].0);
    let tables = tables
        .into_iter()
        .enumerate()
        .map(|(index, (bytes, inferred))| {
            let mut table = inferred.table;
            // A lookup table cannot skip a row, nor give one the time of its reading.
            let is_whole =
                !args.skip_bad_rows && !inferred.has_bad_rows && table.defaults.is_empty();
            if is_whole && bytes <= MAX_LOOKUP_BYTES && Some(index) != largest {
                table.kind = TableKind::Lookup;
            }
            table
        });
    let query = compile(&text, &Vec::from_iter(tables))?;
    let inputs = files.iter().flat_map(|(name, own)| {
        (own.paths.iter()).map(|path| InputSpec {
            table: name.to_string(),
            location: Location::Path(path.clone()),
        })
    });
    execute(query, inputs.collect(), args.skip_bad_rows, &stop).map_err(|error| {
        match error.downcast().map(explain) {
            Ok(InputError::Rejected(row)) => anyhow::anyhow!(
                "{row}\nhelp: --skip-bad-rows leaves such rows out, and a CREATE TABLE ahead of the \
                 SELECT sets the types and the format"
            ),
            Ok(other) => other.into(),
            Err(other) => other,
        }
    })
}

/// Each table's files.
fn open<'a>(inputs: &'a [InputSpec], stop: &Stop) -> anyhow::Result<Vec<(&'a str, Rereadable)>> {
    if let Some(live) = inputs.iter().find(|input| input.is_live()) {
        bail!(Usage(format!(
            "{} has no end, so a query of it has no last answer\nhelp: `fogline peek` shows its rows, \
             and `fogline run` keeps a query on it running",
            live.location
        )));
    }
    let mut tables: Vec<(&str, Rereadable)> = Vec::new();
    for InputSpec { table, .. } in inputs {
        if !tables
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case(table))
        {
            let own = inputs
                .iter()
                .filter(|own| own.table.eq_ignore_ascii_case(table));
            let files = Rereadable::of(&Vec::from_iter(own), &mut |_| stop.is_requested())?;
            ensure!(!stop.is_requested(), "stopped while reading `{table}`");
            tables.push((table, files));
        }
    }
    Ok(tables)
}

fn compile(text: &str, tables: &[Table]) -> Result<AdHocQuery, Usage> {
    fogline_sql::compile_ad_hoc(text, tables).map_err(|error| mistake(&error, text))
}

fn mistake(error: &SqlError, text: &str) -> Usage {
    Usage(error.render("query", text))
}

/// Ends the reading once a `LIMIT` is met.
#[derive(Debug, thiserror::Error)]
#[error("the answer is complete")]
struct Complete;

fn execute(
    query: AdHocQuery,
    mut inputs: Vec<InputSpec>,
    skips_bad_rows: bool,
    stop: &Stop,
) -> anyhow::Result<()> {
    let job = Arc::new(query.job);
    check_inputs(&job, &inputs)?;
    let lookups = read_lookups(&job, &inputs)?;
    let is_read = |table: &&Table| job.source(table.key).is_some();
    inputs.retain(|input| (job.tables().iter().filter(is_read)).any(|table| input.feeds(table)));
    let options = IntakeOptions {
        inputs,
        is_job_fixed: true,
        is_strict: !skips_bad_rows,
        ..IntakeOptions::default()
    };
    let intake = Intake::open(&job, &options, None, WallClock::local())?;
    let mut engine = Local::new(job.clone(), &lookups)?;
    let mut answer = Answer::new(&job.queries()[0].schema, query.offset, query.limit)?;
    let mut write = |changes: Vec<(usize, Change)>| {
        for rows in changes.iter().flat_map(|(_, change)| change.rows()) {
            answer.add(&rows.columns_from(1))?;
        }
        ensure!(!answer.is_complete(), Complete);
        Ok(())
    };
    let mut skipped = 0;
    let end = read_ahead(intake, Vec::new(), stop.clone(), |rows| {
        let Some(rows) = rows else { return Ok(()) };
        ensure!(
            rows.late == 0,
            "rows that take the time of their reading are older than others in their table; \
             declare it without `DEFAULT now()`"
        );
        skipped += rows.rejected;
        engine.push_to(rows.table, &rows.batch, rows.watermark(), &mut write)
    });
    let outcome = end.and_then(|end| {
        ensure!(end == End::Finished, "stopped before the end of the input");
        engine.finish_to(&mut write)
    });
    match outcome {
        Err(error) if !error.is::<Complete>() => return Err(error),
        _ => answer.print()?,
    }
    if skipped > 0 {
        tracing::warn!("{skipped} rows could not be read, and are left out");
    }
    warn_of_failures(engine.take_failures());
    Ok(())
}

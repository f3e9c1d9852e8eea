//! `fogline run`: a whole job in one process.

mod results;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{anyhow, bail};

use fogline_connectors::{
    Accepted, Access, End, InputError, InputSpec, Intake, IntakeOptions, LiveInput, Order,
    WallClock, read_lookups,
};
use fogline_plan::engine::Local;
use fogline_plan::graph::{Job, Query, TableKey, Target};
use fogline_transport::Security;

use super::secrets::SecretArgs;
use super::stop::Stop;
use super::{Usage, input_help, load_job};
use results::Results;

/// Run a job in this process, on files or a socket
#[derive(clap::Args)]
pub struct Args {
    /// The SQL file
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
    #[arg(long, help = input_help(), value_name = "TABLE=FILE", num_args = 1..)]
    input: Vec<InputSpec>,
    /// Read files in `event-time` or `file` order
    #[arg(long, default_value_t)]
    order: Order,
    /// Write each query to DIR/NAME.csv instead of printing it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    secrets: SecretArgs,
}

#[derive(Default)]
struct RunCounters {
    accepted: u64,
    late: u64,
    rejected: u64,
    /// For each table that has had rows, whether any could be read.
    is_readable: BTreeMap<TableKey, bool>,
    failures: u64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let job = Arc::new(load_job(&args.job)?);
    check_inputs(&job, &args.input)?;
    let options = IntakeOptions {
        inputs: args.input.clone(),
        order: args.order,
        side_dir: args.out.clone(),
        is_job_fixed: true,
        ..IntakeOptions::default()
    };
    let access = args
        .secrets
        .access(Security::default(), &args.input, Some(&job))?;
    let stop = Stop::on_signals()?;

    // Sorted files are common and need no sort. Others mostly give themselves away in their first
    // rows, and starting again costs nothing but the time spent, unless rows have been sent.
    let sends = |query: &Query| matches!(query.target, Target::Connector(_));
    if args.order == Order::EventTime
        && args.input.iter().all(InputSpec::can_be_read_twice)
        && !job.queries().iter().any(sends)
    {
        let intake = Intake::open_presorted(&job, &options, WallClock::local())?;
        match execute(&job, &args, &access, intake, &stop) {
            Err(error) if matches!(error.downcast_ref(), Some(InputError::Unsorted)) => {}
            outcome => return outcome,
        }
    }
    execute(
        &job,
        &args,
        &access,
        Intake::open(&job, &options, None, WallClock::local())?,
        &stop,
    )
}

fn check_inputs(job: &Job, inputs: &[InputSpec]) -> anyhow::Result<()> {
    // A misspelt table is the likelier mistake, and has the better message.
    InputSpec::check_tables(job, inputs)?;
    let mut read = job
        .tables()
        .iter()
        .filter(|table| job.source(table.key).is_some());
    match read.find(|table| !inputs.iter().any(|input| input.feeds(table))) {
        Some(table) => Err(Usage(format!(
            "table `{0}` has no input; add --input {0}=FILE",
            table.name
        ))
        .into()),
        None => Ok(()),
    }
}

fn execute(
    job: &Arc<Job>,
    args: &Args,
    access: &Access,
    intake: Intake,
    stop: &Stop,
) -> anyhow::Result<()> {
    let mut engine = Local::new(job.clone(), &read_lookups(job, &args.input)?)?;
    let live = LiveInput::open_all(&args.input, access, None)?;
    let is_live = !live.is_empty();
    let mut results = Results::create(job, args.out.as_deref(), &args.input, access, stop)?;
    let mut counters = RunCounters::default();

    let end = read_ahead(intake, live, stop.clone(), |rows| {
        let write = |piece| results.write(piece);
        engine.push_to(rows.table, &rows.batch, rows.watermark(), write)?;
        counters.count(&rows);
        if is_live {
            results.publish()?;
        }
        rows.receipt
            .into_iter()
            .for_each(|(_, receipt)| receipt.confirm());
        Ok(())
    })?;
    // A stopped query fails the run, but only once the others are written.
    let outcome = (end == End::Finished).then(|| engine.finish_to(|piece| results.write(piece)));
    let finished = results.finish();
    counters.failures = engine.take_failures();
    counters.report(args);
    outcome.transpose()?;
    finished?;
    if end == End::Stopped && !is_live {
        bail!("stopped before the end of the input; the results are incomplete");
    }
    let mut tables = job.tables().iter();
    match tables.find(|table| counters.is_readable.get(&table.key) == Some(&false)) {
        Some(table) => bail!("every row of table `{}` was rejected", table.name),
        None => Ok(()),
    }
}

/// Reads on another thread, since that is about half of the work. All that is read is taken, even
/// after a stop.
fn read_ahead(
    intake: Intake,
    mut live: Vec<LiveInput>,
    stop: Stop,
    take: impl FnMut(Accepted) -> anyhow::Result<()>,
) -> anyhow::Result<End> {
    const BATCHES: usize = 2;
    let (sender, read) = mpsc::sync_channel(BATCHES);
    let reader = thread::Builder::new()
        .name("intake".into())
        .spawn(move || {
            let deliver = move |rows| Ok(sender.send(rows).is_ok());
            // The live inputs stay open until their last rows have been acknowledged.
            (
                intake.read_all(&mut live, || stop.is_requested(), deliver),
                live,
            )
        })?;
    // An error must not wait for the reader, which may be stuck on a pipe.
    read.into_iter().try_for_each(take)?;
    let (end, _live) = reader
        .join()
        .map_err(|_| anyhow!("the input thread crashed"))?;
    Ok(end?)
}

impl RunCounters {
    fn count(&mut self, rows: &Accepted) {
        let read = rows.batch.rows() as u64 + rows.late;
        if read + rows.rejected > 0 {
            *self.is_readable.entry(rows.table).or_default() |= read > 0;
        }
        self.accepted += rows.batch.rows() as u64;
        self.late += rows.late;
        self.rejected += rows.rejected;
    }

    fn report(&self, args: &Args) {
        let RunCounters {
            accepted,
            late,
            rejected,
            failures,
            ..
        } = self;
        tracing::info!("{accepted} rows accepted, {late} late, {rejected} rejected");
        for (_, file) in [(late, "_late.csv"), (rejected, "_rejected.csv")]
            .into_iter()
            .filter(|(count, _)| **count > 0)
        {
            match &args.out {
                Some(dir) => tracing::warn!("rows were set aside in {}", dir.join(file).display()),
                None => tracing::warn!(
                    "rows were set aside; with --out DIR they are listed in DIR/{file}"
                ),
            }
        }
        if *failures > 0 {
            tracing::warn!(
                "{failures} expressions failed (an overflow or a bad cast) and gave NULL"
            );
        }
    }
}

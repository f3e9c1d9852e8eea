//! `fogline run`: a whole job in one process.

mod results;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{anyhow, bail};

use crate::connectors::sinks::SinkAccess;
use crate::connectors::{
    InputError, InputSpec, Intake, IntakeOptions, MqttAccess, Next, Order, WallClock, read_lookups,
};
use crate::engine::Local;
use crate::graph::{Job, Query, Sink};

use super::stop::Stop;
use super::{Usage, load_job};
use results::Results;

/// Run a job in this process, on files or a socket
#[derive(clap::Args)]
pub struct Args {
    /// The SQL file
    #[arg(value_name = "JOB.sql")]
    job: PathBuf,
    /// Where a table's rows come from: files, a tcp:// endpoint to bind, sub:// or mqtt://
    #[arg(long, value_name = "TABLE=FILE", num_args = 1..)]
    input: Vec<InputSpec>,
    /// Read files in `event-time` or `file` order
    #[arg(long, default_value_t)]
    order: Order,
    /// Write each query to DIR/NAME.csv instead of printing it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    mqtt: MqttAccess,
}

#[derive(Default)]
struct Tally {
    accepted: u64,
    late: u64,
    rejected: u64,
    failures: u64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let job = Arc::new(load_job(&args.job)?);
    check_inputs(&job, &args.input)?;
    let options = IntakeOptions {
        inputs: args.input.clone(),
        order: args.order,
        side_dir: args.out.clone(),
        mqtt: args.mqtt.clone(),
        is_job_fixed: true,
        ..IntakeOptions::default()
    };
    let stop = Stop::on_signals()?;

    // Sorted files are common and need no sort. Others mostly give themselves away in their first
    // rows, and starting again costs nothing but the time spent, unless rows have been sent.
    let sends = |query: &Query| matches!(query.sink, Sink::Network(_));
    if args.order == Order::EventTime
        && args.input.iter().all(InputSpec::can_be_read_twice)
        && !job.queries().iter().any(sends)
    {
        let intake = Intake::open_presorted(&job, &options, WallClock::local())?;
        match execute(&job, &args, intake, &stop) {
            Err(error) if matches!(error.downcast_ref(), Some(InputError::Unsorted)) => {}
            outcome => return outcome,
        }
    }
    execute(
        &job,
        &args,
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

fn execute(job: &Arc<Job>, args: &Args, intake: Intake, stop: &Stop) -> anyhow::Result<()> {
    let live = args.input.iter().any(InputSpec::is_live);
    let mut engine = Local::new(job.clone(), &read_lookups(job, &args.input)?)?;
    let access = SinkAccess {
        mqtt: args.mqtt.clone(),
        ..SinkAccess::default()
    };
    let mut results = Results::create(job, args.out.as_deref(), &args.input, &access, stop)?;
    let mut tally = Tally::default();

    read_ahead(intake, stop.clone(), |next| {
        match next {
            Next::Rows(rows) => {
                engine.push(rows.table, &rows.batch, rows.watermark())?;
                tally.accepted += rows.batch.rows() as u64;
                tally.late += rows.late;
                tally.rejected += rows.rejected;
                results.write(engine.take_results())?;
                if live {
                    results.publish()?;
                }
                rows.receipt.confirm();
            }
            Next::Idle => {}
            Next::Done => {
                engine.finish()?;
                results.write(engine.take_results())?;
            }
        }
        Ok(())
    })?;
    results.finish()?;
    tally.failures = engine.take_failures();
    tally.report(args);
    if stop.is_requested() && !live {
        bail!("stopped before the end of the input; the results are incomplete");
    }
    Ok(())
}

/// Reads on another thread, since that is about half of the work. All that is read is taken, even
/// after a stop.
fn read_ahead(
    mut intake: Intake,
    stop: Stop,
    take: impl FnMut(Next) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    const BATCHES: usize = 2;
    let (sender, read) = mpsc::sync_channel(BATCHES);
    let reader = thread::Builder::new()
        .name("intake".into())
        .spawn(move || {
            while !stop.is_requested() || intake.wind_down() {
                let next = intake.next()?;
                let is_last = matches!(next, Next::Done);
                if sender.send(next).is_err() || is_last {
                    break;
                }
            }
            Ok::<(), InputError>(())
        })?;
    // An error must not wait for the reader, which may be stuck on a pipe.
    read.into_iter().try_for_each(take)?;
    Ok(reader
        .join()
        .map_err(|_| anyhow!("the input thread crashed"))??)
}

impl Tally {
    fn report(&self, args: &Args) {
        let Tally {
            accepted,
            late,
            rejected,
            failures,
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

//! `fogline run`: a whole job in one process.

mod folder;
mod results;
mod scratch;
mod target;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};

use fogline_connectors::{
    Accepted, Access, End, InputError, InputSpec, Intake, IntakeOptions, LiveInput, Order,
    WallClock, read_lookups,
};
use fogline_plan::engine::{Global, Local};
use fogline_plan::graph::{Job, Lane, Query, Table, TableKey, Target};
use fogline_transport::Security;

use super::role::read_token;
use super::secrets::SecretArgs;
use super::stop::Stop;
use super::{Usage, input_help, load_job};
use crate::node::cores;
use results::Results;

/// Repairs rest for this long, or for as long as the last one took.
const REPAIR_PAUSE: Duration = Duration::from_millis(500);

/// With more open windows than this, files are sorted after all.
const MAX_UNSORTED_STATE_BYTES: usize = 32 << 20;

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
    /// Require this file's contents as a token on http:// inputs
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    secrets: SecretArgs,
}

#[derive(Default)]
struct RunCounters {
    accepted: u64,
    /// Those of them that were behind the watermark.
    late: u64,
    /// Those of these that a query could not count.
    set_aside: u64,
    rejected: u64,
    /// For each table that has had rows, whether any could be read.
    is_readable: BTreeMap<TableKey, bool>,
    failures: u64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut job = load_job(&args.job)?;
    if job.edge_part().is_some() {
        job = fogline_sql::compile_whole(job.sql())?;
    }
    let job = Arc::new(job);
    check_inputs(&job, &args.input)?;
    let are_files = args.input.iter().all(InputSpec::can_be_read_twice);
    let options = IntakeOptions {
        inputs: args.input.clone(),
        order: args.order,
        side_dir: args.out.clone(),
        is_job_fixed: true,
        // Threads that wait on a pipe could not be ended.
        threads: if are_files { cores::all().count } else { 1 },
        ..IntakeOptions::default()
    };
    let mut access = args
        .secrets
        .access(Security::default(), &args.input, Some(&job))?;
    access.token = args.token_file.as_deref().map(read_token).transpose()?;
    let stop = Stop::on_signals()?;

    // Sorted files are common and need no sort. Others mostly give themselves away in their first
    // rows, and starting again costs nothing but the time spent, unless rows have been sent.
    let sends = |query: &Query| matches!(query.target, Target::Connector(_));
    let execute = |intake, most_state| execute(&job, &args, &access, intake, most_state, &stop);
    if args.order == Order::EventTime && are_files && !job.queries().iter().any(sends) {
        let is_unsorted =
            |error: &anyhow::Error| matches!(error.downcast_ref(), Some(InputError::Unsorted));
        keep_freed_memory();
        let mut outcome = execute(
            Intake::open_presorted(&job, &options, WallClock::local())?,
            None,
        );
        if outcome.as_ref().is_err_and(is_unsorted) && takes_any_order(&job) {
            let intake = Intake::open_unsorted(&job, &options, WallClock::local())?;
            outcome = execute(intake, Some(MAX_UNSORTED_STATE_BYTES));
        }
        if !outcome.as_ref().is_err_and(is_unsorted) {
            return outcome;
        }
    }
    execute(
        Intake::open(&job, &options, None, WallClock::local())?,
        None,
    )
}

/// Whether all rows go into aggregates or wait for the end, so that their order changes only
/// what any placement may: the order within a window, and rounding.
fn takes_any_order(job: &Job) -> bool {
    let is_held = |lane: &Lane| !lane.is_timed && job.node(lane.to).step.is_checkpointed();
    job.lanes()
        .iter()
        .all(|lane| lane.pane.is_some() || is_held(lane))
}

/// Every batch allocates and frees the same few megabytes, which glibc would give back to the kernel
/// and fault in again. It keeps twice the largest block that it has unmapped: see mallopt(3).
fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
}

pub(super) fn check_inputs(job: &Job, inputs: &[InputSpec]) -> anyhow::Result<()> {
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

/// It fails with [`InputError::Unsorted`] if the operators come to hold more than `most_state` bytes.
fn execute(
    job: &Arc<Job>,
    args: &Args,
    access: &Access,
    intake: Intake,
    most_state: Option<usize>,
    stop: &Stop,
) -> anyhow::Result<()> {
    let lookups = read_lookups(job, &args.input)?;
    let live = LiveInput::open_all(&args.input, access, None)?;
    let is_live = !live.is_empty();
    // Files in event-time order have no late rows, unless some take the time of their reading.
    let is_stamped = job.tables().iter().any(Table::is_timed_by_arrival);
    let global = match is_live || is_stamped || args.order == Order::File {
        true => Global::with_journal(job.clone(), &lookups)?,
        false => Global::new(job.clone(), &lookups)?,
    };
    let mut results = Results::create(
        &global,
        args.out.as_deref(),
        &args.input,
        is_live,
        access,
        stop,
    )?;
    let mut engine = Local::around(global, &lookups)?;
    let (mut counters, mut next_repair) = (RunCounters::default(), Instant::now());

    let began = Instant::now();

    let end = read_ahead(intake, live, stop.clone(), |rows| {
        if let Some(rows) = &rows {
            let write = |piece| results.write(piece);
            engine.push_to(rows.table, &rows.batch, rows.watermark(), write)?;
            counters.count(rows);
            results.keep_up(engine.global())?;
            let is_too_much = most_state.is_some_and(|most| engine.state_bytes() > most);
            if is_too_much && rows.watermark() < i64::MAX {
                return Err(InputError::Unsorted.into());
            }
        }
        // Files are corrected once, at their end.
        if is_live && Instant::now() >= next_repair {
            let started = Instant::now();
            engine.schedule_refreshes(began.elapsed())?;
            repair(&mut engine, &mut results)?;
            engine.schedule_refreshes(began.elapsed())?;
            next_repair = Instant::now() + started.elapsed().max(REPAIR_PAUSE);
        }
        if is_live {
            results.publish()?;
        }
        let receipts = rows.into_iter().filter_map(|rows| rows.receipt);
        receipts.for_each(|(_, receipt)| receipt.confirm());
        Ok(())
    })?;
    repair(&mut engine, &mut results)?;
    if end == End::Stopped && is_live {
        engine.schedule_refreshes(Duration::MAX)?;
        repair(&mut engine, &mut results)?;
    }
    // A stopped query fails the run, but only once the others are written.
    let outcome = (end == End::Finished).then(|| {
        let outcome = engine.finish_to(|piece| results.write(piece));
        results.repair(engine.global()).and(outcome)
    });
    let finished = results.finish();
    counters.failures = engine.take_failures();
    let queries = 0..job.queries().len();
    let set_aside = queries.map(|query| engine.global().progress(query).set_aside_rows);
    counters.set_aside = set_aside.max().unwrap_or(0);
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

fn repair(engine: &mut Local, results: &mut Results) -> anyhow::Result<()> {
    engine.flush_late_rows()?;
    results.keep_up(engine.global())?;
    results.repair(engine.global())
}

/// Reads on another thread, since that is about half of the work. All that is read is taken, even
/// after a stop. While nothing comes, `take` is now and then given `None`.
pub(super) fn read_ahead(
    intake: Intake,
    mut live: Vec<LiveInput>,
    stop: Stop,
    mut take: impl FnMut(Option<Accepted>) -> anyhow::Result<()>,
) -> anyhow::Result<End> {
    let are_files = intake.is_of_stored_files();
    // Waking a thread costs as much as a thousand rows, so rows that nobody waits for go in groups.
    let at_once = if are_files { 4 } else { 1 };
    let (sender, read) = mpsc::sync_channel(1);
    let reader = thread::Builder::new()
        .name("intake".into())
        .spawn(move || {
            let mut group = Vec::new();
            let deliver = |rows| {
                group.push(rows);
                Ok(group.len() < at_once || sender.send(std::mem::take(&mut group)).is_ok())
            };
            let end = intake.read_all(&mut live, || stop.is_requested(), deliver);
            sender.send(group).ok();
            // The live inputs stay open until their last rows have been acknowledged.
            (end, live)
        })?;
    let taken = loop {
        let taken = match read.recv_timeout(REPAIR_PAUSE) {
            Ok(group) => group.into_iter().map(Some).try_for_each(&mut take),
            Err(mpsc::RecvTimeoutError::Timeout) => take(None),
            Err(mpsc::RecvTimeoutError::Disconnected) => break Ok(()),
        };
        match taken {
            Ok(()) => {}
            // An error must not wait for a reader that may be stuck on a pipe.
            Err(error) if !are_files => return Err(error),
            // Files may be read again, and by then this reader must have stopped writing rejected rows.
            Err(error) => break Err(error),
        }
    };
    drop(read);
    let (end, _live) = reader
        .join()
        .map_err(|_| anyhow!("the input thread crashed"))?;
    taken?;
    Ok(end?)
}

impl RunCounters {
    fn count(&mut self, rows: &Accepted) {
        let read = rows.batch.rows() as u64;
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
            set_aside,
            rejected,
            failures,
            ..
        } = self;
        tracing::info!("{accepted} rows accepted, {late} late, {rejected} rejected");
        for (_, file) in [(set_aside, "_late.csv"), (rejected, "_rejected.csv")]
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
        warn_of_failures(*failures);
    }
}

pub(super) fn warn_of_failures(failures: u64) {
    if failures > 0 {
        tracing::warn!("{failures} expressions failed (an overflow or a bad cast) and gave NULL");
    }
}

//! `fogline demo`: nine real processes replay a day of trips, and their answer is checked.

mod children;
mod cluster;
mod compare;
mod plan;
mod sensors;
mod summary;
mod survey;
mod synthetic;
mod topics;
mod uplink;
mod view;

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::Usage;
use super::stop::Stop;
use cluster::Cluster;
use fogline_base::units::ByteRate;
use fogline_connectors::{InputSpec, Speed};
use fogline_protocol::status::CloudStatus;
use fogline_scheduler::Policy;
use plan::Plan;
use view::View;

const REFRESH: Duration = Duration::from_millis(100);

/// Watch operators move between four fogs and a cloud as a day of taxi trips goes by
#[derive(clap::Args)]
pub struct Args {
    /// A TLC trip file: CSV, CSV.gz or Parquet [default: a synthetic day]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The job; every stream table in it reads the data [default: one that suits the data]
    #[arg(long, value_name = "JOB.sql")]
    job: Option<PathBuf>,
    /// The file that holds one of the job's lookup tables
    #[arg(long, value_name = "LOOKUP=FILE", requires = "job")]
    input: Vec<InputSpec>,
    /// How each fog's cut is chosen [default: rcs for a day, adaptive for longer, fog at --speed max]
    #[arg(long, value_name = "cloud|fog|rcs|soo|adaptive")]
    policy: Option<Policy>,
    /// Run event time N times as fast as the clock [default: the data takes about a minute]
    #[arg(long, value_name = "N|max")]
    speed: Option<Speed>,
    /// The uplink budget [default: half of what the busiest second needs with nothing on the fogs]
    #[arg(long, visible_alias = "bmax", value_name = "RATE")]
    uplink_max: Option<ByteRate>,
    /// Show topics instead: a surge, a move, and the latency target met again
    #[arg(long, conflicts_with_all = ["job", "policy", "speed", "uplink_max"])]
    topics: bool,
    /// Show a cold chain instead: an outage, an alarm that sounds all the same, and corrected averages
    #[arg(long, conflicts_with_all = ["data", "job", "policy", "speed", "uplink_max", "topics"])]
    sensors: bool,
    /// Keep the nodes and the dashboard running after the end, until Ctrl-C
    #[arg(long)]
    stay: bool,
    /// Keep the results in DIR, and the job and each node's log in DIR/logs
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Where the demo's files go.
struct Folders {
    scratch: PathBuf,
    results: PathBuf,
    logs: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let stop = Stop::on_signals()?;
    let scratch = tempfile::Builder::new().prefix("fogline-demo-").tempdir();
    let scratch = scratch.context("cannot make a temporary folder")?;
    let folders = Folders::create(scratch.path(), args.out.as_deref())?;
    let outcome = perform(&args, &folders, &stop);
    // Being stopped is not a failure, whichever step it cut short.
    if outcome.is_err() && stop.is_requested() {
        view::say("Stopped before the end, so there is no answer to check.");
        return Ok(());
    }
    outcome
}

fn perform(args: &Args, folders: &Folders, stop: &Stop) -> anyhow::Result<()> {
    if args.sensors {
        return sensors::perform(folders, stop, args.stay);
    }
    let (data, label) = match &args.data {
        Some(file) => (file.clone(), file.display().to_string()),
        None => {
            let file = folders.scratch.join("synthetic-day.csv");
            let written =
                File::create(&file).and_then(|f| synthetic::write(&mut BufWriter::new(f)));
            written.with_context(|| format!("cannot write {}", file.display()))?;
            (
                file,
                "a synthetic day (made-up trips, real hourly shape)".to_owned(),
            )
        }
    };
    if args.topics {
        view::say(&format!("Data: {label}."));
        return topics::perform(&data, folders, stop, args.stay);
    }
    view::say(&format!(
        "Data: {label}. Working out the answer in one process first."
    ));
    let plan = Plan::make(args, &data, stop)?;
    let mut cluster = Cluster::start(&plan, folders)?;
    view::say(&format!(
        "1 cloud, {count} fogs and {count} edges: {} rows at speed {}, policy {}, budget {}.\n\
         The edges sort their shares and then start. Meanwhile, try `fogline status --api {api}`.\n\
         Dashboard: http://{api}/",
        plan.survey.rows,
        plan.speed,
        plan.policy,
        plan.uplink_max,
        api = cluster.api_address(),
        count = cluster::FOGS,
    ));
    let last = watch(&mut cluster, View::new(label, plan.survey.rows), stop)?;
    summary::print(&plan, &last, &folders.results)?;
    match args.stay {
        true => stay(stop, || {
            std::thread::sleep(REFRESH);
            cluster.have_edges_ended().map(drop)
        }),
        false => Ok(()),
    }
}

/// Repeats `step`, which must be brief, until Ctrl-C.
fn stay(stop: &Stop, mut step: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<()> {
    view::say("\nThe nodes and the dashboard keep running. Ctrl-C ends them.");
    while !stop.is_requested() {
        step()?;
    }
    Ok(())
}

/// Shows the cluster until all results are written, and returns its status then.
fn watch(cluster: &mut Cluster, mut view: View, stop: &Stop) -> anyhow::Result<CloudStatus> {
    loop {
        ensure!(!stop.is_requested(), "stopped");
        // An edge ends after its fog's last report, so a status taken after that has every byte.
        let have_ended = cluster.have_edges_ended()?;
        if let Some(status) = cluster.status() {
            view.show(&status);
            if have_ended && status.done {
                return Ok(status);
            }
        }
        std::thread::sleep(REFRESH);
    }
}

impl Folders {
    fn create(scratch: &Path, out: Option<&Path>) -> Result<Self, Usage> {
        let results = out.map_or_else(|| scratch.join("out"), Path::to_owned);
        let logs = results.join("logs");
        fs::create_dir_all(&logs)
            .map_err(|error| Usage(format!("cannot create {}: {error}", logs.display())))?;
        Ok(Self {
            scratch: scratch.to_owned(),
            results,
            logs,
        })
    }
}

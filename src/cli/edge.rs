//! `fogline edge`: reads rows, spools them to disk, and sends them to a fog.

use std::path::PathBuf;
use std::time::Duration;

use super::role::{RoleArgs, node_name};
use super::secrets::SecretArgs;
use super::{check, input_help, load_job};
use crate::node::edge::{self, WhenFull};
use fogline_base::units::{ByteSize, parse_duration};
use fogline_connectors::{InputSpec, IntakeOptions, Order, Pace, Shard, Speed};

/// Run an edge: read rows, keep them on disk until the cloud has them, and send them to a fog
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Unique among the edges
    #[arg(long, value_parser = node_name)]
    pub(super) name: String,
    /// A fog's --listen. With several, the next is tried when one fails
    #[arg(long, value_name = "ENDPOINT", required = true, value_delimiter = ',')]
    fog: Vec<String>,
    /// Where the spool, the last job, and rejected rows are kept
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The most that the spool may hold
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    spool_limit: ByteSize,
    /// What to do with new rows while the spool or the disk is full
    #[arg(long, value_enum, default_value_t = WhenFull::Block)]
    when_full: WhenFull,
    /// Sync the spool this often, unless a sender waits for it. That spares an SD card but delays rows
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    sync_interval: Duration,
    #[arg(long, help = input_help(), value_name = "TABLE=FILE|ENDPOINT", num_args = 1..)]
    input: Vec<InputSpec>,
    /// The order in which files are replayed
    #[arg(long, value_name = "event-time|file", default_value_t)]
    order: Order,
    /// Run event time N times as fast as the clock
    #[arg(long, value_name = "N|max", default_value_t)]
    speed: Speed,
    /// Read only the Kth of N parts of each file, counted from 1
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Keep rows with the same value in this column in the same shard
    #[arg(long, value_name = "COLUMN")]
    shard_by: Option<String>,
    /// With --check, also compare the inputs with this job's tables and columns
    #[arg(long, value_name = "JOB.sql", requires = "check")]
    against: Option<PathBuf>,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    pub(super) role: RoleArgs,
}

/// The most that is kept of rejected rows.
const SIDE_FILE_BYTES: u64 = 10_000_000;

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.role.check {
        let job = args.against.as_deref().map(load_job).transpose()?;
        return check::report(options(args).and_then(|edge| check::edge(&edge, job.as_ref())));
    }
    edge::run(options(args)?)
}

fn options(args: Args) -> anyhow::Result<edge::Options> {
    // Inputs are opened only when the job is known, which may be long from now.
    args.input.iter().try_for_each(InputSpec::check_exists)?;
    Ok(edge::Options {
        access: args
            .secrets
            .access(args.role.security(&args.name)?, &args.input, None)?,
        intake: IntakeOptions {
            is_job_fixed: false,
            inputs: args.input,
            order: args.order,
            speed: args.speed,
            shard: args.shard,
            shard_by: args.shard_by,
            side_dir: Some(args.data_dir.clone()),
            side_cap: Some(SIDE_FILE_BYTES),
            // The system's temporary directory is often held in memory.
            scratch_dir: args.data_dir.clone(),
            pace: Pace::new(args.sync_interval),
        },
        http: args.role.http()?,
        name: args.name,
        fogs: args.fog,
        data_dir: args.data_dir,
        spool_limit: args.spool_limit.0,
        when_full: args.when_full,
        sync_interval: args.sync_interval,
        link_timeout: args.role.link_timeout,
    })
}

//! `fogline edge`: reads rows, spools them to disk, and sends them to a fog.

use std::path::PathBuf;
use std::time::Duration;

use tracing::info;

use super::role::{RoleArgs, node_name};
use super::secrets::SecretArgs;
use super::{check, input_help, load_job};
use crate::node::edge::{self, WhenFull};
use crate::node::sd_card;
use fogline_base::units::{ByteSize, parse_duration};
use fogline_connectors::{Access, InputSpec, IntakeOptions, Order, Pace, Shard, Speed};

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
    /// Sync the spool this often, unless a sender waits for it. That spares flash but delays rows
    /// [default: 5s on an SD card or eMMC, otherwise 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    sync_interval: Option<Duration>,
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

/// Keeps 10 rows a second well under 1 GB of writes a day.
const SD_CARD_SYNC_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(args: Args) -> anyhow::Result<()> {
    let (interval, reason) = sync_interval(args.sync_interval, sd_card::find(&args.data_dir));
    if args.role.check {
        let job = args.against.as_deref().map(load_job).transpose()?;
        let options = options(args, interval);
        return check::report(options.and_then(|edge| check::edge(&edge, job.as_ref())));
    }
    let options = options(args, interval)?;
    match interval {
        Duration::ZERO => info!("syncing each batch at once, {reason}"),
        _ => info!("syncing every {interval:?}, {reason}"),
    }
    edge::run(options)
}

/// With the reason for it.
fn sync_interval(given: Option<Duration>, card: Option<String>) -> (Duration, String) {
    match (given, card) {
        (Some(interval), _) => (interval, "as --sync-interval says".into()),
        (None, Some(device)) => (
            SD_CARD_SYNC_INTERVAL,
            format!("to spare the SD card or eMMC {device}; --sync-interval overrides this"),
        ),
        (None, None) => (
            Duration::ZERO,
            format!(
                "since no SD card was found under --data-dir; \
                 on one, set --sync-interval {SD_CARD_SYNC_INTERVAL:?}"
            ),
        ),
    }
}

fn options(args: Args, sync_interval: Duration) -> anyhow::Result<edge::Options> {
    // Inputs are opened only when the job is known, which may be long from now.
    args.input.iter().try_for_each(InputSpec::check_exists)?;
    Ok(edge::Options {
        access: Access {
            token: args.role.http()?.token,
            ..(args.secrets).access(args.role.security(&args.name)?, &args.input, None)?
        },
        intake: IntakeOptions {
            edge: args.name.clone(),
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
            pace: Pace::new(sync_interval),
        },
        http: args.role.http()?,
        name: args.name,
        fogs: args.fog,
        data_dir: args.data_dir,
        spool_limit: args.spool_limit.0,
        when_full: args.when_full,
        sync_interval,
        link_timeout: args.role.link_timeout,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_card_delays_syncs_and_the_flag_wins() {
        let seconds = |given: Option<u64>, card: Option<&str>| {
            let (interval, _) = sync_interval(given.map(Duration::from_secs), card.map(Into::into));
            interval.as_secs()
        };
        assert_eq!(seconds(None, Some("mmcblk0")), 5);
        assert_eq!(seconds(None, None), 0);
        assert_eq!(seconds(Some(0), Some("mmcblk0")), 0);
        assert_eq!(seconds(Some(9), None), 9);
    }
}

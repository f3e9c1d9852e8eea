//! The flags that make a node read inputs: those of an edge, and of a fog that is a site.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tracing::info;

use super::role::RoleArgs;
use super::secrets::SecretArgs;
use super::{Usage, input_help, load_job};
use crate::node::edge::{self, WhenFull, queries};
use crate::node::sd_card;
use fogline_base::units::{ByteSize, parse_duration};
use fogline_connectors::{
    Access, InputSpec, IntakeOptions, Order, Pace, Shard, Speed, read_lookups,
};
use fogline_plan::graph::{Job, TableKind};
use fogline_protocol::loaded_job::LoadedJob;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Inputs")]
pub struct InputArgs {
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
    pub input: Vec<InputSpec>,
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
    /// The job to run until the cloud has sent one. Its lookup tables are among the inputs
    #[arg(long, value_name = "JOB.sql")]
    pub job: Option<PathBuf>,
    /// Where queries at the edge write their files and dead letters [default: out, in --data-dir]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The most state that queries at the edge may hold. Past it, the largest is stopped
    #[arg(long, value_name = "SIZE", default_value = "64MB")]
    state_limit: ByteSize,
    /// The most that may wait on disk for each of their network sinks
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    sink_queue: ByteSize,
    /// With --check, also compare the inputs with this job's tables and columns
    #[arg(long, value_name = "JOB.sql", requires = "check")]
    against: Option<PathBuf>,
    #[command(flatten)]
    secrets: SecretArgs,
}

/// The most that is kept of rejected rows.
const SIDE_FILE_BYTES: u64 = 10_000_000;

/// Keeps 10 rows a second well under 1 GB of writes a day.
const SD_CARD_SYNC_INTERVAL: Duration = Duration::from_secs(5);

impl InputArgs {
    /// What `--check` compares the inputs with.
    pub fn job_to_check(&self) -> anyhow::Result<Option<Job>> {
        let path = self.against.as_deref().or(self.job.as_deref());
        path.map(load_job).transpose()
    }

    pub fn options(
        self,
        name: String,
        fogs: Vec<String>,
        data_dir: PathBuf,
        role: &RoleArgs,
    ) -> anyhow::Result<edge::Options> {
        // Inputs are opened only when the job is known, which may be long from now.
        self.input.iter().try_for_each(InputSpec::check_exists)?;
        let first_job = self.job.as_deref().map(|path| first_job(path, &self.input));
        let first_job = first_job.transpose()?;
        let job = first_job.as_ref().map(|(loaded, _)| &*loaded.job);
        let http = role.http()?;
        let access = Access {
            token: http.token.clone(),
            gauges: Some(http.gauges.clone()),
            ..(self.secrets).access(role.security(&name)?, &self.input, job)?
        };
        let (sync_interval, reason) = sync_interval(self.sync_interval, sd_card::find(&data_dir));
        match sync_interval {
            _ if role.check => {}
            Duration::ZERO => info!("syncing each batch at once, {reason}"),
            _ => info!("syncing every {sync_interval:?}, {reason}"),
        }
        Ok(edge::Options {
            queries: queries::Options {
                name: name.clone(),
                out: self.out.unwrap_or_else(|| data_dir.join("out")),
                state_limit: self.state_limit,
                sink_queue: self.sink_queue,
                sync_interval,
                access: access.clone(),
            },
            intake: IntakeOptions {
                // More would take memory, and an edge seldom has a file to hurry through.
                threads: 1,
                edge: name.clone(),
                is_job_fixed: false,
                is_strict: false,
                inputs: self.input,
                order: self.order,
                speed: self.speed,
                shard: self.shard,
                shard_by: self.shard_by,
                side_dir: Some(data_dir.clone()),
                side_cap: Some(SIDE_FILE_BYTES),
                // The system's temporary directory is often held in memory.
                scratch_dir: data_dir.clone(),
                pace: Pace::new(sync_interval),
            },
            http,
            spool_limit: self.spool_limit.0,
            when_full: self.when_full,
            link_timeout: role.link_timeout,
            access,
            first_job,
            name,
            fogs,
            data_dir,
            sync_interval,
        })
    }
}

/// With the time at which it was written, in microseconds since 1970.
fn first_job(path: &Path, inputs: &[InputSpec]) -> anyhow::Result<(LoadedJob, i64)> {
    let job = load_job(path)?;
    let lookups = read_lookups(&job, inputs)?;
    let is_needed = |name| job.edge_part().is_some_and(|part| part.looks_up(name));
    let tables = job
        .tables()
        .iter()
        .filter(|table| table.kind == TableKind::Lookup);
    if let Some(name) = (tables.map(|table| &table.name))
        .find(|name| is_needed(name) && !lookups.contains_key(*name))
    {
        let mistake = format!("lookup table `{name}` has no rows; add --input {name}=FILE");
        return Err(Usage(mistake).into());
    }
    let written = path.metadata()?.modified()?.duration_since(UNIX_EPOCH);
    let job = Arc::new(job);
    Ok((
        LoadedJob { job, lookups },
        written.map_or(0, |since| since.as_micros() as i64),
    ))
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

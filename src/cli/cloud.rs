//! `fogline cloud`: runs the job's global part, and decides each fog's cut.

use std::path::PathBuf;
use std::time::Duration;

use super::job::read_job;
use super::role::{RoleArgs, positive_duration};
use super::secrets::SecretArgs;
use super::{Usage, check};
use crate::node::cloud;
use fogline_base::units::{ByteRate, ByteSize, parse_duration};
use fogline_connectors::InputSpec;
use fogline_plan::engine::Retention;
use fogline_protocol::cloud::MAX_FOG_NAMES;
use fogline_scheduler::{Policy, Settings, Weights};

pub use crate::node::cloud::NAME;

const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(30);

/// Run the cloud: merge what the fogs send, write results, and decide what runs where
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The SQL job [default: the one in the checkpoint]
    #[arg(long, value_name = "JOB.sql")]
    job: Option<PathBuf>,
    /// The topics to place, each with its latency target [default: those last given]
    #[arg(long, value_name = "FILE.toml")]
    topics: Option<PathBuf>,
    /// Where fogs connect
    #[arg(long, value_name = "ENDPOINT", default_value = "tcp://127.0.0.1:7400")]
    listen: String,
    /// The most fogs that may be connected at once. Any more are told so, and try again later
    #[arg(long, value_name = "N", default_value_t = 2_000, value_parser = clap::value_parser!(u16).range(1..=MAX_FOG_NAMES as i64))]
    max_fogs: u16,
    /// Where the checkpoint and the journal are kept
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Write each query to DIR/NAME.csv [default: `out` in the data directory]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The file that holds a lookup table
    #[arg(long, value_name = "LOOKUP=FILE", num_args = 1..)]
    input: Vec<InputSpec>,
    /// How many edges are expected. Windows wait up to --max-wait for those that have not joined
    #[arg(long, value_name = "N", default_value_t = 1)]
    expect_edges: usize,
    /// The longest that a window waits for other edges once one has passed it [default: 30s, or forever with --lanes]
    #[arg(long, value_name = "DURATION|forever", value_parser = max_wait)]
    max_wait: Option<Duration>,
    /// How long closed windows can still be corrected
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = parse_duration)]
    retention: Duration,
    /// The size to which the journal that corrections need is trimmed
    #[arg(long, value_name = "SIZE", default_value = "10GB")]
    retention_size: ByteSize,
    /// Exit once all expected edges have finished and every window is written
    #[arg(long)]
    exit_when_done: bool,
    /// How often results are made durable and appended to their files
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = positive_duration)]
    checkpoint_interval: Duration,
    /// The most state for all queries together. Past half of it windows wait for no edge; past all of it the largest query stops, and catches up after a submit or a restart
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    state_limit: ByteSize,
    /// Allow an edited --job to discard this query's state
    #[arg(long, value_name = "QUERY")]
    reset: Vec<String>,
    /// The most that may wait on disk for each network sink; a full queue holds back the whole job
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    sink_queue: ByteSize,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    scheduling: Scheduling,
    #[command(flatten)]
    scaling: Scaling,
    #[command(flatten)]
    pub(super) role: RoleArgs,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Scheduling")]
struct Scheduling {
    /// How each fog's cut is chosen
    #[arg(long, value_name = "cloud|fog|rcs|soo|adaptive", default_value_t)]
    policy: Policy,
    /// How often the policy is consulted
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = positive_duration)]
    period: Duration,
    /// The budget for B, all the bytes that fogs send to the cloud. Once given, it also paces a catch-up [default: 1MB/s]
    #[arg(long, visible_alias = "bmax", value_name = "RATE")]
    uplink_max: Option<ByteRate>,
    /// Under this, `rcs` takes operators back [default: 55% of the maximum]
    #[arg(long, visible_alias = "bmin", value_name = "RATE")]
    uplink_min: Option<ByteRate>,
    /// Hold data back rather than exceed the budget, even when no placement fits it
    #[arg(long)]
    hard_cap: bool,
    /// The weight of the fogs' load (CRU) in the cost that `soo` and `adaptive` minimise
    #[arg(long, value_name = "WEIGHT", default_value_t = Weights::default().compute)]
    compute_weight: f64,
    /// The weight of the uplink's load (NRU) in that cost
    #[arg(long, value_name = "WEIGHT", default_value_t = Weights::default().network)]
    network_weight: f64,
    /// The rate at which NRU is 1 [default: the maximum]
    #[arg(long, value_name = "RATE")]
    bandwidth: Option<ByteRate>,
    /// Write every round's figures to this file, for `fogline simulate`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Beyond one process")]
struct Scaling {
    /// Take turns with the other clouds that share this data directory, by an election there
    #[arg(long, value_name = "HOST:PORT[,HOST:PORT...][/PATH]")]
    zookeeper: Option<cloud::Ensemble>,
    /// How long the leader may be silent before a standby takes over
    #[arg(long, value_name = "DURATION", default_value = "6s", value_parser = positive_duration)]
    zookeeper_timeout: Duration,
    /// Write the lanes here, for Flink to finish the job; see `explain --format flink`
    #[arg(long, value_name = "DIR")]
    lanes: Option<PathBuf>,
}

impl Scheduling {
    fn settings(&self) -> Result<Settings, Usage> {
        let uplink_max = self.uplink_max.unwrap_or(Settings::default().uplink_max);
        let settings = Settings {
            policy: self.policy,
            period: self.period,
            uplink_max,
            is_budget_stated: self.uplink_max.is_some(),
            uplink_min: (self.uplink_min).unwrap_or(Settings::default_min(uplink_max)),
            hard_cap: self.hard_cap,
            weights: Weights {
                compute: self.compute_weight,
                network: self.network_weight,
            },
            bandwidth: self.bandwidth,
        };
        settings.check().map_err(Usage)?;
        Ok(settings)
    }
}

fn max_wait(text: &str) -> Result<Duration, String> {
    match text.eq_ignore_ascii_case("forever") {
        true => Ok(Duration::MAX),
        false => parse_duration(text).map_err(|error| format!("{error}, or `forever`")),
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.role.check {
        return check::report(options(args).and_then(check::cloud));
    }
    cloud::run(options(args)?)
}

fn options(args: Args) -> anyhow::Result<cloud::Options> {
    let file = args.job.as_deref().map(read_job).transpose()?;
    // A file that leans on the running job's tables names no host by itself.
    let job = file
        .as_ref()
        .and_then(|(_, text)| fogline_sql::compile(text).ok());
    // Flink cannot take a correction.
    let default_wait = args.scaling.lanes.is_none().then_some(DEFAULT_MAX_WAIT);
    let max_wait = args.max_wait.or(default_wait);
    Ok(cloud::Options {
        settings: args.scheduling.settings()?,
        max_fogs: args.max_fogs.into(),
        access: args
            .secrets
            .access(args.role.security(NAME)?, &[], job.as_ref())?,
        http: args.role.http()?,
        job: cloud::JobOptions {
            file,
            lookups: args.input,
            resets: args.reset,
        },
        sink_queue: args.sink_queue,
        topics: (args.topics.as_deref())
            .map(|path| super::topics::load(path, None))
            .transpose()?,
        listen: args.listen,
        zookeeper: args.scaling.zookeeper,
        zookeeper_timeout: args.scaling.zookeeper_timeout,
        lanes: args.scaling.lanes,
        record: args.scheduling.record,
        out: args.out.unwrap_or_else(|| args.data_dir.join("out")),
        data_dir: args.data_dir,
        expected_edges: args.expect_edges,
        max_wait: max_wait.filter(|&wait| wait < Duration::MAX),
        retention: Retention::new(args.retention, args.retention_size),
        exit_when_done: args.exit_when_done,
        checkpoint_interval: args.checkpoint_interval,
        state_limit: args.state_limit,
        link_timeout: args.role.link_timeout,
    })
}

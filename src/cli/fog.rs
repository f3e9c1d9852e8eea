//! `fogline fog`: runs the operators below its cut, between its edges and the cloud.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::inputs::InputArgs;
use super::role::{RoleArgs, node_name, positive_duration};
use super::{Usage, check};
use crate::node::broker::{self, Authority, SUBSCRIBER_QUEUE_BYTES};
use crate::node::budget::Budget;
use crate::node::fog;
use crate::node::host::Host;
use fogline_base::units::ByteSize;
use fogline_protocol::fog::QuotaRule;

/// Run a fog: take batches from edges, and run the part of the job that the cloud assigns
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Unique among the fogs
    #[arg(long, value_parser = node_name)]
    pub(super) name: String,
    /// The cloud's --listen. With standby clouds, give every one's
    #[arg(long, value_name = "ENDPOINT", value_delimiter = ',', required = true)]
    cloud: Vec<String>,
    /// Where edges connect. A fog with an --input is also an edge, and needs none
    #[arg(long, value_name = "ENDPOINT")]
    listen: Option<String>,
    /// Where the spool of any inputs and the count of any quota are kept
    /// [default: systemd's state directory, or ~/.local/state/fogline/NAME]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The most CPU that operators and topics may use together, such as 0.5 [default: what is free]
    #[arg(long, value_name = "CORES", value_parser = cores)]
    cpu_budget: Option<f64>,
    /// The most memory that the fog may take, topics included, such as 128MB [default: what is free]
    #[arg(long, value_name = "SIZE")]
    memory_budget: Option<ByteSize>,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    uplink: UplinkArgs,
    #[command(flatten)]
    topics: TopicArgs,
    #[command(flatten)]
    pub(super) role: RoleArgs,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Metered links")]
struct UplinkArgs {
    /// What the uplink may carry in a month, both ways, headers included. At the limit rows wait on the edges
    #[arg(long, value_name = "SIZE")]
    uplink_quota: Option<ByteSize>,
    /// The day on which the quota's month starts, at midnight UTC
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=31))]
    quota_day: u32,
    /// The longest that an idle uplink stays silent. Keep it under the timeout of any NAT on the way
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = positive_duration)]
    keepalive: Duration,
}

impl Args {
    /// `flag` is what needs it.
    fn data_dir(&self, flag: &str) -> Result<PathBuf, Usage> {
        let in_home = || {
            Some(
                std::env::home_dir()?
                    .join(".local/state/fogline")
                    .join(&self.name),
            )
        };
        (self.data_dir.clone())
            .or_else(|| std::env::var_os("STATE_DIRECTORY").map(PathBuf::from))
            .or_else(in_home)
            .ok_or_else(|| Usage(format!("{flag} needs a --data-dir")))
    }

    fn quota(&self) -> Result<Option<(QuotaRule, PathBuf)>, Usage> {
        let Some(ByteSize(bytes)) = self.uplink.uplink_quota else {
            return Ok(None);
        };
        if bytes == 0 {
            return Err(Usage("--uplink-quota must be above zero".into()));
        }
        let day = self.uplink.quota_day;
        Ok(Some((
            QuotaRule { bytes, day },
            self.data_dir("--uplink-quota")?,
        )))
    }
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Topics")]
struct TopicArgs {
    /// Where PUB sockets and `fogline pub` connect [default: off]
    #[arg(long, value_name = "ENDPOINT")]
    publish_listen: Option<String>,
    /// Where SUB sockets and `fogline sub` connect [default: off]
    #[arg(long, value_name = "ENDPOINT")]
    subscribe_listen: Option<String>,
    /// A port of its own at which other fogs' brokers can reach this one [default: through the cloud]
    #[arg(long, value_name = "ENDPOINT")]
    advertise: Option<String>,
    /// Where to listen for them, if that differs from --advertise, as it does behind NAT
    #[arg(long, value_name = "ENDPOINT", requires = "advertise")]
    broker_listen: Option<String>,
    /// A subscriber that is this far behind misses new messages
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(SUBSCRIBER_QUEUE_BYTES))]
    subscriber_queue: ByteSize,
}

fn cores(text: &str) -> Result<f64, &'static str> {
    let cores = text.parse().ok();
    let cores = cores.filter(|cores: &f64| cores.is_finite() && *cores >= 0.0);
    cores.ok_or("expected a number of cores, such as 0.5")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.role.check {
        let job = args.inputs.job_to_check()?;
        let check = |(fog, broker)| check::fog(&fog, &broker, job.as_ref());
        return check::report(options(args).and_then(check));
    }
    let (fog, broker) = options(args)?;
    fog::run(fog, broker)
}

fn options(args: Args) -> anyhow::Result<(fog::Options, broker::Options)> {
    let is_site = !args.inputs.input.is_empty();
    if !is_site && (args.listen.is_none() || args.inputs.job.is_some()) {
        let mistake = match args.listen {
            None => "a fog needs --listen for its edges, or an --input of its own",
            Some(_) => "--job is for a fog with an --input of its own",
        };
        return Err(Usage(mistake.into()).into());
    }
    let (quota, name) = (args.quota()?, &args.name);
    let data_dir = is_site.then(|| args.data_dir("--input")).transpose()?;
    let edge = data_dir.map(|dir| (args.inputs).options(name.clone(), Vec::new(), dir, &args.role));
    let edge = edge.transpose()?;
    // A site's port serves the gauges of its edge's queries.
    let http = edge
        .as_ref()
        .map_or_else(|| args.role.http(), |edge| Ok(edge.http.clone()))?;
    let (security, topics) = (args.role.security(&args.name)?, args.topics);
    // A broker cannot share the edges' port, so it takes another on the same host.
    let advertise = topics
        .advertise
        .map(|endpoint| match endpoint.rsplit_once(':') {
            Some((host, _))
                if Some(&endpoint) == args.listen.as_ref() && topics.broker_listen.is_none() =>
            {
                format!("{host}:0")
            }
            _ => endpoint,
        });
    let budget = Arc::new(Budget::new(args.cpu_budget, args.memory_budget));
    let host = Host::new(budget.clone());
    let broker = broker::Options {
        name: args.name.clone(),
        authority: Authority::Cloud,
        publish_listen: topics.publish_listen,
        subscribe_listen: topics.subscribe_listen,
        advertise,
        broker_listen: topics.broker_listen,
        subscriber_queue_bytes: usize::try_from(topics.subscriber_queue.0.max(1))
            .unwrap_or(usize::MAX),
        shares: budget.topic_shares(host.free_bytes()),
        budget,
        core: None,
        security: security.clone(),
    };
    let options = fog::Options {
        security,
        http,
        quota,
        edge,
        keepalive: args.uplink.keepalive,
        name: args.name,
        clouds: args.cloud,
        listen: args.listen,
        host,
        link_timeout: args.role.link_timeout,
    };
    Ok((options, broker))
}

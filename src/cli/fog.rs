//! `fogline fog`: runs the operators below its cut, between its edges and the cloud.

use super::role::{RoleArgs, node_name};
use crate::node::fog;
use crate::node::host::Host;
use crate::units::ByteSize;

/// Run a fog: take batches from edges, and run the part of the job that the cloud assigns
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Unique among the fogs
    #[arg(long, value_parser = node_name)]
    name: String,
    /// The cloud's --listen
    #[arg(long, value_name = "ENDPOINT")]
    cloud: String,
    /// Where edges connect
    #[arg(long, value_name = "ENDPOINT")]
    listen: String,
    /// The most CPU that operators may use, such as 0.5 [default: what is free]
    #[arg(long, value_name = "CORES", value_parser = cores)]
    cpu_budget: Option<f64>,
    /// The most memory that operators may hold, such as 64MB [default: what is free]
    #[arg(long, value_name = "SIZE")]
    memory_budget: Option<ByteSize>,
    #[command(flatten)]
    role: RoleArgs,
}

fn cores(text: &str) -> Result<f64, &'static str> {
    let cores = text.parse().ok();
    let cores = cores.filter(|cores: &f64| cores.is_finite() && *cores >= 0.0);
    cores.ok_or("expected a number of cores, such as 0.5")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    fog::run(fog::Options {
        security: args.role.security(&args.name)?,
        http: args.role.http()?,
        name: args.name,
        cloud: args.cloud,
        listen: args.listen,
        host: Host::new(args.cpu_budget, args.memory_budget),
        link_timeout: args.role.link_timeout,
    })
}

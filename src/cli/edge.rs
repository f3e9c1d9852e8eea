//! `fogline edge`: reads rows, spools them to disk, and sends them to a fog.

use std::path::PathBuf;

use super::check;
use super::inputs::InputArgs;
use super::role::{RoleArgs, node_name};
use crate::node::edge;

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
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    pub(super) role: RoleArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let job = args.role.check.then(|| args.inputs.job_to_check());
    let options = (args.inputs).options(args.name, args.fog, args.data_dir, &args.role);
    match job.transpose()? {
        Some(job) => check::report(options.and_then(|edge| check::edge(&edge, job.as_ref()))),
        None => edge::run(options?, None),
    }
}

//! `fogline edge`: reads rows, spools them to disk, and sends them to a fog.

use std::path::PathBuf;

use super::role::{RoleArgs, node_name};
use crate::connectors::{InputSpec, Order, Shard, Speed};
use crate::units::ByteSize;

/// Run an edge: read rows, keep them on disk until the cloud has them, and send them to a fog
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Unique among the edges
    #[arg(long, value_parser = node_name)]
    name: String,
    /// A fog's --listen. With several, the next is tried when one fails
    #[arg(long, value_name = "ENDPOINT", required = true, value_delimiter = ',')]
    fog: Vec<String>,
    /// Where the spool, the last job, and late and rejected rows are kept
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The most that the spool may hold
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    spool_limit: ByteSize,
    /// What to do with new rows while the spool or the disk is full
    #[arg(long, value_enum, default_value_t = WhenFull::Block)]
    when_full: WhenFull,
    /// Where a table's rows come from: a file, a folder, or a tcp:// endpoint to bind
    #[arg(long, value_name = "TABLE=FILE|ENDPOINT", num_args = 1..)]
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
    #[command(flatten)]
    role: RoleArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum WhenFull {
    /// Stop reading, which holds publishers back
    Block,
    /// Drop them, and count them as shed
    Shed,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let security = args.role.security(&args.name)?;
    args.fog
        .iter()
        .try_for_each(|fog| security.check_dial(fog))?;
    let _http = args.role.http()?;
    anyhow::bail!("this build has no edge driver for {args:?}")
}

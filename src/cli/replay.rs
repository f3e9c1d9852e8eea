//! `fogline replay`: pushes a file's rows as JSON, as a live publisher would.

use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::connectors::{DateOrder, Order, Replay, ReplayOptions, Shard, Speed};
use crate::transport::{Push, Security};

use super::stop::Stop;

/// Rows that are due together share a message, up to about this size.
const MESSAGE_BYTES: usize = 64 << 10;

/// Push a file's rows as JSON to an edge, or to any ZeroMQ PULL socket
#[derive(clap::Args)]
pub struct Args {
    /// A CSV, JSON Lines or Parquet file, or a folder of them
    file: PathBuf,
    /// The socket to push to, such as tcp://127.0.0.1:7500
    #[arg(long, value_name = "ENDPOINT")]
    to: String,
    /// Run event time N times as fast as the clock
    #[arg(long, value_name = "N|max", default_value_t)]
    speed: Speed,
    /// Send only the Kth of N parts, counted from 1
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Keep rows with the same value in this column in the same shard
    #[arg(long, value_name = "COLUMN", requires = "shard")]
    shard_by: Option<String>,
    /// Send rows in `event-time` or `file` order
    #[arg(long, default_value_t)]
    order: Order,
    /// The column to sort and pace by [default: a trip's dropoff time, or the first column of dates]
    #[arg(long, value_name = "COLUMN")]
    event_time: Option<String>,
    /// How to read an event time such as 03/04/2017, if the file does not make it plain
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// CURVE keys, as `fogline init` makes them
    #[arg(long, value_name = "DIR")]
    keys: Option<PathBuf>,
    /// Whose key in --keys to use
    #[arg(long, default_value = "replay")]
    name: String,
    /// Allow an address beyond loopback without keys
    #[arg(long)]
    insecure: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let options = ReplayOptions {
        order: args.order,
        speed: args.speed,
        shard: args.shard,
        shard_by: args.shard_by,
        event_time: args.event_time,
        date_order: args.date_order,
    };
    let replay = Replay::open(&args.file, &options)?;
    let socket = Push::connect(
        &args.to,
        &Security::load(args.keys.as_deref(), &args.name, args.insecure)?,
    )?;
    tracing::info!(
        "replaying {} to {}, once it listens",
        args.file.display(),
        args.to
    );

    // Sending blocks for as long as the receiver is away, so it cannot be what looks for signals.
    let stop = Stop::on_signals()?;
    let (report, outcome) = mpsc::channel();
    thread::spawn(move || report.send(push_all(replay, socket)));
    while !stop.is_requested() {
        match outcome.recv_timeout(Duration::from_millis(100)) {
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            finished => return finished?,
        }
    }
    Ok(())
}

fn push_all(mut replay: Replay, socket: Push) -> anyhow::Result<()> {
    let mut sent = 0;
    while let Some(rows) = replay.next_rows()? {
        sent += rows.len();
        let longest = rows.iter().map(Vec::len).max().unwrap_or(1);
        for message in rows.chunks(MESSAGE_BYTES.div_ceil(longest)) {
            socket.send(message.join(&b'\n').into())?;
        }
    }
    socket.finish()?;
    tracing::info!("{sent} rows sent, {} rejected", replay.rejected());
    Ok(())
}

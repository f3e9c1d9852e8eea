//! `fogline replay`: pushes a file's rows as JSON, as a live publisher would.

use std::path::PathBuf;

use fogline_connectors::{DateOrder, Order, Replay, ReplayOptions, Shard, Speed, TopicPattern};
use fogline_topics::Block;
use fogline_transport::Push;
use fogline_transport::topic::Publisher;

use super::client::{ClientArgs, until_stopped};
use super::publish::confirm;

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
    /// Publish to a fog's --publish-listen instead, each row to its topic, such as 'trips/{pickup_zone}'
    #[arg(long, value_name = "PATTERN")]
    topic: Option<TopicPattern>,
    /// With --topic, spread the topics over this many connections
    #[arg(long, value_name = "N", default_value_t = 1, requires = "topic", value_parser = clap::value_parser!(u16).range(1..=500))]
    publishers: u16,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let options = ReplayOptions {
        order: args.order,
        speed: args.speed,
        shard: args.shard,
        shard_by: args.shard_by,
        event_time: args.event_time,
        date_order: args.date_order,
        topic: args.topic,
    };
    let replay = Replay::open(&args.file, &options)?;
    let security = args.client.security()?;
    security.check_dial(&args.to)?;
    tracing::info!(
        "replaying {} to {}, once it listens",
        args.file.display(),
        args.to
    );
    if options.topic.is_some() {
        let publishers = (0..args.publishers).map(|_| Publisher::new(&args.to, &security));
        let publishers = publishers.collect::<Result<_, _>>()?;
        return until_stopped(move || publish_all(replay, publishers));
    }
    let socket = Push::connect(&args.to, &security)?;
    until_stopped(move || push_all(replay, socket))
}

/// A topic keeps to one connection, and so keeps its order.
fn publish_all(mut replay: Replay, mut publishers: Vec<Publisher>) -> anyhow::Result<()> {
    publishers.iter_mut().for_each(Publisher::connect);
    let mut sent = 0;
    while let Some(messages) = replay.next_messages()? {
        sent += messages.len() as u64;
        let mut shares = vec![Vec::new(); publishers.len()];
        for [topic, row] in messages {
            shares[crc32fast::hash(&topic) as usize % publishers.len()]
                .push((topic, Block::from_iter([row])));
        }
        for (publisher, share) in publishers.iter_mut().zip(shares) {
            publisher.send(share.iter().map(|(topic, block)| (&topic[..], block)));
        }
    }
    tracing::info!("{} rows rejected", replay.rejected());
    confirm(publishers, sent)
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

//! `fogline sub`: prints a topic's messages, and says when any are missing.

use std::io::{BufWriter, Write};
use std::time::Duration;

use tracing::{info, warn};

use super::client::ClientArgs;
use super::publish::topic_name;
use super::stop::Stop;
use fogline_topics::{Continuity, Sequences};
use fogline_transport::topic::Subscriber;

/// Print the messages of every topic that begins with TOPIC, one to a line
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Any fog's --subscribe-listen
    #[arg(
        long,
        visible_alias = "fog",
        value_name = "ENDPOINT",
        default_value = "tcp://127.0.0.1:7601"
    )]
    from: String,
    /// Exit after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Put each message's topic and number before it, with tabs
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut subscriber = Subscriber::new(
        &args.from,
        &args.client.security()?,
        args.topic.clone().into(),
        Duration::from_millis(100),
    )?;
    let (stop, mut out) = (
        Stop::on_signals()?,
        BufWriter::with_capacity(1 << 16, std::io::stdout().lock()),
    );
    let (mut sequences, mut received, mut missed) = (Sequences::default(), 0, 0_u64);
    let wanted = args.count.unwrap_or(u64::MAX);
    while received < wanted && !stop.is_requested() {
        let mut next = subscriber.try_recv();
        if next.is_none() {
            out.flush()?;
            next = subscriber.recv();
        }
        let Some(delivery) = next else { continue };
        if delivery.block.is_empty() {
            info!("subscribed to `{}` at {}", args.topic, args.from);
            continue;
        }
        let topic = delivery.topic.escape_ascii();
        match sequences.follow(&delivery) {
            Continuity::Stale => continue,
            Continuity::Gap(count) => {
                warn!(
                    "missed {count} messages of `{topic}` before number {}",
                    delivery.first
                );
                missed = missed.saturating_add(count);
            }
            Continuity::Restart => warn!(
                "`{topic}` is numbered anew: its broker was lost with any messages that it held, or it is unlisted and has another fog's publishers"
            ),
            Continuity::First | Continuity::Next => {}
        }
        for (message, offset) in delivery.block.messages().zip(0..wanted - received) {
            if args.verbose {
                write!(out, "{topic}\t{}\t", delivery.first.wrapping_add(offset))?;
            }
            out.write_all(message)?;
            out.write_all(b"\n")?;
            received += 1;
        }
    }
    out.flush()?;
    info!("{received} messages received, {missed} missed");
    Ok(())
}

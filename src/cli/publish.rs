//! `fogline pub`: publishes lines to a topic.

use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::client::{ClientArgs, until_stopped};
use fogline_topics::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Packer};
use fogline_transport::topic::Publisher;

/// Publish each line of standard input to a topic. It succeeds once the fog has them all
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Publish these instead of standard input
    messages: Vec<String>,
    /// Any fog's --publish-listen
    #[arg(
        long,
        visible_alias = "fog",
        value_name = "ENDPOINT",
        default_value = "tcp://127.0.0.1:7600"
    )]
    to: String,
    /// Send this many messages a second [default: as fast as they are taken]
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<f64>,
    #[command(flatten)]
    client: ClientArgs,
}

pub(super) fn topic_name(text: &str) -> Result<String, String> {
    (text.len() <= MAX_NAME_BYTES)
        .then(|| text.to_owned())
        .ok_or(format!("a topic is at most {MAX_NAME_BYTES} bytes"))
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (1e-3..=1e9).contains(rate))
        .ok_or("expected messages a second, from 0.001 to a billion")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut publisher = Publisher::new(&args.to, &args.client.security()?)?;
    until_stopped(move || {
        publisher.connect();
        let mut sender = Sender {
            publisher,
            topic: args.topic,
            packer: Packer::default(),
            rate: args.rate,
            start: Instant::now(),
            count: 0,
        };
        let read = match args.messages.is_empty() {
            true => sender.send_lines(),
            false => args
                .messages
                .iter()
                .try_for_each(|message| sender.push(message.as_bytes())),
        };
        sender.flush();
        read.and(confirm(vec![sender.publisher], sender.count))
    })
}

/// Waits for the fog's receipt.
pub(super) fn confirm(publishers: Vec<Publisher>, sent: u64) -> anyhow::Result<()> {
    let in_doubt: u64 = publishers.into_iter().map(Publisher::finish).sum();
    ensure!(
        in_doubt == 0,
        "the fog did not confirm {in_doubt} of {sent} messages"
    );
    tracing::info!("{sent} messages published");
    Ok(())
}

struct Sender {
    publisher: Publisher,
    topic: String,
    packer: Packer,
    rate: Option<f64>,
    start: Instant,
    count: u64,
}

impl Sender {
    fn send_lines(&mut self) -> anyhow::Result<()> {
        let (mut input, mut line) = (
            BufReader::with_capacity(1 << 16, std::io::stdin()),
            Vec::new(),
        );
        loop {
            // The next read may wait for as long as someone types.
            if !input.buffer().contains(&b'\n') {
                self.flush();
            }
            line.clear();
            let mut bounded = input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 2);
            if bounded
                .read_until(b'\n', &mut line)
                .context("cannot read standard input")?
                == 0
            {
                return Ok(());
            }
            let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
            self.push(bare.unwrap_or(&line))?;
        }
    }

    fn push(&mut self, message: &[u8]) -> anyhow::Result<()> {
        ensure!(
            message.len() <= MAX_MESSAGE_BYTES,
            "message {} is over the limit of {MAX_MESSAGE_BYTES} bytes",
            self.count + 1
        );
        let due = self
            .rate
            .map(|rate| Duration::from_secs_f64(self.count as f64 / rate));
        let wait = due.and_then(|due| due.checked_sub(self.start.elapsed()));
        if wait.is_some() || self.packer.is_full() {
            self.flush();
        }
        wait.into_iter().for_each(std::thread::sleep);
        self.packer.push(message);
        self.count += 1;
        Ok(())
    }

    fn flush(&mut self) {
        if !self.packer.is_empty() {
            self.publisher
                .send([(self.topic.as_bytes(), &self.packer.take())]);
        }
    }
}

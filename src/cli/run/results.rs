//! Where `run` puts each query's rows.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::scratch::Scratch;
use super::target::{Correcting, Output, Target, commit};
use crate::cli::stop::Stop;
use crate::node::results::{Changes, late};
use crate::node::wall_time;
use fogline_connectors::{Access, Deliveries, DeliveryOptions, InputSpec};
use fogline_plan::engine::{Change, Global};
use fogline_plan::graph::Query;

/// Reading waits while the network sinks are this many rows behind.
const MAX_UNTAKEN_ROWS: usize = 100_000;
/// How long a stopped run still waits for them.
const STOP_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(5);
/// Rows go to the journal when this many bytes of them wait.
const MAX_UNSAVED_BYTES: u64 = 1_000_000;

/// Rows that are to be printed wait in temporary files, so that queries do not interleave and a
/// run that starts again has printed nothing.
pub struct Results<'a> {
    targets: Targets<'a>,
    /// Set if rows can be late.
    scratch: Option<Scratch>,
    out: Option<&'a Path>,
    /// The query whose header is the last one on the screen.
    printing: Option<usize>,
}

struct Targets<'a> {
    all: Vec<Target>,
    network: Deliveries,
    stop: &'a Stop,
}

impl Targets<'_> {
    fn write(
        &mut self,
        mut correcting: Correcting,
        changes: Vec<(usize, Change)>,
    ) -> anyhow::Result<()> {
        for (query, change) in changes {
            let target = &mut self.all[query];
            target.changes.add(change);
            let parts =
                (correcting.as_mut()).map(|(journal, outbox)| (&mut **journal, &mut **outbox));
            let written = target.write(parts, &mut self.network);
            written.with_context(|| unwritable(&target.changes.query))?;
            target.changes.clear();
            self.wait_for_network(MAX_UNTAKEN_ROWS)?;
        }
        Ok(())
    }

    /// Until at most `rows` are waiting.
    fn wait_for_network(&self, rows: usize) -> anyhow::Result<()> {
        let start = Instant::now();
        while self.network.rows_in_memory() > rows {
            if self.stop.is_requested() && start.elapsed() > STOP_WAIT {
                let mut sinks = self.network.status().into_iter();
                let stalled = sinks
                    .find(|sink| sink.stalled.is_some())
                    .map(|sink| sink.target);
                bail!(
                    "some results have not reached {}",
                    stalled.as_deref().unwrap_or("their receiver")
                );
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}

impl<'a> Results<'a> {
    pub fn create(
        global: &Global,
        out: Option<&'a Path>,
        inputs: &[InputSpec],
        is_live: bool,
        access: &Access,
        stop: &'a Stop,
    ) -> anyhow::Result<Self> {
        let delivery = DeliveryOptions {
            access: access.clone(),
            dead_letter_dir: out.map(Path::to_owned),
            ..DeliveryOptions::default()
        };
        let network = Deliveries::start(global.job(), delivery)?;
        let changes = (0..global.job().queries().len()).map(|query| Changes::new(global, query));
        let changes: Vec<_> = changes.collect();
        let is_corrected = changes.iter().any(|changes| changes.stream.is_some());
        let scratch = is_corrected.then(|| Scratch::create(out, is_live));
        let mut scratch = scratch.transpose()?;
        let targets = changes.into_iter().map(|changes| {
            let outbox = scratch.as_mut().map(|scratch| &mut scratch.outbox);
            match network.serves(&changes.query) {
                true => Ok(Target::network(changes)),
                false => Target::file(changes, out, inputs, is_live, outbox),
            }
        });
        Ok(Results {
            targets: Targets {
                all: targets.collect::<Result<_, _>>()?,
                network,
                stop,
            },
            scratch,
            out,
            printing: None,
        })
    }

    pub fn write(&mut self, changes: Vec<(usize, Change)>) -> anyhow::Result<()> {
        let parts = self.scratch.as_mut().map(|own| {
            own.journal.wall = wall_time();
            (&mut own.journal, &mut own.outbox)
        });
        self.targets.write(parts, changes)
    }

    /// Moves the rows that wait for the journal there.
    pub fn keep_up(&mut self, global: &mut Global) -> anyhow::Result<()> {
        let Some(scratch) = &mut self.scratch else {
            return Ok(());
        };
        let lines = late::take_lines(global);
        if !lines.is_empty() {
            scratch.outbox.begin(late::FILE, late::HEADER)?;
            scratch.outbox.stage(late::FILE, &lines);
            commit(&mut scratch.outbox)?;
        }
        if global.unsaved_bytes() >= MAX_UNSAVED_BYTES {
            (scratch.journal).keep_up(global, scratch.retention, wall_time())?;
        }
        Ok(())
    }

    /// Corrects the results that late rows have changed.
    pub fn repair(&mut self, global: &mut Global) -> anyhow::Result<()> {
        let Some(scratch) = self.scratch.as_mut().filter(|_| global.is_repair_due()) else {
            return Ok(());
        };
        let write = |journal: &mut _, changes| {
            (self.targets).write(Some((journal, &mut scratch.outbox)), changes)
        };
        (scratch.journal).repair(global, scratch.retention, wall_time(), write)
    }

    /// Prints the rows that are waiting, if any are meant for the screen. The first call shows
    /// every query, even one that has no rows.
    pub fn publish(&mut self) -> io::Result<()> {
        if self.out.is_some() {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        let is_first = self.printing.is_none();
        let count = self.targets.all.len();
        for (index, target) in self.targets.all.iter_mut().enumerate() {
            let (query, mut corrected) = (&target.changes.query, None);
            let (header, file) = match (&mut target.output, &self.scratch) {
                (Output::Lines(lines, file), _) => (lines.header(), file),
                // Its input is files, so this is the end.
                (Output::Corrected(lines, name), Some(scratch)) => {
                    (lines.header(), corrected.insert(scratch.open(name)?))
                }
                (Output::Whole(_, name), Some(scratch)) => {
                    (Vec::new(), corrected.insert(scratch.open(name)?))
                }
                _ => continue,
            };
            if file.stream_position()? == 0 && !is_first {
                continue;
            }
            let previous = self.printing.replace(index);
            if previous != Some(index) {
                if count > 1 {
                    let gap = if previous.is_some() { "\n" } else { "" };
                    writeln!(stdout, "{gap}-- {}", query.name)?;
                }
                stdout.write_all(&header)?;
            }
            file.rewind()?;
            io::copy(file, &mut stdout)?;
            file.rewind()?;
            file.set_len(0)?;
        }
        stdout.flush()
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.publish()?;
        for target in self.targets.all.drain(..) {
            let context = unwritable(&target.changes.query);
            let journal = self.scratch.as_mut().map(|scratch| &mut scratch.journal);
            target.finish(journal).context(context)?;
        }
        self.targets.wait_for_network(0)?;
        let network = &self.targets.network;
        let Some(sink) = network
            .status()
            .into_iter()
            .find(|sink| sink.dead_letters > 0)
        else {
            return Ok(());
        };
        let place = match network.dead_letter_file(&sink.query) {
            Some(path) => format!("they are in {}", path.display()),
            None => "with --out DIR they are kept in a file".into(),
        };
        bail!(
            "{} rows of `{}` could not go to {}; {place}",
            sink.dead_letters,
            sink.query,
            sink.target
        )
    }
}

fn unwritable(query: &Query) -> String {
    format!("cannot write the results of `{}`", query.name)
}

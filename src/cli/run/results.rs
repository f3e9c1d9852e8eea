//! Where `run` puts each query's rows.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use fogline_operators::Batch;

use crate::cli::Usage;
use crate::cli::stop::Stop;
use crate::connectors::InputSpec;
use crate::connectors::sinks::{self, Lines, NetworkSinks, ParquetWriter, SinkAccess};
use crate::graph::{FileFormat, Job, Query, Sink};

/// After this many rows, reading waits until the network sinks have caught up.
const MAX_UNTAKEN_ROWS: usize = 100_000;
/// How long a stopped run still waits for them.
const STOP_WAIT: Duration = Duration::from_secs(2);

enum Target {
    Lines(Lines, File),
    Parquet(Box<ParquetWriter<File>>),
    Network,
}

/// Rows that are to be printed wait in temporary files, so that queries do not interleave and a
/// run that starts again has printed nothing.
pub struct Results<'a> {
    queries: &'a [Query],
    targets: Vec<Target>,
    out: Option<&'a Path>,
    /// The query whose header is the last one on the screen.
    printing: Option<usize>,
    network: NetworkSinks,
    untaken_rows: usize,
    stop: &'a Stop,
}

impl<'a> Results<'a> {
    pub fn create(
        job: &'a Job,
        out: Option<&'a Path>,
        inputs: &[InputSpec],
        access: &SinkAccess,
        stop: &'a Stop,
    ) -> anyhow::Result<Self> {
        let network = NetworkSinks::default().for_job(job, access)?;
        let targets = job.queries().iter().map(|query| target(query, out, inputs));
        Ok(Results {
            queries: job.queries(),
            targets: targets.collect::<Result<_, _>>()?,
            out,
            printing: None,
            network,
            untaken_rows: 0,
            stop,
        })
    }

    pub fn write(&mut self, results: Vec<(usize, Batch)>) -> anyhow::Result<()> {
        for (index, batch) in results {
            let query = &self.queries[index];
            let written = match &mut self.targets[index] {
                Target::Lines(lines, file) => file.write_all(&lines.rows(&batch)),
                Target::Parquet(writer) => writer.write(&batch),
                Target::Network => {
                    self.network.send(query, &batch);
                    self.untaken_rows += batch.rows();
                    Ok(())
                }
            };
            written.with_context(|| unwritable(query))?;
            if self.untaken_rows >= MAX_UNTAKEN_ROWS {
                self.wait_for_network()?;
            }
        }
        Ok(())
    }

    fn wait_for_network(&mut self) -> anyhow::Result<()> {
        self.untaken_rows = 0;
        let start = Instant::now();
        let give_up = || self.stop.is_requested() && start.elapsed() > STOP_WAIT;
        let mut tickets = self.network.tickets().into_iter();
        tickets.try_for_each(|ticket| ticket.wait(give_up))
    }

    /// Prints the rows that are waiting, if any are meant for the screen. The first call shows
    /// every query, even one that has no rows.
    pub fn publish(&mut self) -> io::Result<()> {
        if self.out.is_some() {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        let is_first = self.printing.is_none();
        for (index, (query, target)) in self.queries.iter().zip(&mut self.targets).enumerate() {
            let Target::Lines(lines, file) = target else {
                continue;
            };
            if file.stream_position()? == 0 && !is_first {
                continue;
            }
            let previous = self.printing.replace(index);
            if previous != Some(index) {
                if self.queries.len() > 1 {
                    let gap = if previous.is_some() { "\n" } else { "" };
                    writeln!(stdout, "{gap}-- {}", query.name)?;
                }
                stdout.write_all(&lines.header())?;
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
        for (query, target) in self.queries.iter().zip(self.targets.drain(..)) {
            if let Target::Parquet(writer) = target {
                writer.finish().with_context(|| unwritable(query))?;
            }
        }
        self.wait_for_network()
    }
}

fn target(query: &Query, out: Option<&Path>, inputs: &[InputSpec]) -> anyhow::Result<Target> {
    let format = match query.sink {
        Sink::File(format) => format,
        // There are no brokers here.
        Sink::Topic(_) => FileFormat::default(),
        Sink::Network(_) => return Ok(Target::Network),
    };
    let lines = Lines::new(format, &query.schema);
    let Some(dir) = out else {
        let needs_out = || {
            Usage(format!(
                "`{}` is Parquet, so it needs --out DIR",
                query.name
            ))
        };
        let file = tempfile::tempfile().context("cannot create a temporary file for the results");
        return Ok(Target::Lines(lines.ok_or_else(needs_out)?, file?));
    };
    let path = dir.join(sinks::file_name(&query.name, format));
    refuse_input(&path, inputs)?;
    let start = |mut file: File| match lines {
        Some(lines) => (file.write_all(&lines.header())).map(|()| Target::Lines(lines, file)),
        None => ParquetWriter::new(file, &query.schema).map(|file| Target::Parquet(file.into())),
    };
    let created = File::create(&path).and_then(start);
    created.with_context(|| format!("cannot write to {}", path.display()))
}

fn refuse_input(path: &Path, inputs: &[InputSpec]) -> anyhow::Result<()> {
    let Ok(target) = fs::canonicalize(path) else {
        return Ok(());
    };
    for input in inputs {
        let mut files = input.files()?.into_iter().flat_map(fs::canonicalize);
        if files.any(|file| file == target) {
            let path = path.display();
            let message = format!(
                "{path} is an input, and the results would replace it; choose another --out"
            );
            return Err(Usage(message).into());
        }
    }
    Ok(())
}

fn unwritable(query: &Query) -> String {
    format!("cannot write the results of `{}`", query.name)
}

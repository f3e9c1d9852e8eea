//! Where `run` puts each query's rows.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use fogline_operators::Batch;

use crate::cli::Usage;
use crate::cli::stop::Stop;
use fogline_connectors::{
    Access, Deliveries, DeliveryOptions, InputSpec, Lines, ParquetWriter, file_name,
};
use fogline_plan::graph::{FileFormat, Job, Query, Target};

/// Reading waits while the network sinks are this many rows behind.
const MAX_UNTAKEN_ROWS: usize = 100_000;
/// How long a stopped run still waits for them.
const STOP_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(5);

enum Output {
    Lines(Lines, File),
    Parquet(Box<ParquetWriter<File>>),
    Network,
}

/// Rows that are to be printed wait in temporary files, so that queries do not interleave and a
/// run that starts again has printed nothing.
pub struct Results<'a> {
    queries: &'a [Query],
    targets: Vec<Output>,
    out: Option<&'a Path>,
    /// The query whose header is the last one on the screen.
    printing: Option<usize>,
    network: Deliveries,
    stop: &'a Stop,
}

impl<'a> Results<'a> {
    pub fn create(
        job: &'a Job,
        out: Option<&'a Path>,
        inputs: &[InputSpec],
        access: &Access,
        stop: &'a Stop,
    ) -> anyhow::Result<Self> {
        let delivery = DeliveryOptions {
            access: access.clone(),
            dead_letter_dir: out.map(Path::to_owned),
            ..DeliveryOptions::default()
        };
        let network = Deliveries::start(job, delivery)?;
        let targets = job
            .queries()
            .iter()
            .map(|query| match network.serves(query) {
                true => Ok(Output::Network),
                false => file(query, out, inputs),
            });
        Ok(Results {
            queries: job.queries(),
            targets: targets.collect::<Result<_, _>>()?,
            out,
            printing: None,
            network,
            stop,
        })
    }

    pub fn write(&mut self, results: Vec<(usize, Batch)>) -> anyhow::Result<()> {
        for (index, batch) in results {
            let query = &self.queries[index];
            let written = match &mut self.targets[index] {
                Output::Lines(lines, file) => file.write_all(&lines.rows(&batch)),
                Output::Parquet(writer) => writer.write(&batch),
                Output::Network => {
                    self.network.send(query, &batch);
                    Ok(())
                }
            };
            written.with_context(|| unwritable(query))?;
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

    /// Prints the rows that are waiting, if any are meant for the screen. The first call shows
    /// every query, even one that has no rows.
    pub fn publish(&mut self) -> io::Result<()> {
        if self.out.is_some() {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        let is_first = self.printing.is_none();
        for (index, (query, target)) in self.queries.iter().zip(&mut self.targets).enumerate() {
            let Output::Lines(lines, file) = target else {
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
            if let Output::Parquet(writer) = target {
                writer.finish().with_context(|| unwritable(query))?;
            }
        }
        self.wait_for_network(0)?;
        let Some(sink) = self
            .network
            .status()
            .into_iter()
            .find(|sink| sink.dead_letters > 0)
        else {
            return Ok(());
        };
        let place = match self.network.dead_letter_file(&sink.query) {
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

fn file(query: &Query, out: Option<&Path>, inputs: &[InputSpec]) -> anyhow::Result<Output> {
    let format = match query.target {
        Target::File(format) => format,
        // Only a cloud can reach it.
        Target::Connector(_) => FileFormat::default(),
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
        return Ok(Output::Lines(lines.ok_or_else(needs_out)?, file?));
    };
    let path = dir.join(file_name(&query.name, format));
    refuse_input(&path, inputs)?;
    let start = |mut file: File| match lines {
        Some(lines) => (file.write_all(&lines.header())).map(|()| Output::Lines(lines, file)),
        None => ParquetWriter::new(file, &query.schema).map(|file| Output::Parquet(file.into())),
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

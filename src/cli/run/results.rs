//! Where `run` puts each query's rows.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use anyhow::Context;
use fogline_operators::Batch;

use crate::cli::Usage;
use crate::connectors::{InputSpec, Location, csv};
use crate::graph::{Job, Query};

/// One file for each query. Rows that are to be printed wait in temporary files, so that queries
/// do not interleave and a run that starts again has printed nothing.
pub struct Results<'a> {
    queries: &'a [Query],
    files: Vec<File>,
    out: Option<&'a Path>,
    /// The query whose header is the last one on the screen.
    printing: Option<usize>,
    text: Vec<u8>,
}

impl<'a> Results<'a> {
    pub fn create(
        job: &'a Job,
        out: Option<&'a Path>,
        inputs: &[InputSpec],
    ) -> anyhow::Result<Self> {
        let create = |query| match out {
            Some(dir) => create_file(dir, query, inputs),
            None => tempfile::tempfile().context("cannot create a temporary file for the results"),
        };
        let files = job.queries().iter().map(create).collect::<Result<_, _>>()?;
        Ok(Results {
            queries: job.queries(),
            files,
            out,
            printing: None,
            text: Vec::new(),
        })
    }

    pub fn write(&mut self, results: Vec<(usize, Batch)>) -> anyhow::Result<()> {
        for (index, batch) in results {
            let query = &self.queries[index];
            self.text.clear();
            csv::write_rows(&query.schema, &batch, &mut self.text);
            self.files[index]
                .write_all(&self.text)
                .with_context(|| format!("cannot write the results of `{}`", query.name))?;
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
        for (index, (query, file)) in self.queries.iter().zip(&mut self.files).enumerate() {
            if file.stream_position()? == 0 && !is_first {
                continue;
            }
            let previous = self.printing.replace(index);
            if previous != Some(index) {
                if self.queries.len() > 1 {
                    let gap = if previous.is_some() { "\n" } else { "" };
                    writeln!(stdout, "{gap}-- {}", query.name)?;
                }
                stdout.write_all(&header(query))?;
            }
            file.rewind()?;
            io::copy(file, &mut stdout)?;
            file.rewind()?;
            file.set_len(0)?;
        }
        stdout.flush()
    }
}

fn create_file(dir: &Path, query: &Query, inputs: &[InputSpec]) -> anyhow::Result<File> {
    let path = dir.join(format!("{}.csv", query.name));
    if let Ok(target) = fs::canonicalize(&path) {
        let holds_target = |input: &Path| {
            fs::canonicalize(input)
                .is_ok_and(|input| input == target || Some(&*input) == target.parent())
        };
        if inputs
            .iter()
            .any(|input| matches!(&input.location, Location::Path(input) if holds_target(input)))
        {
            return Err(Usage(format!(
                "{} is an input, and the results would replace it; choose another --out",
                path.display()
            ))
            .into());
        }
    }
    let created =
        File::create(&path).and_then(|mut file| file.write_all(&header(query)).map(|()| file));
    created.with_context(|| format!("cannot write to {}", path.display()))
}

fn header(query: &Query) -> Vec<u8> {
    let mut text = Vec::new();
    csv::write_header(&query.schema, &mut text);
    text
}

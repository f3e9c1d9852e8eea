//! One query's results in `run`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use fogline_base::spans::Span;
use fogline_operators::Batch;
use tempfile::TempDir;

use super::folder::Folder;
use super::scratch::temporary_journal;
use crate::cli::Usage;
use crate::node::journal::JournalWriter;
use crate::node::results::text::TextFile;
use crate::node::results::{Changes, revisions, standing, tables, whole};
use fogline_connectors::{
    Deliveries, InputSpec, Lines, ParquetWriter, Position, file_name, is_table,
};
use fogline_plan::graph::options::CORRECTIONS;
use fogline_plan::graph::{self, Corrections, FileFormat};
use fogline_store::{FileDisk, Outbox, StoreError};

/// What corrections need, if there can be any.
pub type Correcting<'a> = Option<(&'a mut JournalWriter<FileDisk>, &'a mut Outbox<FileDisk>)>;

pub enum Output {
    /// Rows that are to be printed wait in a temporary file.
    Lines(Lines, File),
    /// With its name in the outbox.
    Corrected(Lines, String),
    /// If its rows can be replaced, they wait until the end in a journal that is never trimmed.
    Parquet(
        Box<ParquetWriter<File>>,
        Option<Box<(JournalWriter<FileDisk>, TempDir)>>,
    ),
    /// A live table's file, with its name in the outbox.
    Whole(FileFormat, String),
    Partitioned(Box<Folder>),
    Messages,
    Table(Position),
}

pub struct Target {
    pub changes: Changes,
    pub output: Output,
    /// Whether every row has its window, its revision and the kind of change.
    is_marked: bool,
    revision: u64,
}

impl Target {
    fn new(changes: Changes, output: Output, is_marked: bool) -> Self {
        Target {
            changes,
            output,
            is_marked,
            revision: 0,
        }
    }

    pub fn network(changes: Changes) -> Self {
        let output = match is_table(&changes.query) {
            true => Output::Table(Position::of_new_writer()),
            false => Output::Messages,
        };
        Target::new(changes, output, false)
    }

    pub fn file(
        changes: Changes,
        out: Option<&Path>,
        inputs: &[InputSpec],
        is_live: bool,
        outbox: Option<&mut Outbox<FileDisk>>,
    ) -> anyhow::Result<Self> {
        let (query, is_corrected) = (&changes.query, changes.stream.is_some());
        let format = match query.target {
            graph::Target::File(format) => format,
            // Only a node can reach it.
            graph::Target::Connector(_) => FileFormat::default(),
        };
        if let Some(out) = out.filter(|_| query.is_partitioned()) {
            let folder = Folder::create(changes.clone(), format, out, inputs, is_live)?;
            return Ok(Target::new(
                changes,
                Output::Partitioned(folder.into()),
                false,
            ));
        }
        // What has been printed cannot be taken back.
        let is_marked = CORRECTIONS.read(&query.options) == Some(Corrections::Append)
            || is_corrected && is_live && out.is_none();
        let schema = match is_marked {
            true => revisions::schema(&query.schema),
            false => query.schema.clone(),
        };
        let (lines, name) = (Lines::new(format, &schema), file_name(&query.name, format));
        let file = match out.map(|dir| dir.join(&name)) {
            Some(path) => {
                refuse_inputs(std::slice::from_ref(&path), inputs)?;
                File::create(&path)
                    .with_context(|| format!("cannot write to {}", path.display()))?
            }
            None if lines.is_none() => {
                let mistake = format!("`{}` is Parquet, so it needs --out DIR", query.name);
                return Err(Usage(mistake).into());
            }
            None => {
                tempfile::tempfile().context("cannot create a temporary file for the results")?
            }
        };
        let output = match (lines, outbox.filter(|_| is_corrected && !is_marked)) {
            (_, Some(outbox)) if query.is_live_table => {
                outbox.begin(&name, &whole::contents(format, &changes))?;
                commit(outbox)?;
                Output::Whole(format, name)
            }
            (None, outbox) => {
                let waiting = outbox.map(|_| temporary_journal()).transpose()?;
                let waiting = waiting.map(|(journal, _, folder)| Box::new((journal, folder)));
                Output::Parquet(ParquetWriter::new(file, &schema)?.into(), waiting)
            }
            (Some(lines), Some(outbox)) => {
                let header = out.map(|_| lines.header());
                outbox.begin(&name, &header.unwrap_or_default())?;
                commit(outbox)?;
                Output::Corrected(lines, name)
            }
            (Some(lines), None) => {
                out.map_or(Ok(()), |_| (&file).write_all(&lines.header()))?;
                Output::Lines(lines, file)
            }
        };
        Ok(Target::new(changes, output, is_marked))
    }

    /// Passes on the changes that it has been given.
    pub fn write(
        &mut self,
        correcting: Correcting,
        network: &mut Deliveries,
    ) -> anyhow::Result<()> {
        let (changes, query) = (&self.changes, &self.changes.query);
        let corrections = match (correcting, &mut self.output) {
            (correcting, Output::Partitioned(folder)) => {
                return folder.add(changes, correcting.map(|(journal, _)| journal));
            }
            (_, Output::Parquet(_, Some(waiting))) => {
                revisions::corrections(&mut waiting.0, changes, &mut self.revision)?;
                return Ok(());
            }
            (Some((_, outbox)), Output::Whole(format, name)) => {
                if !changes.replaced.is_empty() {
                    outbox.replace(name, whole::contents(*format, changes).into());
                }
                return commit(outbox);
            }
            (Some((journal, outbox)), Output::Corrected(lines, name)) => {
                TextFile {
                    name,
                    lines,
                    outbox,
                    journal,
                }
                .stage(changes)?;
                return commit(outbox);
            }
            (_, Output::Table(_)) if tables::replaces_rows(query) => Vec::new(),
            (Some((journal, _)), _) => {
                revisions::corrections(journal, changes, &mut self.revision)?
            }
            (None, _) => Vec::new(),
        };
        let first = |rows: &Batch| match self.is_marked {
            true => revisions::inserts(rows),
            false => rows.columns_from(1),
        };
        let firsts = changes.appended.iter().map(first);
        match &mut self.output {
            Output::Messages => {
                (changes.appended.iter())
                    .for_each(|rows| network.send(&query.name, &query.schema, rows));
                if !corrections.is_empty() {
                    let (mut sinks, schema) = (network.barrier(), revisions::schema(&query.schema));
                    (corrections.iter()).for_each(|rows| sinks.correct(&query.name, &schema, rows));
                }
            }
            Output::Table(position) => network
                .send_to_table(&query.name, tables::change(position, changes, &corrections))?,
            Output::Lines(lines, file) => (firsts.chain(corrections))
                .try_for_each(|rows| file.write_all(&lines.rows(&rows)))?,
            Output::Parquet(writer, _) => {
                (firsts.chain(corrections)).try_for_each(|rows| writer.write(&rows))?
            }
            Output::Corrected(..) | Output::Whole(..) | Output::Partitioned(_) => {}
        }
        Ok(())
    }

    pub fn finish(self, journal: Option<&mut JournalWriter<FileDisk>>) -> anyhow::Result<()> {
        let (mut writer, waiting) = match self.output {
            Output::Parquet(writer, waiting) => (writer, waiting),
            Output::Partitioned(mut folder) => return folder.write(journal),
            _ => return Ok(()),
        };
        if let Some((mut waiting, stream)) = waiting.zip(self.changes.stream) {
            let path = waiting.1.path().to_owned();
            let unwritten = |cause| StoreError::io("write out", path.clone(), cause);
            let write = |rows: Batch| writer.write(&rows.columns_from(1)).map_err(unwritten);
            standing::read_table(
                &mut waiting.0,
                stream,
                &Span::through(i64::MAX).into(),
                write,
            )?;
        }
        Ok(writer.finish().map(drop)?)
    }
}

pub fn commit(outbox: &mut Outbox<FileDisk>) -> anyhow::Result<()> {
    outbox.state();
    Ok(outbox.commit()?)
}

pub fn refuse_inputs(results: &[PathBuf], inputs: &[InputSpec]) -> anyhow::Result<()> {
    let results = BTreeMap::from_iter(
        (results.iter()).filter_map(|path| Some((fs::canonicalize(path).ok()?, path))),
    );
    for input in inputs.iter().filter(|_| !results.is_empty()) {
        let mut files = input.files()?.into_iter().flat_map(fs::canonicalize);
        if let Some(path) = files.find_map(|file| results.get(&file)) {
            let path = path.display();
            let message = format!(
                "{path} is an input, and the results would replace it; choose another --out"
            );
            return Err(Usage(message).into());
        }
    }
    Ok(())
}

//! The folder of a query with `partition_by`, which `run` writes as a cloud would.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::Context;
use fogline_connectors::{InputSpec, file_name};
use fogline_operators::Batch;
use fogline_plan::engine::Change;
use fogline_plan::graph::FileFormat;
use fogline_store::{FileDisk, hive};
use tempfile::TempDir;

use super::scratch::Scratch;
use super::target::{commit, refuse_inputs};
use crate::node::cloud::result_files::{ResultFiles, Staged};
use crate::node::journal::JournalWriter;
use crate::node::results::parts::{self, Parts};
use crate::node::results::{Changes, layout};

/// Rows wait until there are this many bytes of them, so that a file gets many at a time.
const MAX_WAITING_BYTES: usize = 16_000_000;

pub struct Folder {
    files: ResultFiles<FileDisk>,
    waiting: Changes,
    waiting_bytes: usize,
    /// Whether each change is written at once.
    is_prompt: bool,
    /// It stands in for the run's journal, if that has none.
    journal: JournalWriter<FileDisk>,
    _scratch: TempDir,
}

impl Folder {
    /// Removes the files of an earlier run, and leaves all others.
    pub fn create(
        waiting: Changes,
        format: FileFormat,
        out: &Path,
        inputs: &[InputSpec],
        is_live: bool,
    ) -> anyhow::Result<Self> {
        let query = &waiting.query;
        let (path, whole) = (out.join(&query.name), file_name(&query.name, format));
        let unwritable = || format!("cannot write to {}", path.display());
        let is_own = |name: &str| {
            let is_part =
                format == FileFormat::Parquet && parts::number(&query.name, name).is_some();
            is_part || name == whole || name == hive::VALUE_FILE
        };
        let mut earlier = Earlier::default();
        fs::create_dir_all(&path).with_context(unwritable)?;
        earlier
            .find(&path, false, &is_own)
            .with_context(unwritable)?;
        refuse_inputs(&earlier.files, inputs)?;
        earlier.remove().with_context(unwritable)?;

        let mut scratch = Scratch::create(Some(out), is_live)?;
        scratch.outbox.adopt_folder(&layout::folder(query));
        Ok(Folder {
            files: ResultFiles {
                outbox: scratch.outbox,
                parts: Parts::new(FileDisk::public(out)?, [(query.name.clone(), 0)].into()),
                revisions: Default::default(),
                tables: Default::default(),
                digests: Default::default(),
            },
            // Each write would make more Parquet parts.
            is_prompt: is_live && (format != FileFormat::Parquet || query.is_live_table),
            waiting,
            waiting_bytes: 0,
            journal: scratch.journal,
            _scratch: scratch.folder,
        })
    }

    pub fn add(
        &mut self,
        changes: &Changes,
        journal: Option<&mut JournalWriter<FileDisk>>,
    ) -> anyhow::Result<()> {
        let rows = changes.appended.iter().chain(&changes.replacement);
        self.waiting_bytes += rows.map(Batch::bytes).sum::<usize>();
        self.waiting.appended.extend_from_slice(&changes.appended);
        if !changes.replaced.is_empty() {
            let (spans, rows) = (changes.replaced.clone(), changes.replacement.clone());
            self.waiting.add(Change::Replace(spans, rows));
        }
        match self.is_prompt || self.waiting_bytes >= MAX_WAITING_BYTES {
            true => self.write(journal),
            false => Ok(()),
        }
    }

    /// Writes all that waits.
    pub fn write(&mut self, journal: Option<&mut JournalWriter<FileDisk>>) -> anyhow::Result<()> {
        let journal = journal.unwrap_or(&mut self.journal);
        (self.files).stage_changes(journal, &self.waiting, &mut Staged::default())?;
        self.waiting.clear();
        self.waiting_bytes = 0;
        commit(&mut self.files.outbox)
    }
}

/// What an earlier run has left.
#[derive(Default)]
struct Earlier {
    files: Vec<PathBuf>,
    /// Each comes after those in it.
    partitions: Vec<PathBuf>,
}

impl Earlier {
    fn find(
        &mut self,
        folder: &Path,
        is_partition: bool,
        is_own: &dyn Fn(&str) -> bool,
    ) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (path, is_folder) = (entry.path(), entry.file_type()?.is_dir());
            let name = entry.file_name().to_string_lossy().into_owned();
            if is_folder && name.contains('=') {
                self.find(&path, true, is_own)?;
                self.partitions.push(path);
            } else if !is_folder && is_partition && is_own(&name) {
                self.files.push(path);
            }
        }
        Ok(())
    }

    fn remove(self) -> io::Result<()> {
        self.files.iter().try_for_each(fs::remove_file)?;
        self.partitions
            .iter()
            .try_for_each(|folder| match fs::remove_dir(folder) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
                removed => removed,
            })
    }
}

//! Stages a checkpoint's changes for each query's target.

use std::collections::{BTreeMap, BTreeSet};

use fogline_base::segment::Stream;
use fogline_connectors::{Lines, Piece, file_name, is_table};
use fogline_operators::{Batch, Schema};
use fogline_plan::graph::{Corrections, FileFormat, Job, Query, Target};
use fogline_store::{Disk, Outbox, StoreError};

use crate::node::journal::JournalWriter;
use crate::node::results::layout;
use crate::node::results::partitions::Partitions;
use crate::node::results::parts::{self, Parts};
use crate::node::results::tables::{self, Tables};
use crate::node::results::text::TextFile;
use crate::node::results::{Changes, Results, late, revisions, whole};

pub struct ResultFiles<D> {
    pub outbox: Outbox<D>,
    pub parts: Parts<D>,
    /// By query, the last revision of those whose corrections are appended.
    pub revisions: BTreeMap<String, u64>,
    pub tables: Tables,
    /// By its stream, the digest of each live table that has last replaced its target's rows.
    pub digests: BTreeMap<Stream, u64>,
}

/// What staging has found.
#[derive(Default)]
pub struct Staged {
    /// The queries whose earlier results have changed.
    pub corrected: Vec<String>,
    /// The corrections for network sinks, each after the name of its query.
    pub messages: Vec<(String, Schema, Batch)>,
    /// By query, the changes to tables in other systems. They leave once the checkpoint is saved.
    pub table_changes: Vec<(String, Vec<Piece>)>,
    /// The queries that had such changes in the checkpoint before.
    pub earlier_tables: Vec<String>,
    /// By query, the rows that a hand-off has had to set aside.
    pub set_aside: BTreeMap<String, u64>,
}

impl<D: Disk + Clone> ResultFiles<D> {
    pub fn stage(
        &mut self,
        journal: &mut JournalWriter<D>,
        job: &Job,
        results: &Results,
    ) -> Result<Staged, StoreError> {
        let Results { changes, fresh, .. } = results;
        // A query that has been cancelled keeps its file until its last rows are in it.
        let going_on = job
            .queries()
            .iter()
            .filter(|query| !fresh.contains(&query.name));
        let with_rows = changes.values().map(|changes| &changes.query);
        let kept: BTreeSet<_> = going_on.chain(with_rows).filter_map(lasting_file).collect();
        let known: Vec<_> = self.outbox.files().map(str::to_owned).collect();
        for file in known
            .iter()
            .filter(|file| !kept.contains(*file) && *file != late::FILE)
        {
            self.outbox.forget(file);
        }
        let mut staged = Staged::default();
        for changes in changes.values() {
            let query = &changes.query;
            if self.stage_changes(journal, changes, &mut staged)? && !query.is_live_table {
                staged.corrected.push(query.name.clone());
            }
            match query.target {
                _ if !fresh.contains(&query.name) => {}
                Target::File(FileFormat::Parquet) if !query.is_partitioned() => {
                    self.parts.set_aside(&mut self.outbox, query)?
                }
                _ => self.outbox.set_aside(lasting_file(query).as_slice())?,
            }
        }
        self.tables.change_job(job, &results.reset);
        for query in job.queries() {
            self.append(query, &[])?;
        }
        self.list_late(&results.late).map(|()| staged)
    }

    pub fn list_late(&mut self, lines: &[u8]) -> Result<(), StoreError> {
        if !lines.is_empty() {
            self.outbox.begin(late::FILE, late::HEADER)?;
            self.outbox.stage(late::FILE, lines);
        }
        Ok(())
    }

    /// Says whether earlier results have changed.
    pub fn stage_changes(
        &mut self,
        journal: &mut JournalWriter<D>,
        changes: &Changes,
        staged: &mut Staged,
    ) -> Result<bool, StoreError> {
        let query = &changes.query;
        let replaces_file =
            matches!(query.target, Target::File(_)) && query.corrections() == Corrections::Replace;
        if let Some(stream) = changes.stream.filter(|_| query.is_live_table) {
            // Partitions go by the journal's log, which only a refresh can start afresh.
            let is_replaced =
                replaces_file && !query.is_partitioned() || tables::replaces_rows(query);
            let mut is_same = |digest| self.digests.insert(stream, digest) == Some(digest);
            if changes.replaced.is_empty() || is_replaced && is_same(changes.digest()) {
                return Ok(false);
            }
        }
        if let (Target::File(format), true) = (&query.target, replaces_file) {
            self.append(query, &[])?;
            let is_whole = query.is_live_table && changes.stream.is_some();
            if query.is_partitioned() && (is_whole || *format != FileFormat::Parquet) {
                return Partitions::new(query, *format, &mut self.outbox).stage(journal, changes);
            }
            if let Some(file) = lasting_file(query).filter(|_| is_whole) {
                self.outbox
                    .replace(&file, whole::contents(*format, changes).into());
                return Ok(true);
            }
            let Some(lines) = Lines::new(*format, &query.schema) else {
                return self.parts.stage(&mut self.outbox, journal, changes);
            };
            let mut file = TextFile {
                name: &file_name(&query.name, *format),
                lines: &lines,
                outbox: &mut self.outbox,
                journal,
            };
            return file.stage(changes);
        }
        if tables::replaces_rows(query) {
            let pieces = self.tables.stage(changes, &[]);
            staged.table_changes.push((query.name.clone(), pieces));
            return Ok(!changes.replaced.is_empty());
        }
        let revision = self.revisions.entry(query.name.clone()).or_default();
        let before = *revision;
        let corrections = revisions::corrections(journal, changes, revision)?;
        let is_corrected = *revision > before;
        if let Target::File(_) = query.target {
            let inserts = changes.appended.iter().map(revisions::inserts);
            self.append(query, &Vec::from_iter(inserts.chain(corrections)))?;
        } else if is_table(query) {
            let pieces = self.tables.stage(changes, &corrections);
            staged.table_changes.push((query.name.clone(), pieces));
        } else {
            let message = |rows| (query.name.clone(), revisions::schema(&query.schema), rows);
            staged.messages.extend(corrections.into_iter().map(message));
        }
        Ok(is_corrected)
    }

    /// Begins the query's file if need be. The rows have the file's columns.
    fn append(&mut self, query: &Query, batches: &[Batch]) -> Result<(), StoreError> {
        let Target::File(format) = query.target else {
            return Ok(());
        };
        let schema = match query.corrections() {
            Corrections::Replace => query.schema.clone(),
            Corrections::Append => revisions::schema(&query.schema),
        };
        let query = &Query {
            schema,
            ..query.clone()
        };
        if query.is_partitioned() {
            self.outbox.begin_folder(&layout::folder(query))?;
        }
        let Some(lines) = Lines::new(format, &query.schema) else {
            return self
                .parts
                .append(&mut self.outbox, query, batches)
                .map(drop);
        };
        if query.is_partitioned() {
            return Partitions::new(query, format, &mut self.outbox).edit(&[], batches);
        }
        let file = file_name(&query.name, format);
        self.outbox.begin(&file, &lines.header())?;
        for batch in batches {
            self.outbox.stage(&file, &lines.rows(batch));
        }
        Ok(())
    }
}

/// The file or folder by which the outbox knows `query` from one checkpoint to the next.
fn lasting_file(query: &Query) -> Option<String> {
    match query.target {
        _ if query.is_partitioned() => Some(layout::folder(query)),
        Target::File(FileFormat::Parquet) => Some(parts::first(&query.name)),
        Target::File(format) => Some(file_name(&query.name, format)),
        Target::Connector(_) => None,
    }
}

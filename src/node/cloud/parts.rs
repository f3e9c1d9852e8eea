//! Parquet results. A Parquet file cannot be appended to, so each checkpoint's rows make a new one.

use std::collections::BTreeMap;

use fogline_operators::Batch;

use fogline_connectors::{ParquetWriter, file_name};
use fogline_plan::graph::{FileFormat, Query};
use fogline_store::{Disk, Outbox, StoreError};

/// The file without rows, which gives readers the columns from the start. The outbox keeps it for
/// as long as the query's parts are to be kept.
pub fn first(query: &str) -> String {
    name(query, 0)
}

fn name(query: &str, part: u64) -> String {
    file_name(&format!("{query}.{part:08}"), FileFormat::Parquet)
}

pub struct Parts<D> {
    out: D,
    /// The number of each query's last part. The folder cannot tell, since parts get moved away.
    pub last: BTreeMap<String, u64>,
}

impl<D: Disk> Parts<D> {
    pub fn new(out: D, last: BTreeMap<String, u64>) -> Self {
        Parts { out, last }
    }

    /// Unless `outbox` knows the query, moves aside the parts of any namesake before it.
    fn begin(&mut self, outbox: &mut Outbox<D>, query: &Query) -> Result<(), StoreError> {
        let first = first(&query.name);
        if outbox.files().any(|file| file == first) {
            return Ok(());
        }
        self.set_aside(outbox, query)?;
        outbox.begin(&first, &encode(query, &[]))
    }

    /// Moves aside every part so far, and numbers the next ones afresh.
    pub fn set_aside(&mut self, outbox: &mut Outbox<D>, query: &Query) -> Result<(), StoreError> {
        let mut parts = self.list(&query.name)?;
        // These two may be staged, and not in the folder yet.
        parts.extend(
            [0].into_iter()
                .chain(self.last.insert(query.name.clone(), 0)),
        );
        let files: Vec<_> = parts.iter().map(|&part| name(&query.name, part)).collect();
        outbox.set_aside(&files)
    }

    pub fn stage(
        &mut self,
        outbox: &mut Outbox<D>,
        query: &Query,
        batches: &[Batch],
    ) -> Result<(), StoreError> {
        self.begin(outbox, query)?;
        if batches.iter().all(Batch::is_empty) {
            return Ok(());
        }
        let last = match self.last.get(&query.name) {
            Some(&last) => last,
            None => self.list(&query.name)?.into_iter().max().unwrap_or(0),
        };
        let part = last.saturating_add(1);
        self.last.insert(query.name.clone(), part);
        let file = name(&query.name, part);
        outbox.begin(&file, &encode(query, batches))
    }

    fn list(&mut self, query: &str) -> Result<Vec<u64>, StoreError> {
        let number = |file: String| {
            let part = file.split('.').nth(1)?.parse().ok()?;
            (file == name(query, part)).then_some(part)
        };
        Ok(self.out.list()?.into_iter().filter_map(number).collect())
    }
}

fn encode(query: &Query, batches: &[Batch]) -> Vec<u8> {
    let write = || {
        let mut writer = ParquetWriter::new(Vec::new(), &query.schema)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish()
    };
    write().expect("the rows have the query's columns, and go to memory")
}

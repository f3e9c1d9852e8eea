//! The declarations of the tables whose batches an edge's spool may hold.
//!
//! A batch names its table only by a key, which changes with the columns. These say what each key
//! stood for, so that a batch can still be read once the job has changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tracing::warn;

use fogline_base::encoding;
use fogline_operators::{Column, Schema};
use fogline_plan::graph::{Job, Table, TableKey, TableKind};
use fogline_store::{Disk, Document, StoreError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    pub schema: Schema,
    pub event_time: Option<usize>,
}

impl Declaration {
    pub fn of(table: &Table) -> Self {
        Declaration {
            name: table.name.clone(),
            schema: table.schema.clone(),
            event_time: table.event_time,
        }
    }

    pub fn time_column(&self) -> Option<&Column> {
        self.schema.columns.get(self.event_time?)
    }
}

pub fn streams(job: &Job) -> impl Iterator<Item = &Table> {
    (job.tables().iter()).filter(|table| table.kind == TableKind::Stream)
}

#[derive(Clone, Default)]
pub struct Declarations {
    by_key: BTreeMap<TableKey, Declaration>,
    /// Of every job since the process started. A reader may still have a batch of any of them.
    of_this_run: BTreeSet<TableKey>,
    is_unsaved: bool,
}

impl Declarations {
    pub fn load(disk: &mut impl Disk) -> Result<Self, StoreError> {
        let decoded = match Document::load(disk, Document::Tables) {
            Ok(None) => Ok(BTreeMap::new()),
            Ok(Some(file)) => encoding::decode(&file.body).map_err(|error| error.to_string()),
            Err(error @ StoreError::Damaged { .. }) => Err(error.to_string()),
            Err(error) => return Err(error),
        };
        let by_key = decoded.unwrap_or_else(|why| {
            warn!("rows that were spooled before their table changed cannot be read: {why}");
            BTreeMap::new()
        });
        Ok(Declarations {
            by_key,
            ..Declarations::default()
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (TableKey, &Declaration)> {
        self.by_key.iter().map(|(&key, declared)| (key, declared))
    }

    pub fn add(&mut self, job: &Job) {
        for table in streams(job) {
            let declared = Declaration::of(table);
            self.of_this_run.insert(table.key);
            self.is_unsaved |= self.by_key.get(&table.key) != Some(&declared);
            self.by_key.insert(table.key, declared);
        }
    }

    /// For when the spool holds no batch from before the process started.
    pub fn forget_earlier_runs(&mut self) {
        self.by_key.retain(|key, _| self.of_this_run.contains(key));
    }

    /// It must succeed before a batch is spooled, and before the stored job is replaced: a spool
    /// from before there was this file has only that job to be read by.
    pub fn save(&mut self, disk: &mut impl Disk) -> Result<(), StoreError> {
        if self.is_unsaved {
            Document::save(disk, Document::Tables, &encoding::encode(&self.by_key))?;
            self.is_unsaved = false;
        }
        Ok(())
    }
}

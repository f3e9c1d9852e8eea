//! What a job reads and what it writes.

use std::collections::BTreeMap;
use std::time::Duration;

use fogline_operators::{Schema, Zone};

use super::{Target, TargetOptions, table_key};

/// Names a table on the wire and in the spool.
///
/// It is a stable hash of the table's name, columns and event time, so spooled batches stay
/// readable across every edit of the job that leaves their layout alone.
pub type TableKey = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Stream,
    /// Small and static, and known in full wherever an operator reads it.
    Lookup,
}

/// A set of further names for an input's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Tlc,
}

/// What a column holds where its input has no value for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnDefault {
    /// The time at which the row arrived, in the table's zone.
    Now,
    Null,
    /// A value of the column's type, as a cast to text spells it.
    Constant(String),
}

/// An input, as `CREATE TABLE` declares it.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: String,
    pub key: TableKey,
    pub schema: Schema,
    /// By column index. They are no part of the key, since a batch has had them applied.
    pub defaults: BTreeMap<usize, ColumnDefault>,
    /// The index of the `TIMESTAMP` column that windows and lateness go by.
    pub event_time: Option<usize>,
    pub max_delay: Duration,
    pub idle_timeout: Option<Duration>,
    /// Timestamps that carry an offset are converted to this zone.
    pub timezone: Zone,
    pub preset: Option<Preset>,
    pub kind: TableKind,
    /// The `WITH` keys that only connectors read, in lower case.
    pub options: BTreeMap<String, String>,
}

impl Table {
    /// A stream with no event time and no options.
    pub fn new(name: &str, schema: Schema) -> Table {
        Table {
            name: name.into(),
            key: table_key(name, &schema, None),
            schema,
            defaults: BTreeMap::new(),
            event_time: None,
            max_delay: Duration::ZERO,
            idle_timeout: None,
            timezone: Zone::default(),
            preset: None,
            kind: TableKind::Stream,
            options: BTreeMap::new(),
        }
    }

    pub fn set_event_time(&mut self, column: Option<usize>) {
        (self.event_time, self.key) = (column, table_key(&self.name, &self.schema, column));
    }

    /// Whether a row may get the time of its arrival as its event time.
    pub fn is_timed_by_arrival(&self) -> bool {
        (self.event_time).is_some_and(|time| self.defaults.get(&time) == Some(&ColumnDefault::Now))
    }
}

/// One `INSERT`, named by its target.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// Safe to use as a file name.
    pub name: String,
    pub schema: Schema,
    pub options: TargetOptions,
    pub target: Target,
    /// That of its timestamps, for a connector whose receiver wants instants.
    pub zone: Zone,
    /// Whether any of its results may change until the input ends, so that all of them are due then.
    pub is_live_table: bool,
    /// How stale its results may be before they are due, if they are shown early.
    pub refresh: Option<Duration>,
}

//! What a job reads and what it writes.

use std::collections::BTreeMap;
use std::time::Duration;

use fogline_operators::{Schema, Zone};

use super::{Target, TargetOptions};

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

/// An input, as `CREATE TABLE` declares it.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: String,
    pub key: TableKey,
    pub schema: Schema,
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

/// One `INSERT`, named by its target.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// Safe to use as a file name.
    pub name: String,
    pub schema: Schema,
    pub options: TargetOptions,
    pub target: Target,
}

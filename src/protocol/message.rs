//! The messages that links carry, in order and whole.
//!
//! Variants are encoded by position, so new ones go last.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::frame::Reason;
use super::progress::Position;
use crate::graph::{OpId, OpSet, TableKey};
use crate::scheduler::FogSample;

/// The most that the batches in one message may take once decoded. That keeps it within a link's
/// limit too, since no encoding is much larger than what it stands for.
pub const MAX_STEP_BYTES: usize = 24_000_000;

/// The watermark of every table that an edge feeds.
pub type Watermarks = Vec<(TableKey, i64)>;

/// An entry of [`Watermarks`] that is no table's and closes no window. It is there while a batch has
/// rows ahead of trusted time, and holds the watermark that they would give.
pub const NEWEST_ROW: TableKey = 0;

/// A fog's number for one attachment of one edge. It is never reused on an uplink.
pub type Slot = u64;

/// One batch as an edge spools and sends it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub table: TableKey,
    pub rows: u32,
    /// The batch in the `columns` format, or nothing if it has no rows.
    pub columns: Bytes,
    pub watermarks: Watermarks,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EdgeHello {
    pub name: String,
    /// Random for each process, which tells a redial from a second node with the same name.
    pub process: u64,
    /// Random for each spool: a new one is a new incarnation.
    pub spool: u64,
    /// The seq that the spool will give its next batch.
    pub next_seq: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FogHello {
    pub name: String,
    pub process: u64,
}

/// Tagged, so that a node which dials the wrong tier is told so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hello {
    Edge(EdgeHello),
    Fog(FogHello),
}

impl Hello {
    pub fn name(&self) -> &str {
        match self {
            Hello::Edge(hello) => &hello.name,
            Hello::Fog(hello) => &hello.name,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EdgeToFog {
    /// An encoded [`Record`], straight from the spool.
    Batch { seq: u64, record: Bytes },
    /// Asks that everything sent so far be checkpointed, so that the spool can be trimmed.
    Checkpoint,
    /// The edge knows that all its input is checkpointed.
    Goodbye,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FogToEdge {
    /// The cloud has every batch through `after`, and has checkpointed those through `durable`.
    Start {
        sql: String,
        after: u64,
        durable: u64,
    },
    Durable(u64),
    /// The cloud's clock, in microseconds since 1970.
    Time(i64),
    Farewell,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FogToCloud {
    Attach {
        slot: Slot,
        edge: EdgeHello,
    },
    /// Follows a flush of every partial.
    Detach(Slot),
    Step(Step),
    /// With the cloud's own copy of the partial, this state covers every step so far.
    Flush {
        partial: OpId,
        state: Option<Bytes>,
    },
    /// The cut of the steps that follow. Follows a flush of the partials that it gives up.
    Cut(OpSet),
    Checkpoint,
    Goodbye(Slot),
    Report {
        sample: FogSample,
        unusable_batches: u64,
        expression_failures: u64,
    },
}

/// An edge has reached `seq`, and this is what that batch put on the cut's arcs.
///
/// Batches that put nothing there are covered by the edge's next step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub slot: Slot,
    pub seq: u64,
    pub watermarks: Watermarks,
    pub outputs: Vec<(OpId, Bytes)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CloudToFog {
    /// Always first. The fingerprint shows that both sides planned the SQL alike.
    Welcome {
        job: JobText,
        fingerprint: u64,
    },
    Attached {
        slot: Slot,
        lanes: Vec<Position>,
        after: u64,
        durable: u64,
    },
    /// Refuses an attachment, or ends it because the edge has turned up elsewhere.
    Evict {
        slot: Slot,
        reason: Reason,
    },
    Durable {
        slot: Slot,
        seq: u64,
    },
    Farewell(Slot),
    Cut(OpSet),
    /// How often to report, and the most bytes a second to send under `--hard-cap`.
    Pace {
        period_micros: u64,
        limit: Option<f64>,
    },
    Time(i64),
}

/// A job as it is shipped and stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobText {
    pub sql: String,
    /// Each lookup table's name and its rows in the `columns` format.
    pub lookups: Vec<(String, Bytes)>,
}

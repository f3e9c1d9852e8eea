//! The messages that links carry, each in order and whole on its [stream](crate::frame::Stream).
//!
//! Variants are encoded by position, so new ones go last.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::frame::Reason;
use super::progress::Position;
use super::sample::{Sample, SampleRequest};
use super::shipped_job::ShippedJob;
use super::status::{EdgeQuery, QuotaStatus};
use fogline_plan::graph::{OpId, OpSet, TableKey};
use fogline_scheduler::FogSample;

/// The most that the batches in one message may take once decoded. That keeps it within a link's
/// limit too, since no encoding is much larger than what it stands for.
pub const MAX_STEP_BYTES: usize = 24_000_000;

/// The watermark of every table that an edge feeds.
pub type Watermarks = Vec<(TableKey, i64)>;

/// What an edge notes about a batch for the cloud. It changes no window's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// If the batch has rows ahead of trusted time, the watermark that they would give.
    pub newest_row: Option<i64>,
    /// Unless the edge had yet to hear the cloud's clock.
    pub read_at: Option<Moment>,
}

/// The cloud's clock in milliseconds. It wraps, which saves four bytes of every step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment(u32);

impl Moment {
    /// From microseconds since 1970.
    pub fn at(wall: i64) -> Self {
        Moment((wall / 1000) as u32)
    }

    /// In microseconds since 1970, if it is within 24 days of `wall`.
    pub fn near(self, wall: i64) -> i64 {
        let millis = self.0.wrapping_sub(Moment::at(wall).0).cast_signed();
        (wall / 1000 + i64::from(millis)) * 1000
    }

    /// Right for up to 24 days.
    pub fn since(self, earlier: Moment) -> Duration {
        let millis = self.0.wrapping_sub(earlier.0).cast_signed();
        Duration::from_millis(u64::try_from(millis).unwrap_or(0))
    }
}

/// A fog's number for one attachment of one edge. It is never reused by a process.
pub type Slot = u64;

/// One batch as an edge spools and sends it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub table: TableKey,
    pub rows: u32,
    /// The batch in the `columns` format, or nothing if it has no rows.
    pub columns: Bytes,
    pub watermarks: Watermarks,
    pub stamp: Stamp,
}

/// An edge's rows of all tables and of its own queries, since its process started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowTotals {
    /// Accepted, but behind the watermark when they were read.
    pub late: u64,
    pub rejected: u64,
    pub is_disk_full: bool,
    pub queries: Vec<EdgeQuery>,
    pub rejection: Rejection,
}

pub const MAX_REASON_CHARS: usize = 200;

/// Of the rows that an edge has rejected lately.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// The last one's, by the cloud's clock, in microseconds since 1970.
    pub at: Option<i64>,
    /// A link carries it only when it has changed.
    pub reason: Option<String>,
}

impl RowTotals {
    /// Takes the next totals of the same attachment.
    pub fn update(&mut self, mut next: RowTotals) {
        next.rejection.reason = next.rejection.reason.or(self.rejection.reason.take());
        *self = next;
    }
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
    /// The digests of the parts of the job that it has.
    pub parts: Vec<u64>,
}

/// Tagged, so that a node which dials the wrong tier is told so. In every version the name comes next.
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
    Batch {
        seq: u64,
        record: Bytes,
    },
    /// Asks that everything sent so far be checkpointed, so that the spool can be trimmed.
    Checkpoint,
    /// The edge knows that all its input is checkpointed.
    Goodbye,
    Totals(RowTotals),
    Sample(Sample),
}

/// An edge's control stream. While it is held back, this says how far its spool has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spooled(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FogToEdge {
    /// The cloud has every batch through `after`, and has checkpointed those through `durable`.
    Start {
        /// With only the lookup tables that its edge part reads.
        job: JobText,
        after: u64,
        durable: u64,
    },
    Durable(u64),
    Farewell,
    Sample(SampleRequest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FogToCloud {
    Attach {
        slot: Slot,
        edge: EdgeHello,
    },
    /// Follows a flush of every partial.
    Detach(Slot),
    BatchOutput(BatchOutput),
    /// With the cloud's own copy of the partial, this state covers every step so far.
    Flush {
        partial: OpId,
        state: Option<Bytes>,
    },
    /// The cut of the steps that follow. Follows a flush of the partials that it gives up.
    Cut(OpSet),
    Checkpoint,
    Goodbye(Slot),
    Totals(Slot, RowTotals),
    /// Answers a probe, if the edge is still there.
    Present(Slot),
    /// Answers so many welcomes on this link. What came before is of another job.
    Ready(u32),
    Sample(Slot, Sample),
}

/// A fog's control stream: all that it has measured since its last report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// How many welcomes it has had on this link, which says what job the sample is of.
    pub welcomes: u32,
    pub sample: FogSample,
    pub unusable_batches: u64,
    pub expression_failures: u64,
    pub quota: Option<QuotaStatus>,
}

/// Asks for the status of an edge, or without a slot of the node that hears it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scrape {
    pub slot: Option<Slot>,
    /// If not, the answer waits for a frame that leaves anyway.
    pub is_urgent: bool,
}

/// Answers a scrape, in a form that no link looks into, compressed against that node's last answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub slot: Option<Slot>,
    pub delta: Bytes,
}

/// An edge has reached `seq`, and this is what that batch put on the cut's arcs.
///
/// Batches that put nothing there are covered by the edge's next step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchOutput {
    pub slot: Slot,
    pub seq: u64,
    pub watermarks: Watermarks,
    pub stamp: Stamp,
    pub outputs: Vec<(OpId, Bytes)>,
}

impl BatchOutput {
    /// Of its outputs.
    pub fn bytes(&self) -> usize {
        self.outputs.iter().map(|(_, bytes)| bytes.len()).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CloudToFog {
    /// First, but for a term, and again whenever the job changes. The fingerprint shows that both
    /// sides planned the SQL alike.
    Welcome {
        job: ShippedJob,
        fingerprint: u64,
        cut: OpSet,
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
    /// How often to report, and the most bytes a second to send.
    Pace {
        period_micros: u64,
        limit: Option<f64>,
    },
    /// Comes just before the welcome, from a cloud that takes turns with others.
    Term(u64),
    /// For each lane, the watermark through which the cloud has closed windows.
    Closed(Vec<i64>),
    /// Another process wants this edge's name.
    Probe(Slot),
    Sample(Slot, SampleRequest),
}

/// A job as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobText {
    pub sql: String,
    /// Each lookup table's name and its rows in the `columns` format.
    pub lookups: Vec<(String, Bytes)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_subtract_across_the_wrap_and_never_below_zero() {
        let wrap = (1 << 32) * 1000 * 400;
        let (before, after) = (Moment::at(wrap - 2_000), Moment::at(wrap + 5_000));
        assert_eq!(after.since(before), Duration::from_millis(7));
        assert_eq!(before.since(after), Duration::ZERO);
    }
}

//! The arcs that leave the replicable part.

use std::time::Duration;

use super::{OpId, TableKey};

/// A stable hash of what a lane carries and who reads it, so it survives replanning.
pub type LaneId = u64;

/// An arc from the replicable part to the global part. The cloud keeps each edge's progress by lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lane {
    /// Unique in the job. Into a merge, a join or an `OVER`, it also fixes the lane's columns.
    pub id: LaneId,
    /// The same hash of its reader's [`Origin`](super::Origin).
    pub origin_id: LaneId,
    /// An operator of the replicable part.
    pub from: OpId,
    /// An operator of the global part.
    pub to: OpId,
    /// Which of the inputs of `to` it is.
    pub input: usize,
    /// The streams that feed it.
    pub tables: Vec<TableKey>,
    /// The length of a pane in microseconds, if `from` is a partial. A partial has one lane.
    pub pane: Option<i64>,
    /// The shortest `refresh` of its queries.
    pub refresh: Option<Duration>,
    /// Whether any of its queries waits for the watermark.
    pub is_timed: bool,
    /// The indexes of the queries that it feeds.
    pub queries: Vec<usize>,
}

//! How far each lane has come through one edge's batches.

use serde::{Deserialize, Serialize};

use super::message::Watermarks;
use fogline_plan::engine::for_windows;
use fogline_plan::graph::{Job, Lane};

/// The last batch of an edge that a lane has taken, and the watermark that came with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub seq: u64,
    pub watermark: i64,
}

impl Position {
    pub(crate) const START: Position = Position {
        seq: 0,
        watermark: i64::MIN,
    };
}

/// One position for each lane of the job.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress(pub Vec<Position>);

impl Progress {
    /// Lanes flush at different times, so after a replay only some of them lack a batch.
    pub fn lacks(&self, lane: usize, seq: u64) -> bool {
        self.0[lane].seq < seq
    }

    /// Every batch advances every lane, even one of another table.
    pub fn advance(&mut self, job: &Job, seq: u64, watermarks: &Watermarks) {
        for (position, lane) in self.0.iter_mut().zip(job.lanes()) {
            if position.seq < seq {
                *position = Position {
                    seq,
                    watermark: lane_watermark(lane, watermarks),
                };
            }
        }
    }
}

/// An edge that feeds none of a lane's tables does not hold it back.
pub(crate) fn lane_watermark(lane: &Lane, watermarks: &Watermarks) -> i64 {
    let fed = watermarks
        .iter()
        .filter(|(table, _)| lane.tables.contains(table));
    fed.map(|&(_, watermark)| for_windows(watermark))
        .min()
        .unwrap_or(i64::MAX)
}

/// A watermark that is a time, rather than "unset" or "ended".
pub(crate) fn as_time(watermark: i64) -> Option<i64> {
    (watermark != i64::MIN && for_windows(watermark) != i64::MAX).then_some(watermark)
}

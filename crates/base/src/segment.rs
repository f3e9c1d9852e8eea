//! What is known of a segment of a journal without reading it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::spans::Spans;

/// Names the records of one origin in a journal. A number is never used for another.
pub type Stream = u64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub number: u64,
    /// Of its last record.
    pub position: u64,
    /// Of its two files: the rows that came in, and what is kept of the results.
    pub bytes: [u64; 2],
    /// When it got its first and its last record, in microseconds since 1970.
    pub begun: i64,
    pub written: i64,
    /// These hold at least the times of each stream's records.
    pub times: BTreeMap<Stream, Spans>,
}

impl Segment {
    pub fn size(&self) -> u64 {
        self.bytes[0].saturating_add(self.bytes[1])
    }
}

//! What the nodes measure and hand to the scheduler.

use serde::{Deserialize, Serialize};

/// What one half of a fog's copy saw of one operator since its last sample.
/// All zero if the other half ran it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpSample {
    pub rows_in: u64,
    pub rows_out: u64,
    /// The output as it would be on the wire, whether or not it was sent.
    pub bytes_out: u64,
    /// Scaled to a machine of speed 1; see [`Capacity::speed`].
    pub cpu_micros: u64,
    /// The most memory that it held.
    pub state_bytes: u64,
    /// How often a partial flushed.
    pub flushes: u64,
    /// What a partial would put on the wire if it flushed now.
    pub pending_bytes: u64,
}

/// One half's measurements since its last sample.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HalfSample {
    pub span_micros: u64,
    /// One for each operator of the replicable part. Only the fog's half measures the sources.
    pub ops: Vec<OpSample>,
}

/// What a fog can spend on operators: its budget, less what other programs leave no room for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub cores: f32,
    pub memory_bytes: u64,
    /// How fast one of its cores runs a fixed piece of work, against a reference of 1.
    pub speed: f32,
}

/// A fog's report, sent once a period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FogSample {
    pub half: HalfSample,
    pub capacity: Capacity,
    /// Bytes for the cloud that are queued on the fog or still on their way.
    pub backlog_bytes: u64,
    /// The part of the sources' `bytes_out` that edges had spooled before they attached.
    pub replayed_bytes: u64,
}

/// What the cloud received from one fog since the last round.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UplinkSample {
    /// Everything, framing included: this fog's share of B.
    pub bytes: u64,
    /// The part that was operators' output.
    pub payload_bytes: u64,
}

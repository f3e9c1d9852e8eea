//! What the nodes measure and hand to the scheduler.

use serde::{Deserialize, Serialize};

/// What one half of a fog's copy saw of one operator since its last sample.
/// All zero if the other half ran it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpSample {
    pub rows_in: u64,
    pub rows_out: u64,
    /// Those of its outputs that had rows. Each would be a message on the wire.
    pub batches_out: u64,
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

impl HalfSample {
    /// Adds the sample that came after this one.
    pub fn merge(&mut self, later: &HalfSample) {
        self.span_micros += later.span_micros;
        self.ops.resize(later.ops.len(), OpSample::default());
        for (own, later) in self.ops.iter_mut().zip(&later.ops) {
            *own = OpSample {
                rows_in: own.rows_in + later.rows_in,
                rows_out: own.rows_out + later.rows_out,
                batches_out: own.batches_out + later.batches_out,
                bytes_out: own.bytes_out + later.bytes_out,
                cpu_micros: own.cpu_micros + later.cpu_micros,
                state_bytes: own.state_bytes.max(later.state_bytes),
                flushes: own.flushes + later.flushes,
                pending_bytes: later.pending_bytes,
            };
        }
    }
}

/// What a fog can spend on operators: its budget, less what other programs leave no room for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub cores: f32,
    pub memory_bytes: u64,
    /// How fast one of its cores runs a fixed piece of work, against a reference of 1.
    pub speed: f32,
}

/// What a fog has measured since its last report, which on a quiet link may be minutes ago.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FogSample {
    pub half: HalfSample,
    pub capacity: Capacity,
    /// Bytes of rows that are queued on the fog or still on their way.
    pub backlog_bytes: u64,
    /// Bytes of topics that are queued. No cut changes those.
    pub topic_backlog_bytes: u64,
    /// Whether they come faster than they leave.
    pub topics_fall_behind: bool,
    pub arrivals: Arrivals,
    /// What a frame costs on its uplink besides its messages, headers included.
    pub frame_bytes: u32,
}

/// Counts of batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    /// That reached the fog. It is more than the next during a replay, and less under push-back.
    pub received: u64,
    /// That its edges took in.
    pub spooled: u64,
    /// How often any came. Those that come together can share a frame.
    pub bursts: u64,
}

/// What the cloud received from one fog since the last round.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UplinkSample {
    /// Everything, with framing and TCP/IP headers: this fog's share of B.
    pub bytes: u64,
    /// The part that was there to carry operators' output.
    pub row_bytes: u64,
}

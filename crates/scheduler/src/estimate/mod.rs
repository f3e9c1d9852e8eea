//! Turns one fog's samples into its profile.
//!
//! Traffic changes quickly, and what an operator does to a row changes slowly. So only the sources'
//! rates are followed closely. Everything else is a figure per row, averaged for longer over both
//! halves, and multiplied out when a profile is asked for. A move therefore disturbs no estimate,
//! and the halves' samples need not cover the same stretch of time.

mod operator;
mod rate;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::operator::{Half, OperatorMeter};
use self::rate::Rate;
use super::profile::CEILING;
use super::{Capacity, FogSample, HalfSample, Load, OpSample, Overhead, Profile, UplinkSample};
use fogline_plan::graph::{OpId, Replicable, ReplicableRole};

/// The weight of one period in the average of the overhead.
const OVERHEAD_GAIN: f64 = 0.3;
/// Stands in for a capacity of nothing, so that any work at all exceeds it.
const NO_CAPACITY: f64 = 1e-12;
/// What a step or a flush takes besides its columns.
const MESSAGE_BYTES: f64 = 30.0;
/// So many bytes that wait for the uplink are worth a move on a guess, and a new link.
pub const LONG_BACKLOG: u64 = 20_000;
/// The part of its input that an operator without figures is then taken to send.
const HOPED_FOR: f64 = 0.2;
/// The frames of a move: the order, the fog's mark in its stream, and the answer to that.
const MOVE_FRAMES: f64 = 3.0;
/// TCP's acknowledgement of each.
const ACK_BYTES: f64 = 52.0;

struct Source {
    op: OpId,
    rate: Rate,
    /// Followed by itself, since the bytes of a row vary widely with the size of its batch.
    row_rate: Rate,
    /// Its bytes and rows for each batch of any table, when batches last came.
    bytes_a_batch: f64,
    rows_a_batch: f64,
}

pub struct Estimator {
    operators: Vec<OperatorMeter>,
    sources: Vec<Source>,
    /// What the messages and packets around one batch's output, and around one flush, take.
    batch_bytes: f64,
    flush_bytes: f64,
    /// The part of the input that gets past the push-back.
    served: f64,
    /// Whether rows have piled up, behind which the cloud's figures may be minutes away.
    is_urgent: bool,
    /// The last three reports' CPU in reference cores. Their median ignores another program's blip.
    cores: Option<[f64; 3]>,
    memory: f64,
    streaming_overhead: Option<f64>,
    flushing_overhead: Option<f64>,
}

impl Estimator {
    pub fn new(replicable: &Replicable) -> Self {
        let meter = |role| OperatorMeter::new(role == ReplicableRole::Partial);
        Estimator {
            operators: replicable.ops().iter().map(|op| meter(op.role)).collect(),
            sources: (0..replicable.ops().len())
                .filter(|&op| replicable.is_source(op))
                .map(|op| Source {
                    op,
                    rate: Rate::default(),
                    row_rate: Rate::default(),
                    bytes_a_batch: 0.0,
                    rows_a_batch: 0.0,
                })
                .collect(),
            batch_bytes: 0.0,
            flush_bytes: 0.0,
            served: 1.0,
            is_urgent: false,
            cores: None,
            memory: f64::INFINITY,
            streaming_overhead: None,
            flushing_overhead: None,
        }
    }

    pub fn report(&mut self, sample: &FogSample, period: Duration) {
        self.set_capacity(sample.capacity);
        self.is_urgent |= sample.backlog_bytes > LONG_BACKLOG;
        let (arrivals, frame) = (sample.arrivals, f64::from(sample.frame_bytes));
        let (received, spooled) = (arrivals.received as f64, arrivals.spooled as f64);
        if received > 0.0 {
            self.batch_bytes = MESSAGE_BYTES + frame * (arrivals.bursts as f64 / received).min(1.0);
            self.flush_bytes = MESSAGE_BYTES + frame;
        }
        if spooled > 0.0 {
            self.served = (received / spooled).min(1.0);
        }
        // Replayed batches may be far larger or smaller than those that come now.
        let is_known = self.sources.iter().any(|source| source.bytes_a_batch > 0.0);
        let is_replay = received > spooled && is_known;
        self.add_half(Half::Fog, &sample.half);

        let periods = sample.half.span_micros as f64 / period.as_micros().max(1) as f64;
        let seconds = sample.half.span_micros as f64 / 1e6;
        for index in 0..self.sources.len() {
            let op = sample.half.ops.get(self.sources[index].op);
            let bytes = op.map_or(0.0, |op| self.wire_bytes(op));
            let source = &mut self.sources[index];
            if received > 0.0 && !is_replay {
                source.bytes_a_batch = bytes / received;
                source.rows_a_batch = op.map_or(0.0, |op| op.rows_out as f64) / received;
            }
            (source.row_rate).add(source.rows_a_batch * spooled, seconds, periods);
            source
                .rate
                .add(source.bytes_a_batch * spooled, seconds, periods);
        }
    }

    /// `streams` tells whether the fog's cut sends a message for every batch.
    pub fn observe(
        &mut self,
        half: &HalfSample,
        uplink: UplinkSample,
        seconds: f64,
        streams: bool,
    ) {
        self.add_half(Half::Cloud, half);
        let overhead = uplink.bytes.saturating_sub(uplink.row_bytes) as f64 / seconds;
        let average = match streams {
            true => self.streaming_overhead.get_or_insert(overhead),
            false => self.flushing_overhead.get_or_insert(overhead),
        };
        *average += OVERHEAD_GAIN * (overhead - *average);
    }

    pub fn profile(&self, replicable: &Replicable) -> Profile {
        let mut profile = Profile::idle(replicable);
        let mut rows = vec![0.0; self.operators.len()];
        // What those rows would take in batches of the usual size.
        let mut usual = rows.clone();
        let input: f64 = self.sources.iter().map(|source| source.rate.level()).sum();
        for Source {
            op, rate, row_rate, ..
        } in &self.sources
        {
            let bytes = rate.level().min(CEILING);
            profile.loads[*op].bytes = bytes;
            rows[*op] = row_rate.level().min(CEILING);
            usual[*op] = self.operators[*op].bytes_of(rows[*op]).unwrap_or(bytes);
            let part = bytes / input.max(f64::MIN_POSITIVE);
            profile.trend += part * rate.trend();
            profile.noise += part * rate.noise();
        }

        let cores = self.cores.map_or(f64::INFINITY, median);
        for op in replicable.full_cut().iter() {
            let inputs = || replicable.ops()[op].inputs.iter();
            let rows_in: f64 = inputs().map(|&input| rows[input]).sum();
            let meter = &self.operators[op];
            let bytes_in: f64 = inputs().map(|&input| profile.loads[input].bytes).sum();
            let usual_in: f64 = inputs().map(|&input| usual[input]).sum();
            // An operator that has seen no rows is assumed to save nothing, so nothing moves for it,
            // unless there is no time to find out.
            let guess = usual_in * if self.is_urgent { HOPED_FOR } else { 1.0 };
            let (rows_out, mut bytes) = meter.output(rows_in).unwrap_or((rows_in, guess));
            usual[op] = bytes.min(CEILING);
            // Its batches grow and shrink with those of its input, so the two differ by no noise.
            if replicable.ops()[op].role != ReplicableRole::Partial && usual_in > 0.0 {
                bytes = bytes_in * (usual[op] / usual_in).min(CEILING);
            }
            rows[op] = rows_out.min(CEILING);
            profile.loads[op] = Load {
                bytes: bytes.min(CEILING),
                cpu: (meter.cores(rows_in * self.served) / cores).min(CEILING),
                memory: (meter.memory() / self.memory).min(CEILING),
            };
        }

        let streaming = self.streaming_overhead.or(self.flushing_overhead);
        let streaming = streaming.unwrap_or(0.0).min(CEILING);
        let flushing = self.flushing_overhead.unwrap_or(streaming).min(CEILING);
        profile.overhead = Overhead {
            // One of the two is always out of date, but streaming is never the cheaper.
            streaming: streaming.max(flushing),
            flushing,
        };
        let pending = self.operators.iter().map(OperatorMeter::pending_on_fog);
        let frames = MOVE_FRAMES * (self.flush_bytes + ACK_BYTES);
        profile.move_bytes = (frames + pending.sum::<f64>()).min(CEILING);
        profile
    }

    /// The partials that have yet to flush.
    pub fn unflushed(&self) -> impl Iterator<Item = OpId> {
        (0..self.operators.len()).filter(|&op| self.operators[op].is_unflushed())
    }

    fn add_half(&mut self, half: Half, sample: &HalfSample) {
        for (index, op) in sample.ops.iter().enumerate().take(self.operators.len()) {
            let bytes = self.wire_bytes(op);
            self.operators[index].add(half, op, bytes);
        }
    }

    /// For a sparse stream the messages and packets weigh more than the rows.
    fn wire_bytes(&self, op: &OpSample) -> f64 {
        op.bytes_out as f64
            + op.batches_out as f64 * self.batch_bytes
            + op.flushes as f64 * self.flush_bytes
    }

    /// The link has been reset, so what the partials held is gone.
    pub fn restart(&mut self) {
        self.operators.iter_mut().for_each(OperatorMeter::restart);
    }

    fn set_capacity(&mut self, capacity: Capacity) {
        // `max` also turns a peer's NaN into a number.
        let speed = f64::from(capacity.speed).max(0.0);
        let cores = (f64::from(capacity.cores) * speed).max(NO_CAPACITY);
        let [_, older, old] = self.cores.unwrap_or([cores; 3]);
        self.cores = Some([older, old, cores]);
        self.memory = (capacity.memory_bytes as f64).max(NO_CAPACITY);
    }
}

fn median([a, b, c]: [f64; 3]) -> f64 {
    a.min(b).max(a.max(b).min(c))
}

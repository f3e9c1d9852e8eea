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
use super::{Capacity, FogSample, HalfSample, Load, Overhead, Profile, UplinkSample};
use fogline_plan::graph::{OpId, Replicable, ReplicableRole};

/// The weight of one period in the average of the overhead.
const OVERHEAD_GAIN: f64 = 0.3;
/// Stands in for a capacity of nothing, so that any work at all exceeds it.
const NO_CAPACITY: f64 = 1e-12;

pub struct Estimator {
    operators: Vec<OperatorMeter>,
    sources: Vec<(OpId, Rate)>,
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
                .map(|op| (op, Rate::default()))
                .collect(),
            cores: None,
            memory: f64::INFINITY,
            streaming_overhead: None,
            flushing_overhead: None,
        }
    }

    pub fn report(&mut self, sample: &FogSample, period: Duration) {
        self.set_capacity(sample.capacity);
        self.add_half(Half::Fog, &sample.half);

        let bytes = |op: OpId| {
            sample
                .half
                .ops
                .get(op)
                .map_or(0.0, |op| op.bytes_out as f64)
        };
        let total: f64 = self.sources.iter().map(|&(op, _)| bytes(op)).sum();
        let live = (1.0 - sample.replayed_bytes as f64 / total.max(1.0)).max(0.0);
        let periods = sample.half.span_micros as f64 / period.as_micros().max(1) as f64;
        for (op, rate) in &mut self.sources {
            let seconds = sample.half.span_micros as f64 / 1e6;
            let mut amount = bytes(*op) * live;
            if sample.replayed_bytes > 0 {
                // Live rows wait behind a replay, so their absence says nothing.
                amount = amount.max(rate.level() * seconds);
            }
            rate.add(amount, seconds, periods);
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
        let overhead = uplink.bytes.saturating_sub(uplink.payload_bytes) as f64 / seconds;
        let average = match streams {
            true => self.streaming_overhead.get_or_insert(overhead),
            false => self.flushing_overhead.get_or_insert(overhead),
        };
        *average += OVERHEAD_GAIN * (overhead - *average);
    }

    pub fn profile(&self, replicable: &Replicable) -> Profile {
        let mut profile = Profile::idle(replicable);
        let mut rows = vec![0.0; self.operators.len()];
        let input: f64 = self.sources.iter().map(|(_, rate)| rate.level()).sum();
        for (op, rate) in &self.sources {
            let bytes = rate.level().min(CEILING);
            profile.loads[*op].bytes = bytes;
            rows[*op] = (bytes * self.operators[*op].rows_per_byte()).min(CEILING);
            let part = bytes / input.max(f64::MIN_POSITIVE);
            profile.trend += part * rate.trend();
            profile.noise += part * rate.noise();
        }

        let cores = self.cores.map_or(f64::INFINITY, median);
        for op in replicable.full_cut().iter() {
            let inputs = || replicable.ops()[op].inputs.iter();
            let rows_in: f64 = inputs().map(|&input| rows[input]).sum();
            let meter = &self.operators[op];
            // An operator that has seen no rows is assumed to save nothing, so nothing moves for it.
            let (rows_out, bytes) = meter.output(rows_in).unwrap_or_else(|| {
                let bytes_in = inputs().map(|&input| profile.loads[input].bytes).sum();
                (rows_in, bytes_in)
            });
            rows[op] = rows_out.min(CEILING);
            profile.loads[op] = Load {
                bytes: bytes.min(CEILING),
                cpu: (meter.cores(rows_in) / cores).min(CEILING),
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
        profile
    }

    fn add_half(&mut self, half: Half, sample: &HalfSample) {
        for (meter, op) in self.operators.iter_mut().zip(&sample.ops) {
            meter.add(half, op);
        }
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

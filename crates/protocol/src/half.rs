//! One half of a fog's copy of the replicable part, and the measurements that the scheduler needs
//! of it.
//!
//! The fog runs the operators in its cut and the cloud runs the rest, both with this type.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fogline_operators::Batch;

use super::columns;
use fogline_plan::engine::{EngineError, Lookups, OperatorRun, Product, Replica};
use fogline_plan::graph::{Job, OpId, OpSet, ReplicableRole};
use fogline_scheduler::{HalfSample, OpSample};

/// A partial flushes when it holds this much, which keeps the flush within one message.
pub(crate) const MAX_PARTIAL_BYTES: usize = 8_000_000;

/// Outputs that are not sent are encoded this often in each sample, to learn their size.
const PROBES: u32 = 2;

/// The CPU time that a node gives its operators before it sees to its links again. One batch may
/// take any time, and a peer that hears nothing would reset the link and replay that batch for ever.
/// While topics are relayed, their messages wait for it too.
pub(crate) fn time_slice(
    link_timeout: Duration,
    now: Duration,
    last_relayed: Option<Duration>,
) -> Duration {
    const BESIDE_TOPICS: Duration = Duration::from_millis(5);
    const TOPIC_MEMORY: Duration = Duration::from_secs(60);
    match last_relayed.is_some_and(|last| now.saturating_sub(last) < TOPIC_MEMORY) {
        true => BESIDE_TOPICS.min(link_timeout / 20),
        false => link_timeout / 20,
    }
}

/// Why [`Half::run`] returned.
pub enum Ran<B> {
    Through,
    OutOfTime,
    BrokenOff(B),
}

/// How a node measures CPU time. It is passed in because this module reads no clock.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    pub cpu_time: fn() -> Duration,
    /// This machine's speed against the reference.
    pub speed: f32,
}

/// Some operators' outputs as they go on the wire.
pub type Encoded = Vec<(OpId, Bytes)>;

#[derive(Clone, Default)]
struct Meter {
    sample: OpSample,
    cpu: Duration,
    probes: u32,
    probed_rows: u64,
    probed_bytes: u64,
    /// A partial's groups and bytes when its state was last encoded.
    last_encoded: (usize, usize),
}

pub struct Half {
    job: Arc<Job>,
    replica: Replica,
    stopwatch: Stopwatch,
    meters: Vec<Meter>,
    sampled: Duration,
}

impl Half {
    pub fn new(
        now: Duration,
        job: &Arc<Job>,
        lookups: &Lookups,
        stopwatch: Stopwatch,
    ) -> Result<Self, EngineError> {
        Ok(Half {
            job: job.clone(),
            replica: Replica::new(job.clone(), lookups)?,
            stopwatch,
            meters: vec![Meter::default(); job.replicable().ops().len()],
            sampled: now,
        })
    }

    /// One that can run this half's operators on another thread, for [`absorb`](Self::absorb).
    pub fn helper(&self) -> Result<Self, EngineError> {
        Ok(Half {
            job: self.job.clone(),
            replica: self.replica.twin()?,
            meters: vec![Meter::unprobing(); self.meters.len()],
            ..*self
        })
    }

    /// Takes over what a helper has measured.
    pub fn absorb(&mut self, helper: &mut Half) {
        for (own, other) in self.meters.iter_mut().zip(&mut helper.meters) {
            let other = std::mem::replace(other, Meter::unprobing());
            own.sample.rows_in += other.sample.rows_in;
            own.sample.rows_out += other.sample.rows_out;
            own.sample.batches_out += other.sample.batches_out;
            own.cpu += other.cpu;
            own.probed_rows += other.probed_rows;
            own.probed_bytes += other.probed_bytes;
        }
    }

    /// Queues rows that came out of `op` elsewhere for [`run`](Self::run).
    pub fn start(&mut self, op: OpId, batch: &Batch) -> Result<(), EngineError> {
        self.replica.start(op, batch)
    }

    /// Drops what was started and has not been run.
    pub fn abandon(&mut self) {
        self.replica.abandon();
    }

    /// Gives `take` each turn of the operators that `runs`, until none is left, it breaks off, or
    /// `cpu_left` is used up. Another call carries on from there. The outputs in `sent` are left to
    /// [`encode`](Self::encode).
    pub fn run<B>(
        &mut self,
        runs: impl Fn(OpId) -> bool,
        sent: &OpSet,
        cpu_left: &mut Duration,
        mut take: impl FnMut(&mut Replica, OperatorRun) -> ControlFlow<B>,
    ) -> Ran<B> {
        let cpu_time = self.stopwatch.cpu_time;
        let mut started = cpu_time();
        while let Some(turn) = self.replica.next_turn(&runs) {
            let meter = &mut self.meters[turn.op];
            meter.sample.rows_in += turn.rows_in as u64;
            let mut probed = None;
            if let Ok(Product::Rows(batches)) = &turn.product {
                let rows = batches.iter().map(Batch::rows).sum::<usize>() as u64;
                meter.sample.rows_out += rows;
                meter.sample.batches_out += u64::from(rows > 0);
                if meter.probes < PROBES && !sent.contains(turn.op) {
                    probed = Some(batches.clone());
                }
            }
            let flow = take(&mut self.replica, turn);
            let finished = cpu_time();
            let spent = finished.saturating_sub(started);
            meter.cpu += spent;
            *cpu_left = cpu_left.saturating_sub(spent);
            started = probed.map_or(finished, |batches| {
                batches.iter().for_each(|batch| drop(meter.encode(batch)));
                cpu_time()
            });
            match flow {
                ControlFlow::Break(reason) => return Ran::BrokenOff(reason),
                _ if cpu_left.is_zero() => return Ran::OutOfTime,
                _ => {}
            }
        }
        Ran::Through
    }

    /// Does `work`, and counts its time as that of `op`.
    pub fn timed<T>(&mut self, op: OpId, work: impl FnOnce(&mut Replica) -> T) -> T {
        let started = (self.stopwatch.cpu_time)();
        let outcome = work(&mut self.replica);
        self.meters[op].cpu += (self.stopwatch.cpu_time)().saturating_sub(started);
        outcome
    }

    /// An output of `op` as it goes on the wire.
    pub fn encode(&mut self, op: OpId, batch: &Batch) -> Bytes {
        self.meters[op].encode(batch)
    }

    /// Counts a batch that reached a source already encoded.
    pub(crate) fn count_input(&mut self, source: OpId, rows: u32, bytes: usize) {
        let meter = &mut self.meters[source];
        meter.sample.rows_out += u64::from(rows);
        meter.sample.batches_out += 1;
        meter.probed_rows += u64::from(rows);
        meter.probed_bytes += bytes as u64;
    }

    /// Empties a partial, and gives its state as a batch and as it would be sent.
    pub fn flush(&mut self, partial: OpId) -> Option<(Batch, Bytes)> {
        self.note_memory(partial);
        let batch = self.timed(partial, |replica| replica.flush(partial))?;
        let meter = &mut self.meters[partial];
        meter.sample.flushes += 1;
        meter.sample.rows_out += batch.rows() as u64;
        let bytes = meter.encode(&batch);
        meter.last_encoded = (batch.rows(), bytes.len());
        Some((batch, bytes))
    }

    /// Whether a partial holds a row of a window that is closed at this watermark of its lane.
    pub fn holds_rows_before(&self, partial: OpId, watermark: i64) -> bool {
        self.replica.holds_rows_before(partial, watermark)
    }

    pub fn state_bytes(&self, op: OpId) -> usize {
        self.replica.state_bytes(op)
    }

    /// What was measured since the last sample. `ops` are the operators that this half runs.
    pub(crate) fn take_sample(&mut self, now: Duration, ops: &OpSet) -> HalfSample {
        for op in ops.iter() {
            self.note_memory(op);
            if self.job.replicable().ops()[op].role == ReplicableRole::Partial {
                self.meters[op].sample.pending_bytes = self.pending_bytes(op);
            }
        }
        let speed = f64::from(self.stopwatch.speed);
        let span = now.saturating_sub(std::mem::replace(&mut self.sampled, now));
        HalfSample {
            span_micros: span.as_micros() as u64,
            ops: self
                .meters
                .iter_mut()
                .map(|meter| meter.take(speed))
                .collect(),
        }
    }

    /// Keeps the peak. A fog flushes at its memory budget, so what is left would always seem to fit.
    fn note_memory(&mut self, op: OpId) {
        let peak = &mut self.meters[op].sample.state_bytes;
        *peak = (*peak).max(self.replica.state_bytes(op) as u64);
    }

    /// Encoding a large state every period would be dear, so its size is scaled from the last
    /// encoding until the groups have doubled.
    fn pending_bytes(&mut self, partial: OpId) -> u64 {
        let groups = self.replica.groups(partial);
        let last = &mut self.meters[partial].last_encoded;
        if groups > 2 * last.0
            && let Some(batch) = self.replica.peek(partial)
        {
            *last = (batch.rows(), columns::encode(&batch).len());
        }
        (groups as u64 * last.1 as u64)
            .checked_div(last.0 as u64)
            .unwrap_or(0)
    }
}

impl Meter {
    fn unprobing() -> Self {
        Meter {
            probes: PROBES,
            ..Meter::default()
        }
    }

    fn encode(&mut self, batch: &Batch) -> Bytes {
        let bytes = columns::encode(batch);
        self.probes += 1;
        self.probed_rows += batch.rows() as u64;
        self.probed_bytes += bytes.len() as u64;
        bytes.into()
    }

    fn take(&mut self, speed: f64) -> OpSample {
        let next = Meter {
            last_encoded: self.last_encoded,
            ..Meter::default()
        };
        let Meter {
            sample,
            cpu,
            probed_rows,
            probed_bytes,
            ..
        } = std::mem::replace(self, next);
        let bytes_a_row = probed_bytes as f64 / probed_rows.max(1) as f64;
        OpSample {
            bytes_out: (sample.rows_out as f64 * bytes_a_row).round() as u64,
            cpu_micros: (cpu.as_secs_f64() * 1e6 * speed).round() as u64,
            ..sample
        }
    }
}

/// The one lane that `op` feeds, if it is a partial.
pub(crate) fn partial_lane(job: &Job, op: OpId) -> Option<usize> {
    job.lanes()
        .iter()
        .position(|lane| lane.from == op && lane.pane.is_some())
}

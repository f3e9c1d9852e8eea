//! What one operator does to a row, as measured by whichever half ran it.

use crate::OpSample;

/// The weight that history keeps when a cycle ends: for output, CPU time and peak memory.
/// CPU time is the noisiest, and a peak that a sample happened to miss must not be forgotten.
const OUTPUT_KEPT: f64 = 0.8;
const CPU_KEPT: f64 = 0.9;
const PEAK_KEPT: f64 = 0.97;

#[derive(Clone, Copy, Debug)]
pub enum Half {
    Fog,
    Cloud,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    rows_in: f64,
    rows_out: f64,
    bytes: f64,
}

impl Totals {
    fn after(self, older: Totals, kept: f64) -> Totals {
        Totals {
            rows_in: self.rows_in + older.rows_in * kept,
            rows_out: self.rows_out + older.rows_out * kept,
            bytes: self.bytes.max(0.0) + older.bytes * kept,
        }
    }
}

/// Averages over whole cycles. A partial's cycle ends with a flush, any other's with each sample.
///
/// A partial's state grows fast after a flush and slowly once most keys have been seen, so any
/// stretch other than a whole cycle would make its rate swing.
#[derive(Clone, Debug, Default)]
pub struct OperatorMeter {
    is_partial: bool,
    ended: Totals,
    open: Totals,
    /// Each half's unflushed bytes at its last sample.
    pending: [f64; 2],
    cpu_seconds: f64,
    cpu_rows: f64,
    peak_memory: f64,
}

impl OperatorMeter {
    pub fn new(is_partial: bool) -> Self {
        OperatorMeter {
            is_partial,
            ..OperatorMeter::default()
        }
    }

    /// The open cycle stays, since it may be all that is known of a long window.
    pub fn restart(&mut self) {
        self.pending = Default::default();
    }

    /// `bytes` are what its output took, or would have taken, on the wire.
    pub fn add(&mut self, half: Half, sample: &OpSample, bytes: f64) {
        let pending = sample.pending_bytes as f64;
        let before = std::mem::replace(&mut self.pending[half as usize], pending);
        // State counts as output when it is made, which pairs it with the rows that made it.
        self.open.bytes += bytes + pending - before;
        self.open.rows_in += sample.rows_in as f64;
        self.open.rows_out += sample.rows_out as f64;

        let kept = if sample.rows_in > 0 { CPU_KEPT } else { 1.0 };
        self.cpu_seconds = self.cpu_seconds * kept + sample.cpu_micros as f64 / 1e6;
        self.cpu_rows = self.cpu_rows * kept + sample.rows_in as f64;

        let saw_rows = self.open.rows_in + self.open.rows_out > 0.0;
        if saw_rows && (!self.is_partial || sample.flushes > 0) {
            self.ended = std::mem::take(&mut self.open).after(self.ended, OUTPUT_KEPT);
            self.peak_memory *= PEAK_KEPT;
        }
        self.peak_memory = self.peak_memory.max(sample.state_bytes as f64);
    }

    /// The rows and bytes that `rows_in` rows turn into, if any have been seen.
    pub fn output(&self, rows_in: f64) -> Option<(f64, f64)> {
        // Before the first flush, or after only a short cycle, the state so far is the best guide.
        let totals = match self.open.rows_in > self.ended.rows_in {
            true => self.open.after(self.ended, 1.0),
            false => self.ended,
        };
        (totals.rows_in > 0.0).then(|| {
            let scale = rows_in / totals.rows_in;
            (totals.rows_out * scale, totals.bytes * scale)
        })
    }

    /// What so many rows of its output take, if any have been seen.
    pub fn bytes_of(&self, rows: f64) -> Option<f64> {
        (self.ended.rows_out > 0.0).then(|| rows * self.ended.bytes / self.ended.rows_out)
    }

    /// Whether it is a partial that has yet to end a cycle.
    pub fn is_unflushed(&self) -> bool {
        self.is_partial && self.ended.rows_in == 0.0
    }

    /// What a flush on the fog would send now.
    pub fn pending_on_fog(&self) -> f64 {
        self.pending[Half::Fog as usize]
    }

    /// The reference cores that `rows_in` rows a second keep busy.
    pub fn cores(&self, rows_in: f64) -> f64 {
        rows_in * self.cpu_seconds / self.cpu_rows.max(1.0)
    }

    pub fn memory(&self) -> f64 {
        self.peak_memory
    }
}

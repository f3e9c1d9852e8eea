//! A cluster in miniature, to feed a scheduler the samples that real nodes would.
//!
//! Its job is a filter that keeps half of the rows and a partial that keeps a tenth of the bytes.

use std::time::Duration;

use crate::*;
use fogline_base::units::ByteRate;
use fogline_plan::graph::shapes;

pub const PERIOD: Duration = Duration::from_millis(250);
pub const ROW_BYTES: f64 = 20.0;
const OVERHEAD_BYTES: u64 = 100;
/// A quarter-hour pane, when a day takes 30 seconds.
const FLUSHES_PER_PERIOD: f64 = 0.8;

/// Thousands of taxi trips in each hour from 05:00.
const HOURS: [f64; 25] = [
    3.5, 9.6, 17.5, 21.2, 21.2, 18.8, 18.2, 18.6, 18.4, 19.4, 19.4, 15.3, 16.9, 22.2, 24.6, 24.4,
    24.4, 21.9, 17.0, 6.5, 5.0, 3.1, 2.1, 2.1, 3.5,
];
pub(crate) const DAY_PEAK: f64 = 492e3;

pub(crate) const ROOMY: Capacity = Capacity {
    cores: 1.0,
    memory_bytes: 1 << 30,
    speed: 1.0,
};

pub(crate) const ONE_BATCH: Arrivals = Arrivals {
    received: 1,
    spooled: 1,
    bursts: 1,
};

pub struct Fog {
    pub name: String,
    pub capacity: Capacity,
    /// The most bytes a second that its link carries.
    pub link: f64,
    pub backlog: f64,
    /// The partial's unflushed bytes in the cloud and on the fog.
    pending: [u64; 2],
}

pub struct Rig {
    pub scheduler: Scheduler,
    pub fogs: Vec<Fog>,
    pub decisions: Vec<Decision>,
    /// Each sample is off by up to this fraction.
    pub jitter: f64,
    /// The most bytes a second that all the fogs together can send.
    pub shared_link: f64,
    rounds: u32,
    rng: fastrand::Rng,
}

pub fn settings(policy: Policy, max: f64) -> Settings {
    Settings {
        policy,
        period: PERIOD,
        uplink_max: ByteRate(max),
        uplink_min: Settings::default_min(ByteRate(max)),
        ..Settings::default()
    }
}

/// Fogs so dear that `adaptive` uses them only when it must.
pub fn thrifty(max: f64) -> Settings {
    let mut settings = settings(Policy::Adaptive, max);
    settings.weights.compute = 1000.0;
    settings
}

/// The raw bytes a second in one of the 120 rounds of a day that takes 30 seconds.
pub(crate) fn day_rate(round: usize) -> f64 {
    let (hour, part) = (round / 5, (round % 5) as f64 / 5.0);
    20e3 * (HOURS[hour] * (1.0 - part) + HOURS[hour + 1] * part)
}

impl Rig {
    /// Four fogs, which get the traffic in the proportion 4:3:2:1.
    pub fn new(settings: Settings, capacity: Capacity, seed: u64) -> Self {
        let mut scheduler = Scheduler::new(shapes::chain(2), settings);
        let fogs = ["a", "b", "c", "d"].map(|name| {
            scheduler.join(name);
            Fog {
                name: name.into(),
                capacity,
                link: f64::MAX,
                backlog: 0.0,
                pending: [0; 2],
            }
        });
        Rig {
            scheduler,
            fogs: fogs.into(),
            decisions: Vec::new(),
            jitter: 0.0,
            shared_link: f64::MAX,
            rounds: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn depths(&self) -> Vec<usize> {
        let depth = |fog: &Fog| self.scheduler.cut(&fog.name).unwrap().len();
        self.fogs.iter().map(depth).collect()
    }

    pub fn backlog(&self) -> f64 {
        self.fogs.iter().map(|fog| fog.backlog).sum()
    }

    pub fn hold(&mut self, total: f64, rounds: usize) {
        for _ in 0..rounds {
            self.step(total);
        }
    }

    /// Runs one period at `total` raw bytes a second, and returns B.
    pub fn step(&mut self, total: f64) -> f64 {
        let pane = |rounds: u32| (f64::from(rounds) * FLUSHES_PER_PERIOD) as u64;
        let flushes = pane(self.rounds + 1) - pane(self.rounds);
        self.rounds += 1;
        let seconds = PERIOD.as_secs_f64();
        let mut halves = Vec::new();
        for (index, depth) in self.depths().into_iter().enumerate() {
            let luck = 1.0 + self.jitter * (2.0 * self.rng.f64() - 1.0);
            let rows = (total * (4 - index) as f64 / 10.0 * luck * seconds / ROW_BYTES) as u64;
            let fog = &mut self.fogs[index];
            let [cloud_half, fog_half] = fog.halves(rows, depth, flushes);
            fog.backlog += (fog_half.ops[depth].bytes_out + OVERHEAD_BYTES) as f64;
            halves.push([cloud_half, fog_half]);
        }
        let sent = self.share_link(seconds);
        for ((fog, [cloud_half, fog_half]), bytes) in self.fogs.iter_mut().zip(halves).zip(&sent) {
            fog.backlog -= bytes;
            let report = FogSample {
                half: fog_half,
                capacity: fog.capacity,
                backlog_bytes: fog.backlog as u64,
                topic_backlog_bytes: 0,
                topics_fall_behind: false,
                arrivals: ONE_BATCH,
                frame_bytes: 0,
            };
            let uplink = UplinkSample {
                bytes: *bytes as u64,
                row_bytes: (*bytes as u64).saturating_sub(OVERHEAD_BYTES),
            };
            self.scheduler.report(&fog.name, report);
            self.scheduler
                .observe(PERIOD * self.rounds, &fog.name, cloud_half, uplink);
        }
        self.decisions.extend(self.scheduler.round());
        sent.iter().sum::<f64>() / seconds
    }

    /// What each fog gets through. As with TCP, those that want less than an even share get it all.
    fn share_link(&self, seconds: f64) -> Vec<f64> {
        let wanted = |fog: &Fog| fog.backlog.min(fog.link * seconds);
        let mut sent: Vec<f64> = self.fogs.iter().map(wanted).collect();
        let mut order: Vec<usize> = (0..sent.len()).collect();
        order.sort_by(|&a, &b| sent[a].total_cmp(&sent[b]));
        let mut room = self.shared_link * seconds;
        for (served, &fog) in order.iter().enumerate() {
            sent[fog] = sent[fog].min(room / (order.len() - served) as f64);
            room -= sent[fog];
        }
        sent
    }
}

impl Fog {
    /// The cloud's half and the fog's. Each row costs 1 µs to filter and 4 µs to aggregate.
    fn halves(&mut self, rows: u64, depth: usize, flushes: u64) -> [HalfSample; 2] {
        let passing = |rows_in: u64, rows_out: u64| OpSample {
            rows_in,
            rows_out,
            bytes_out: rows_out * ROW_BYTES as u64,
            cpu_micros: rows_in,
            ..OpSample::default()
        };
        let mut ops = [[OpSample::default(); 3]; 2];
        ops[1][0] = passing(0, rows);
        ops[usize::from(depth >= 1)][1] = passing(rows, rows / 2);
        let runner = usize::from(depth >= 2);
        ops[runner][2] = OpSample {
            rows_in: rows / 2,
            cpu_micros: rows * 2,
            state_bytes: 50_000,
            ..OpSample::default()
        };
        self.pending[runner] += rows * ROW_BYTES as u64 / 10;
        for (half, pending) in ops.iter_mut().zip(&mut self.pending) {
            if flushes > 0 && *pending > 0 {
                (half[2].flushes, half[2].bytes_out) = (flushes, std::mem::take(pending));
            }
            half[2].pending_bytes = *pending;
        }
        ops.map(|ops| HalfSample {
            span_micros: PERIOD.as_micros() as u64,
            ops: ops.into(),
        })
    }
}

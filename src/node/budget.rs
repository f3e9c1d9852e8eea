//! A fog's one budget of CPU and one of memory, which its job and its topics share.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fogline_base::units::ByteSize;

/// What a fog takes with nothing to do, most of it the program's own pages.
const PROGRAM_BYTES: u64 = 24_000_000;
/// Without a budget, topics share out half of the free memory, up to this.
const DEFAULT_TOPIC_BYTES: u64 = 512_000_000;
/// Less would not pass the largest messages on.
const LEAST_TOPIC_BYTES: u64 = 16_000_000;

/// Each side adds what it uses, and reads what the other leaves.
#[derive(Default)]
pub struct Budget {
    pub cores: Option<f64>,
    pub memory: Option<ByteSize>,
    job_millicores: AtomicU64,
    topic_cpu_micros: AtomicU64,
    /// What the broker's queues hold, and what the topics' SQL does.
    pub queue_bytes: AtomicUsize,
    pub state_bytes: AtomicUsize,
}

/// The most that each part of a broker may hold, in bytes. What they leave is for copies, and for the job's partials.
#[derive(Clone, Copy)]
pub struct TopicShares {
    pub subscribers: usize,
    pub queues: usize,
    pub transit: usize,
    pub state: usize,
}

impl Budget {
    pub fn new(cores: Option<f64>, memory: Option<ByteSize>) -> Self {
        Budget {
            cores,
            memory,
            ..Budget::default()
        }
    }

    fn spare_bytes(&self) -> Option<u64> {
        (self.memory).map(|ByteSize(bytes)| bytes - PROGRAM_BYTES.min(bytes / 2))
    }

    pub fn topic_shares(&self, free_bytes: u64) -> TopicShares {
        let bytes = match self.spare_bytes() {
            Some(spare) => spare.min(free_bytes),
            None => DEFAULT_TOPIC_BYTES.min(free_bytes / 2),
        };
        let eighth = (bytes.max(LEAST_TOPIC_BYTES) / 8) as usize;
        TopicShares {
            subscribers: 2 * eighth,
            queues: eighth,
            transit: eighth,
            state: eighth,
        }
    }

    pub fn memory_for_job(&self, free_bytes: u64) -> u64 {
        let topics = self.queue_bytes.load(Relaxed) + self.state_bytes.load(Relaxed);
        (free_bytes.min(self.spare_bytes().unwrap_or(u64::MAX))).saturating_sub(topics as u64)
    }

    pub fn add_topic_cpu(&self, cpu: Duration) {
        (self.topic_cpu_micros).fetch_add(cpu.as_micros() as u64, Relaxed);
    }

    /// Since the last call.
    pub fn take_topic_cpu(&self) -> Duration {
        Duration::from_micros(self.topic_cpu_micros.swap(0, Relaxed))
    }

    /// All that the process uses besides topics.
    pub fn job_cores(&self) -> f64 {
        self.job_millicores.load(Relaxed) as f64 / 1e3
    }

    pub fn set_job_cores(&self, cores: f64) {
        self.job_millicores.store((cores * 1e3) as u64, Relaxed);
    }
}

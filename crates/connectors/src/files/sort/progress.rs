//! Tells now and then that a long read is going on.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress {
    task: &'static str,
    rows: usize,
    told: Instant,
}

impl Progress {
    pub fn new(task: &'static str) -> Self {
        Progress {
            task,
            rows: 0,
            told: Instant::now(),
        }
    }

    pub fn add(&mut self, rows: usize) {
        self.rows += rows;
        if self.told.elapsed() >= INTERVAL {
            self.told = Instant::now();
            tracing::info!("{}: {} rows read", self.task, self.rows);
        }
    }
}

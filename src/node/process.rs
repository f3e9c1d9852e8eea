//! What every role needs from its process: a runtime, clocks, randomness and signals.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The most events handled between two looks at the timers, so that a flood cannot starve them.
pub const BURST: usize = 256;

/// Runs a role on this thread.
pub fn block_on(role: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(role);
    // A name lookup may be stuck, and nothing depends on it now.
    runtime.shutdown_background();
    outcome
}

pub fn random() -> anyhow::Result<u64> {
    getrandom::u64().context("cannot get random numbers")
}

/// Microseconds since 1970, which may jump.
pub fn wall_time() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_micros() as i64)
}

/// The monotonic time that the state machines are given.
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Clock(Instant::now())
    }

    pub fn now(&self) -> Duration {
        self.0.elapsed()
    }

    /// Sleeps until [`now`](Self::now) reaches `deadline`.
    pub fn sleep_until(&self, deadline: Duration) -> tokio::time::Sleep {
        tokio::time::sleep_until((self.0 + deadline).into())
    }
}

pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(StopSignals([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    pub async fn recv(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

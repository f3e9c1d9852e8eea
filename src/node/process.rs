//! What every role needs from its process: a runtime, clocks, randomness and signals.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The precision of a node's timers while anything is happening.
pub const TICK: Duration = Duration::from_millis(50);

/// The longest that a node sleeps while nothing is.
const LONGEST_NAP: Duration = Duration::from_millis(500);
/// Well under the burst that a pacer allows.
pub const PACING_TICK: Duration = Duration::from_millis(5);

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
}

/// A node's waits between events. Waking costs an idle node more than anything that it then does.
pub struct IdleTimer {
    longest: Duration,
    /// Whether the last wait ran to its end.
    is_calm: bool,
}

impl IdleTimer {
    /// A nap makes a heartbeat late by at most half of the time between two.
    pub fn new(link_timeout: Duration) -> Self {
        IdleTimer {
            longest: (link_timeout / 10).clamp(TICK, LONGEST_NAP),
            is_calm: false,
        }
    }

    /// `due_in` is the time until the next timer that must be met, or zero to keep ticking.
    pub async fn take(&mut self, due_in: Duration) {
        tokio::time::sleep(self.begin(due_in)).await;
        self.is_calm = true;
    }

    /// An event may leave something to do shortly, such as confirming what has arrived.
    fn begin(&mut self, due_in: Duration) -> Duration {
        let longest = if std::mem::take(&mut self.is_calm) {
            self.longest
        } else {
            TICK
        };
        if due_in.is_zero() {
            TICK
        } else {
            due_in.min(longest)
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_calm_node_with_nothing_due_naps_for_long() {
        let nap = |timeout, is_calm, due_in| {
            let idle_timer = IdleTimer::new(Duration::from_secs(timeout));
            IdleTimer {
                is_calm,
                ..idle_timer
            }
            .begin(Duration::from_millis(due_in))
            .as_millis()
        };
        assert_eq!(
            [nap(60, true, 900), nap(1, true, 900), nap(5, true, 70)],
            [500, 100, 70]
        );
        assert_eq!(
            [nap(5, false, 900), nap(5, false, 7), nap(5, true, 0)],
            [50, 7, 50]
        );
    }
}

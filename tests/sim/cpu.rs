//! The CPU clock of every simulated node. It stands still unless a test makes operators slow.

use std::cell::Cell;
use std::time::Duration;

thread_local! {
    static TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static COST: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub fn time() -> Duration {
    TIME.set(TIME.get() + COST.get());
    TIME.get()
}

/// From now on, on this thread, so much passes between any two readings.
pub fn set_cost(cost: Duration) {
    COST.set(cost);
}

//! How a fog's stream and its broker, on their two threads, keep within one share of a hard cap.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The stream sets the broker's limit, and pays for what the broker has sent.
#[derive(Clone, Default)]
pub struct Allowance(Arc<Mutex<Terms>>);

#[derive(Default)]
struct Terms {
    limit: Option<f64>,
    spent: u64,
}

impl Allowance {
    fn terms(&self) -> MutexGuard<'_, Terms> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets the limit in bytes a second, and returns the bytes spent since the last call.
    pub fn renew(&self, limit: Option<f64>) -> u64 {
        std::mem::replace(&mut *self.terms(), Terms { limit, spent: 0 }).spent
    }

    pub(super) fn limit(&self) -> Option<f64> {
        self.terms().limit
    }

    pub(super) fn spend(&self, bytes: u64) {
        self.terms().spent += bytes;
    }
}

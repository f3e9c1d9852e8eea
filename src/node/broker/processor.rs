//! What one topic does with its messages, within the memory that the fog has for SQL.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use tracing::{error, warn};

use super::query::Query;
use crate::node::budget::Budget;
use crate::node::host::thread_cpu;
use fogline_base::units::ByteSize;
use fogline_topics::broker::{MAX_STATE_BYTES, Processed};
use fogline_topics::{Block, Processing};

const SLICE: Duration = Duration::from_millis(50);

/// The state of all topics' SQL. Once it is over the limit, each may keep only an even share.
pub struct StatePool {
    budget: Arc<Budget>,
    limit: usize,
    queries: AtomicUsize,
}

impl StatePool {
    pub fn new(budget: Arc<Budget>, limit: usize) -> Arc<Self> {
        Arc::new(StatePool {
            budget,
            limit,
            queries: AtomicUsize::new(0),
        })
    }

    fn share(&self) -> usize {
        self.limit / self.queries.load(Relaxed).max(1)
    }
}

/// One query's place in the pool.
pub struct Reservation {
    pool: Arc<StatePool>,
    bytes: usize,
}

impl Reservation {
    fn new(pool: Arc<StatePool>) -> Self {
        pool.queries.fetch_add(1, Relaxed);
        Reservation { pool, bytes: 0 }
    }

    /// Returns whether that much is allowed.
    fn resize(&mut self, bytes: usize) -> bool {
        let total = &self.pool.budget.state_bytes;
        total.fetch_add(bytes, Relaxed);
        total.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
        bytes <= MAX_STATE_BYTES / 2
            && (total.load(Relaxed) <= self.pool.limit || bytes <= self.pool.share())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
        self.pool.queries.fetch_sub(1, Relaxed);
    }
}

pub enum Processor {
    Work(Duration),
    Sql(Box<Query>, Reservation),
    /// Its SQL has held too much, or is such as this release cannot run.
    Stopped,
}

impl Processor {
    pub fn new(processing: Processing, state: &[u8], pool: &Arc<StatePool>) -> Self {
        match processing {
            Processing::None => Processor::Work(Duration::ZERO),
            Processing::Work(work) => Processor::Work(work),
            Processing::Sql(sql) => match Query::resume(&sql, state) {
                Ok(mut query) => {
                    // For a join that outgrows it within one block.
                    query.limit_state(2 * pool.limit);
                    Processor::Sql(Box::new(query), Reservation::new(pool.clone()))
                }
                Err(error) => {
                    warn!("cannot run a topic's SQL, so its messages are rejected: {error:#}");
                    Processor::Stopped
                }
            },
        }
    }

    /// `on_progress` is called now and then during long work.
    pub fn process(&mut self, block: Block, mut on_progress: impl FnMut()) -> Processed {
        let all_rejected = Processed {
            rejected: block.count(),
            ..Processed::default()
        };
        let mut processed = match self {
            Processor::Work(work) => {
                let mut left = work.saturating_mul(block.count() as u32);
                while left > SLICE {
                    spin(SLICE);
                    left -= SLICE;
                    on_progress();
                }
                spin(left);
                Processed {
                    output: vec![block],
                    ..Processed::default()
                }
            }
            Processor::Sql(query, reservation) => {
                query.limit_journal(reservation.pool.share() / 2);
                let processed = query.process(&block).unwrap_or(all_rejected);
                if !reservation.resize(query.state_bytes()) || query.is_stopped() {
                    error!(
                        "a topic's SQL is stopped, and its messages are rejected until it moves: it held {}, \
                         and --memory-budget leaves {} for all topics' state",
                        ByteSize(reservation.bytes as u64),
                        ByteSize(reservation.pool.limit as u64),
                    );
                    *self = Processor::Stopped;
                }
                processed
            }
            Processor::Stopped => all_rejected,
        };
        processed.is_stopped = matches!(self, Processor::Stopped);
        processed
    }

    pub fn into_state(self) -> Bytes {
        let Processor::Sql(query, _) = self else {
            return Bytes::new();
        };
        query.suspend().unwrap_or_else(|error| {
            warn!("a topic moves without its open windows: {error:#}");
            Bytes::new()
        })
    }
}

/// Uses that much CPU time, however long others keep this thread waiting.
pub fn spin(work: Duration) {
    let (until, mut rng) = (
        thread_cpu().saturating_add(work),
        fastrand::Rng::with_seed(1),
    );
    while thread_cpu() < until {
        black_box((0..1_000).fold(0, |sum, _| sum ^ rng.u64(..)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_budget_allows_a_state_that_could_not_move() {
        let mut reservation = Reservation::new(StatePool::new(Arc::default(), usize::MAX));
        assert!(reservation.resize(100_000_000) && !reservation.resize(100_000_001));
    }
}

//! A publisher that floods from its start has its first heartbeat behind all that the two kernels hold.
//!
//! So while one is held back that has sent none, that much is read ahead, at ages that nearly double. One of
//! those falls between the heartbeat and its timeout, unless that is shorter than its interval.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::publishers::READ_BYTES;
use super::sorter::Sorter;
use crate::connection::Connection;

/// What the receiving socket holds, and the most that Linux by default holds for a sender.
pub const READ_AHEAD_BYTES: usize = 5_000_000;
const READ_AHEAD_TIME: Duration = Duration::from_millis(300);
const SEARCH_AGES: Range<Duration> = Duration::from_millis(250)..Duration::from_secs(120);

pub struct HeartbeatSearch {
    opened: Instant,
    pub due: Instant,
    /// Whether the last read left more to read.
    pub is_behind: bool,
    read_ahead: Arc<Semaphore>,
    /// For what has been read ahead, until it is published.
    pub permits: Vec<OwnedSemaphorePermit>,
}

impl HeartbeatSearch {
    pub fn new(read_ahead: Arc<Semaphore>) -> Self {
        HeartbeatSearch {
            opened: Instant::now(),
            due: Instant::now() + SEARCH_AGES.start,
            is_behind: false,
            read_ahead,
            permits: Vec::new(),
        }
    }

    pub fn goes_on(&self) -> bool {
        self.is_behind && self.due < self.opened + SEARCH_AGES.end
    }

    /// No heartbeat has been sent so far.
    pub fn postpone(&mut self) {
        self.due = (self.opened + self.opened.elapsed().mul_f64(1.8)).max(self.due);
    }

    pub async fn run(&mut self, from: &mut Connection, sorter: &mut Sorter) -> io::Result<usize> {
        self.postpone();
        let Ok(permit) = self.read_ahead.clone().try_acquire_owned() else {
            return Ok(0);
        };
        self.permits.push(permit);
        let (mut bytes, most) = (0, sorter.weight + READ_AHEAD_BYTES);
        let deadline = Instant::now() + READ_AHEAD_TIME;
        while sorter.weight.max(bytes) < most
            && !from.zmtp.peer_sends_heartbeats
            && let Ok(read) = timeout_at(deadline, from.read(READ_BYTES)).await
        {
            bytes += read?;
            sorter.collect(from);
        }
        self.is_behind = Instant::now() < deadline;
        Ok(bytes)
    }
}

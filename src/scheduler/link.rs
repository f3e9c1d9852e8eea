//! Notices that a link is slower than the budget, and how fast it really is.
//!
//! A link with a standing backlog is never idle, so what it delivers is its capacity.

use std::collections::VecDeque;

/// The rounds over which B is measured, and for which a backlog must stand.
const WINDOW: usize = 4;
/// A backlog under this is a few messages in flight, whatever the rate.
const LEAST_BACKLOG: f64 = 4096.0;
/// The part of a link to plan for while a backlog drains, and afterwards.
const WHILE_DRAINING: f64 = 0.7;
const ONCE_DRAINED: f64 = 0.9;
/// Only sending more can show that a link has recovered, so its estimate grows every calm round.
const RECOVERY: f64 = 1.003;

struct Round {
    bytes: f64,
    seconds: f64,
    backlog: f64,
    /// Whether the hard cap, not the link, was what held the fog back.
    paced: bool,
}

/// The last few rounds of one fog's uplink.
#[derive(Default)]
pub struct Traffic {
    rounds: VecDeque<Round>,
}

impl Traffic {
    pub fn add(&mut self, bytes: u64, seconds: f64, backlog: u64, pace: Option<f64>) {
        if self.rounds.len() == WINDOW {
            self.rounds.pop_front();
        }
        let bytes = bytes as f64;
        self.rounds.push_back(Round {
            bytes,
            seconds,
            backlog: backlog as f64,
            paced: pace.is_some_and(|pace| bytes >= 0.8 * pace * seconds),
        });
    }

    /// Delivered bytes a second.
    pub fn rate(&self) -> f64 {
        let (bytes, seconds) = (self.rounds.iter()).fold((0.0, 0.0), |(bytes, seconds), round| {
            (bytes + round.bytes, seconds + round.seconds)
        });
        if seconds > 0.0 { bytes / seconds } else { 0.0 }
    }

    /// Whether more than a round's delivery has been waiting all through the window.
    pub fn is_congested(&self) -> bool {
        let waiting = |round: &Round| round.backlog > round.bytes.max(LEAST_BACKLOG);
        let paced = self.rounds.iter().filter(|round| round.paced).count();
        self.rounds.len() == WINDOW && self.rounds.iter().all(waiting) && paced < WINDOW / 2
    }
}

/// What is known of the capacity of one fog's link, or of the link that all share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bottleneck {
    capacity: Option<f64>,
    draining: bool,
}

impl Bottleneck {
    /// Called once a round. A link that can carry the whole `budget` is no bottleneck.
    pub fn update(&mut self, congested: bool, delivered: f64, budget: f64) {
        self.draining = congested;
        let capacity = match congested {
            true => Some(delivered.max(1.0)),
            false => self.capacity.map(|known| (known * RECOVERY).max(delivered)),
        };
        self.capacity = capacity.filter(|&capacity| capacity < budget);
    }

    pub fn capacity(&self) -> Option<f64> {
        self.capacity
    }

    /// The bytes a second to plan for.
    pub fn limit(&self) -> Option<f64> {
        let part = if self.draining {
            WHILE_DRAINING
        } else {
            ONCE_DRAINED
        };
        self.capacity.map(|capacity| capacity * part)
    }
}

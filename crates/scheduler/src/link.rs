//! Notices that a link is slower than the budget, and how fast it really is.
//!
//! A link with a standing backlog is never idle, so what it delivers is its capacity.

use std::collections::VecDeque;

/// The rounds over which B is measured, and for which a backlog must stand.
const WINDOW: usize = 4;
/// A backlog under this is a few messages in flight, whatever the rate.
const LEAST_BACKLOG: f64 = 4096.0;
/// At a low pace, a round may fall between two frames of this size.
const PACED_FRAME: f64 = 650.0;
/// The part of a link to plan for while a backlog drains, and afterwards.
const WHILE_DRAINING: f64 = 0.7;
const ONCE_DRAINED: f64 = 0.9;
/// The part of the estimate that outlasts a congested round. A queue that runs dry, or a stall at
/// either end, makes a link look slower than it is.
const CAPACITY_KEPT: f64 = 0.9;
/// Only sending more can show that a link has recovered, and each try that fails costs moves. So an
/// estimate stands for some calm rounds, twice as many after each failure, and only then grows.
const FIRST_PATIENCE: u32 = 60;
const MOST_PATIENCE: u32 = 64 * FIRST_PATIENCE;
const RECOVERY: f64 = 1.02;
/// Congestion after this many times the patience is new trouble, not a try that failed.
const FORGIVEN_AFTER: u32 = 8;

struct Round {
    bytes: f64,
    seconds: f64,
    backlog: f64,
    /// Whether its pace, not the link, was what held the fog back.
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
            paced: pace.is_some_and(|pace| bytes + PACED_FRAME >= 0.8 * pace * seconds),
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
    fn has_backlog(&self) -> bool {
        let waiting = |round: &Round| round.backlog > round.bytes.max(LEAST_BACKLOG);
        self.rounds.len() == WINDOW && self.rounds.iter().all(waiting)
    }

    /// Whether it has been waiting for the link.
    pub fn is_congested(&self) -> bool {
        let paced = self.rounds.iter().filter(|round| round.paced).count();
        self.has_backlog() && paced < WINDOW / 2
    }

    /// Whether it has been waiting for its share of the budget.
    pub fn is_held_back(&self) -> bool {
        self.has_backlog() && !self.is_congested()
    }
}

/// What a slow link allows.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// The bytes a second that it carries.
    pub capacity: f64,
    /// Whether a backlog stands.
    pub draining: bool,
}

impl Limit {
    /// The bytes a second to plan for.
    pub fn room(self) -> f64 {
        match self.draining {
            true => self.capacity * WHILE_DRAINING,
            false => self.capacity * ONCE_DRAINED,
        }
    }
}

/// What is known of the capacity of one fog's link, or of the link that all share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bottleneck {
    limit: Option<Limit>,
    /// Rounds since it was last congested, and how many must pass before the estimate grows.
    calm: u32,
    patience: u32,
}

impl Bottleneck {
    /// Called once a round. A link that can carry the whole `budget` is no bottleneck.
    pub fn update(&mut self, congested: bool, delivered: f64, budget: f64) {
        let known = self.limit.map(|limit| limit.capacity);
        let capacity = if congested {
            let remembered = known.filter(|_| self.calm == 0).unwrap_or(0.0) * CAPACITY_KEPT;
            if self.calm >= FORGIVEN_AFTER * self.patience {
                self.patience = FIRST_PATIENCE;
            } else if self.calm > self.patience {
                self.patience = (2 * self.patience).min(MOST_PATIENCE);
            }
            self.calm = 0;
            Some(remembered.max(1.0))
        } else {
            self.calm = self.calm.saturating_add(1);
            let is_trying = self.calm > self.patience;
            known.map(|known| if is_trying { known * RECOVERY } else { known })
        };
        self.limit = capacity
            .map(|capacity| Limit {
                capacity: capacity.max(delivered),
                draining: congested,
            })
            .filter(|limit| limit.capacity < budget);
    }

    pub fn limit(&self) -> Option<Limit> {
        self.limit
    }
}

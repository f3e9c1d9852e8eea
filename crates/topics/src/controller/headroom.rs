//! How much higher than measured the rates are that brokers are packed for.
//!
//! It narrows while topics meet their targets, and widens when one that shares a broker misses or has to
//! leave. So it settles where both are rare.

use crate::place::{LEAST_HEADROOM, USUAL_HEADROOM};

const WIDEST: f64 = 0.5;
const LARGEST_STEP: f64 = 1.5;
/// So many windows with no miss make up for one miss, and for one move off a broker that was too full.
const MISS_COST: f64 = 300.0;
const MOVE_COST: f64 = 3_000.0;
/// The share of it that goes when every topic has had a window with no miss.
const NARROWING: f64 = 0.004;

#[derive(Clone, Copy, Debug)]
pub struct Headroom(f64);

impl Default for Headroom {
    fn default() -> Self {
        Headroom(USUAL_HEADROOM)
    }
}

impl Headroom {
    pub fn share(self) -> f64 {
        self.0
    }

    /// From one window of one of so many topics.
    pub fn count_window(&mut self, is_miss: bool, topics: usize) {
        self.widen(if is_miss { MISS_COST } else { -1.0 }, topics);
    }

    pub fn count_move(&mut self, topics: usize) {
        self.widen(MOVE_COST, topics);
    }

    fn widen(&mut self, windows: f64, topics: usize) {
        let factor = (NARROWING * windows / topics.max(1) as f64).exp();
        self.0 = (self.0 * factor.min(LARGEST_STEP)).clamp(LEAST_HEADROOM, WIDEST);
    }
}

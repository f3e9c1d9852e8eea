//! Divides the budget among the fogs, while it is enforced.

use std::time::Duration;

/// What every fog may send in a period, so that its report gets through and it can ask for more.
const REPORT_BYTES: f64 = 128.0;
/// The part of the budget that is divided evenly, so that a quiet fog has room to wake up.
const EVEN_PART: f64 = 0.05;
/// A backlog counts as the rate that would clear it in this many periods.
const DRAIN_PERIODS: f64 = 4.0;
/// A share stays as it is while it is this many times the demand, or this near to the fog's due part.
const HEADROOM: f64 = 4.0;
const NEAR_ENOUGH: f64 = 0.98;
/// By how many rounds those over the budget must outnumber the others.
const OVERRUN_ROUNDS: u32 = 15;

/// The bytes a second that a fog would like to send.
pub fn demand(predicted: f64, backlog: u64, period: Duration, budget: f64) -> f64 {
    let catch_up = backlog as f64 / (DRAIN_PERIODS * period.as_secs_f64());
    // Capped, or one fog's absurd figures would starve the rest.
    (predicted + catch_up).min(budget)
}

/// One share for each of `demands`. They add up to `budget`.
fn shares(demands: &[f64], period: Duration, budget: f64) -> Vec<f64> {
    let fogs = demands.len() as f64;
    let total: f64 = demands.iter().sum();
    let reports = fogs * REPORT_BYTES / period.as_secs_f64();
    let even = (reports + EVEN_PART * budget).min(budget);
    let part = |demand: f64| {
        if total > 0.0 {
            demand / total
        } else {
            1.0 / fogs
        }
    };
    let share = |&demand: &f64| even / fogs + (budget - even) * part(demand);
    demands.iter().map(share).collect()
}

/// Changes as few of the `present` shares as it can, since each change is a message to a fog. They
/// add up to no more than `budget`, and every fog that wants its due part has it.
pub fn rebalance(present: &mut [f64], demands: &[f64], period: Duration, budget: f64) {
    let due = shares(demands, period, budget);
    let least = due.iter().copied().fold(f64::MAX, f64::min);
    for ((share, &due), &demand) in present.iter_mut().zip(&due).zip(demands) {
        if *share < NEAR_ENOUGH * due.min((HEADROOM * demand).max(least / HEADROOM)) {
            *share = due;
        }
    }
    let mut excess = present.iter().sum::<f64>() - budget;
    if excess <= budget * 1e-9 {
        return;
    }
    let mut order = Vec::from_iter(0..due.len());
    order.sort_by(|&a, &b| (present[b] - due[b]).total_cmp(&(present[a] - due[a])));
    for fog in order {
        if excess > 0.0 && present[fog] > due[fog] {
            excess -= std::mem::replace(&mut present[fog], due[fog]) - due[fog];
        }
    }
}

/// Whether a budget that the user stated can be kept. A burst must not lift it: that is when it matters.
#[derive(Clone, Copy, Default)]
pub struct Overrun(u32);

impl Overrun {
    /// Called once a round.
    pub fn note(&mut self, is_over: bool) {
        self.0 = match is_over {
            true => (self.0 + 1).min(OVERRUN_ROUNDS + OVERRUN_ROUNDS / 3),
            false => self.0.saturating_sub(1),
        };
    }

    pub fn is_lasting(self) -> bool {
        self.0 >= OVERRUN_ROUNDS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quiet_fogs_keep_their_shares_and_a_busy_one_gets_nearly_all() {
        let (period, budget) = (Duration::from_secs(1), 1e6);
        let (mut rng, mut present, mut changes) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
        for round in 0..700 {
            present.resize(500.min(round + 1), 0.0);
            let mut demands = Vec::from_iter(present.iter().map(|_| 20.0 * rng.f64()));
            if round >= 690 {
                demands[0] = budget;
            }
            let before = present.clone();
            rebalance(&mut present, &demands, period, budget);
            assert!(present.iter().sum::<f64>() <= budget * 1.000_001);
            let changed = before.iter().zip(&present).filter(|(old, new)| old != new);
            changes += if round < 690 { changed.count() } else { 0 };
        }
        assert!(changes < 2_000, "{changes}");
        assert!(present[0] > 0.8 * budget);
    }

    #[test]
    fn shares_add_up_and_leave_room_for_reports() {
        let period = Duration::from_millis(250);
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let budget = 10f64.powf(2.0 + 5.0 * rng.f64());
            let demands: Vec<f64> = (0..rng.usize(1..12))
                .map(|_| {
                    demand(
                        f64::from(rng.u8(..3)) * 1e4,
                        rng.u64(..2) << 50,
                        period,
                        budget,
                    )
                })
                .collect();
            let shares = shares(&demands, period, budget);
            let sum: f64 = shares.iter().sum();
            assert!((sum / budget - 1.0).abs() < 1e-12, "seed {seed}");
            let least = (budget / demands.len() as f64).min(400.0) * (1.0 - 1e-12);
            assert!(shares.iter().all(|&share| share >= least), "seed {seed}");
        }
    }
}

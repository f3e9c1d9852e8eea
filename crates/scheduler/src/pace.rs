//! Divides the budget among the fogs under the hard cap.

use std::time::Duration;

/// What every fog may send in a period, so that its report gets through and it can ask for more.
const REPORT_BYTES: f64 = 128.0;
/// The part of the budget that is divided evenly, so that a quiet fog has room to wake up.
const EVEN_PART: f64 = 0.05;
/// A backlog counts as the rate that would clear it in this many periods.
const DRAIN_PERIODS: f64 = 4.0;

/// The bytes a second that a fog would like to send.
pub fn demand(predicted: f64, backlog: u64, period: Duration, budget: f64) -> f64 {
    let catch_up = backlog as f64 / (DRAIN_PERIODS * period.as_secs_f64());
    // Capped, or one fog's absurd figures would starve the rest.
    (predicted + catch_up).min(budget)
}

/// One share for each of `demands`. They add up to `budget`.
pub fn shares(demands: &[f64], period: Duration, budget: f64) -> Vec<f64> {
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

#[cfg(test)]
mod tests {
    use super::*;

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

//! A topic's rate: a long mean while arrivals stay within chance of it, and a short one when they leave it.
//!
//! A CUSUM test on Poisson counts tells which.

/// In seconds: the longest mean, and what the topics file's rate counts for in the first.
const MEMORY: f64 = 60.0;
const PRIOR: f64 = 3.0;
/// The test looks for a change of so many standard deviations of one report's count, within these ratios.
const CHANGE: f64 = 2.0;
const RATIOS: (f64, f64) = (1.05, 2.0);
/// A log-likelihood ratio that chance reaches about once in a million reports.
const SIGNIFICANT: f64 = 12.0;

pub struct RateEstimate {
    short: f64,
    long: f64,
    /// The seconds that the long mean is over.
    span: f64,
    /// The evidence for a rise, and for a fall.
    sums: [f64; 2],
}

impl RateEstimate {
    pub fn new(guess: f64) -> Self {
        RateEstimate {
            short: guess,
            long: guess,
            span: PRIOR,
            sums: [0.0; 2],
        }
    }

    /// Returns the rate, given the latest report's.
    pub fn update(&mut self, rate: f64, seconds: f64) -> f64 {
        // A surge must be seen at once, but a lull may be brief, and a few messages prove little.
        let kept: f64 = if rate > self.short { 0.3 } else { 0.7 };
        let most = 1.0 - kept.powf(seconds.max(1.0));
        let weight =
            (rate.max(self.short) * seconds / super::watch::SMOOTHING_MESSAGES).clamp(0.05, most);
        self.short += weight * (rate - self.short);

        let (count, expected) = (rate * seconds, self.long * seconds);
        let ratio = (1.0 + CHANGE / expected.sqrt()).clamp(RATIOS.0, RATIOS.1);
        for (sum, ratio) in self.sums.iter_mut().zip([ratio, 1.0 / ratio]) {
            *sum = (*sum + count * ratio.ln() - expected * (ratio - 1.0)).max(0.0);
        }
        self.span = (self.span + seconds).min(MEMORY.max(seconds));
        self.long += seconds / self.span * (rate - self.long);
        if self.sums.iter().any(|&sum| sum > SIGNIFICANT) {
            (self.long, self.span, self.sums) = (self.short, seconds / weight, [0.0; 2]);
        }
        self.long
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_steady_under_chance_and_follows_a_surge_or_a_lull_in_seconds() {
        let (mut rng, mut estimate) = (fastrand::Rng::with_seed(1), RateEstimate::new(1.0));
        let mut second = |rate: f64| {
            let arrived = (0..10_000).filter(|_| rng.f64() < rate / 1e4).count();
            estimate.update(arrived as f64, 1.0) / rate
        };
        let calm = Vec::from_iter((0..400).map(|_| second(30.0)));
        let strays = calm[100..].iter().filter(|own| (*own - 1.0).abs() > 0.06);
        assert_eq!(strays.count(), 0);
        assert!([second(90.0), second(90.0)][1] > 0.8);
        assert!(Vec::from_iter((0..15).map(|_| second(10.0)))[14] < 2.5);
    }
}

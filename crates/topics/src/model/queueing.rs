//! Topics as queues with Poisson arrivals, which share their broker's cores fairly.
//!
//! Every backlog is taken as a Brownian motion that has run for a given time. That gives the usual
//! M/D/1 wait under light load, linear growth under overload, and a smooth way between the two.

use std::f64::consts::LN_10;

/// What a broker spends on any message, in seconds.
const FORWARDING: f64 = 1e-6;
/// The latency of a broker with nothing to do.
const FLOOR: f64 = 200e-6;
/// Where latency grows all through a run, its p90 is reached after this much of it.
const ELAPSED: f64 = 0.9;
/// Enough to tell a core that is 99.99% busy from one that is full.
const BISECTIONS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// CPU seconds for each message.
    pub work: f64,
    /// Messages a second.
    pub rate: f64,
}

impl Load {
    /// The share of a core that processing takes.
    pub fn share(&self) -> f64 {
        self.work * self.rate
    }

    /// With the broker's own costs. Messages that need less work than a hand-over tend to come in blocks.
    pub(crate) fn with_overhead(self, hand_over: f64) -> Load {
        let work = self.work + self.work.min(hand_over) + FORWARDING;
        Load { work, ..self }
    }

    /// Of the work that arrives in a second.
    fn variance(&self) -> f64 {
        self.work * self.share()
    }
}

/// What the theory says of one topic.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// In seconds, and finite even under overload.
    pub p90: f64,
    /// What it needs over what it can get. From 1, its queue grows for ever.
    pub pressure: f64,
    /// How many times longer its work takes than on a core of its own.
    pub stretch: f64,
}

/// The p90 of a backlog, in CPU seconds, when work comes `excess` cores faster than it is served.
fn backlog(excess: f64, variance: f64, seconds: f64) -> f64 {
    // A settled backlog has a nearly exponential tail, whose p90 is ln(10) times its mean.
    let (drift, spread) = (excess * seconds, 2.0 * LN_10 * variance * seconds);
    let root = (drift * drift + spread).sqrt();
    // Two forms of one root, each free of cancellation on its own side.
    if drift < 0.0 {
        spread / (root - drift) / 2.0
    } else {
        (root + drift) / 2.0
    }
}

/// The part of a core that a topic gets while it has a backlog. No core idles while work waits, so
/// it is the one at which the topics' backlogs add up to that of the broker as a single queue.
fn fair_share(loads: &[Load], cores: f64, seconds: f64) -> f64 {
    let sum = |part: &dyn Fn(&Load) -> f64| loads.iter().map(part).sum::<f64>();
    let whole = backlog(sum(&Load::share) - cores, sum(&Load::variance), seconds);
    let (mut least, mut most) = ((cores / loads.len() as f64).min(1.0), 1.0);
    for _ in 0..BISECTIONS {
        let share = (least + most) / 2.0;
        if sum(&|load| backlog(load.share() - share, load.variance(), seconds)) >= whole {
            least = share;
        } else {
            most = share;
        }
    }
    least
}

/// For each topic of a broker with at least one core, in a run of so many seconds. The loads include its overhead.
pub fn estimate(loads: &[Load], cores: f64, seconds: f64) -> impl Iterator<Item = Estimate> {
    let seconds = ELAPSED * seconds;
    let share = fair_share(loads, cores, seconds);
    // The chance that a topic has work at any moment, and so the number that do.
    let activity = move |load: &Load| (load.share() / share).min(1.0);
    let (mean, variance) = (loads.iter().map(activity))
        .fold((0.0, 0.0), |(mean, variance), active| {
            (mean + active, variance + active * (1.0 - active))
        });
    loads.iter().map(move |load| {
        let active = activity(load);
        // A topic that is seldom active meets its rivals by chance, and its p90 is an unlucky time.
        let rivals = mean - active + (variance - active * (1.0 - active)).max(0.0).sqrt();
        let stretch = active / share + (1.0 - active) * ((1.0 + rivals) / cores).max(1.0);
        let waiting = backlog(load.share() - 1.0 / stretch, load.variance(), seconds);
        Estimate {
            p90: FLOOR + (load.work + waiting) * stretch,
            pressure: load.share() / share,
            stretch,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Outcome;

    fn p90s(loads: &[(f64, f64)], cores: f64, seconds: f64) -> Vec<f64> {
        let loads: Vec<Load> = loads
            .iter()
            .map(|&(work, rate)| Load { work, rate })
            .collect();
        estimate(&loads, cores, seconds)
            .map(|its| its.p90)
            .collect()
    }

    #[test]
    fn a_lone_topic_is_close_to_a_simulated_queue_settled_or_overloaded() {
        let mut rng = fastrand::Rng::with_seed(1);
        for rate in [2.0, 5.0, 8.0, 9.0, 11.0, 13.0] {
            let (work, mut wait) = (0.1, 0.0_f64);
            let latencies = (0..100_000).map(|_| {
                wait = (wait + work + (1.0 - rng.f64()).ln() / rate).max(0.0);
                wait + work
            });
            let simulated = Outcome::of(latencies.collect()).p90;
            let ratio = p90s(&[(work, rate)], 1.0, 100_000.0 / rate)[0] / simulated;
            assert!((0.75..1.25).contains(&ratio), "{rate}: {ratio}");
        }
    }

    #[test]
    fn an_overload_falls_on_the_heavy_topic_and_a_core_each_ends_it() {
        let loads = [(0.01, 90.0), (0.01, 20.0), (0.01, 0.0)];
        let shared = p90s(&loads, 1.0, 600.0);
        assert!(
            shared[0] > 50.0 && shared[1] < 0.1 && shared[2] < shared[1],
            "{shared:?}"
        );
        let (apart, alone) = (
            p90s(&loads, 3.0, 600.0)[0],
            p90s(&loads[..1], 1.0, 600.0)[0],
        );
        assert!((apart / alone - 1.0).abs() < 1e-3, "{apart}, {alone}");
    }

    #[test]
    fn idle_and_absurd_loads_have_finite_estimates() {
        for loads in [&[(0.0, 0.0); 2], &[(5.0, 1e9), (0.0, 1e-9)]] {
            assert!(
                p90s(loads, 1.0, 600.0)
                    .iter()
                    .all(|p90| p90.is_finite() && *p90 > 0.0)
            );
        }
    }
}

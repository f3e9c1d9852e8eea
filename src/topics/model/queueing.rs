//! A topic as an M/D/1 queue that shares its core fairly with the others.

/// What a broker spends on any message, in seconds.
const FORWARDING: f64 = 1e-6;
/// What it spends on passing a message to its topic's thread and on to subscribers, at most.
/// Messages that need less work than this tend to come in blocks.
const HAND_OVER: f64 = 100e-6;
/// The latency of a broker with nothing to do.
const FLOOR: f64 = 200e-6;
/// Beyond this pressure the wait is continued in a straight line, to stay finite.
const KNEE: f64 = 0.95;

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

    fn cost(&self) -> f64 {
        self.work + self.work.min(HAND_OVER) + FORWARDING
    }

    /// Its share with the broker's own costs.
    pub fn busy(&self) -> f64 {
        self.cost() * self.rate
    }
}

/// Sums over some topics.
#[derive(Clone, Copy, Debug, Default)]
pub struct Crowd {
    pub count: usize,
    pub work: f64,
    pub rate: f64,
    pub share: f64,
    pub busy: f64,
}

impl Crowd {
    pub fn without(self, load: Load) -> Crowd {
        Crowd {
            count: self.count - 1,
            ..self.plus(load, -1.0)
        }
    }

    fn plus(self, load: Load, sign: f64) -> Crowd {
        Crowd {
            count: self.count + 1,
            work: self.work + sign * load.work,
            rate: self.rate + sign * load.rate,
            share: self.share + sign * load.share(),
            busy: self.busy + sign * load.busy(),
        }
    }

    /// What is left on one core when other cores take this much load away.
    pub fn relieved(self, cores: f64) -> Crowd {
        let kept = if self.busy > cores {
            1.0 - cores / self.busy
        } else {
            0.0
        };
        Crowd {
            rate: self.rate * kept,
            share: self.share * kept,
            busy: self.busy * kept,
            ..self
        }
    }
}

impl FromIterator<Load> for Crowd {
    fn from_iter<I: IntoIterator<Item = Load>>(loads: I) -> Crowd {
        loads
            .into_iter()
            .fold(Crowd::default(), |crowd, load| crowd.plus(load, 1.0))
    }
}

/// What the others leave, but never less than an equal share.
fn available(others: Crowd) -> f64 {
    (1.0 - others.busy).max(1.0 / (others.count + 1) as f64)
}

/// What a topic needs over what it can get.
pub fn pressure(own: Load, others: Crowd) -> f64 {
    own.busy() / available(others)
}

pub fn p90(own: Load, others: Crowd) -> f64 {
    let pressure = pressure(own, others);
    let bent = pressure.min(KNEE);
    let waits = bent / (1.0 - bent) + (pressure - bent) / (1.0 - KNEE).powi(2);
    // The wait has a nearly exponential tail, whose p90 is ln(10) times its mean.
    FLOOR + own.cost() / available(others) * (1.0 + waits * std::f64::consts::LN_10 / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topics::profile::Outcome;

    #[test]
    fn a_lone_topic_is_close_to_a_simulated_queue() {
        let mut rng = fastrand::Rng::with_seed(1);
        for rate in [2.0, 5.0, 8.0, 9.0] {
            let (own, mut wait) = (Load { work: 0.1, rate }, 0.0_f64);
            let latencies = (0..100_000).map(|_| {
                wait = (wait + own.work + (1.0 - rng.f64()).ln() / rate).max(0.0);
                wait + own.work
            });
            let ratio = p90(own, Crowd::default()) / Outcome::of(latencies.collect()).p90;
            assert!((0.75..1.25).contains(&ratio), "{rate}: {ratio}");
        }
    }
}

//! Follows a rate and its slope (Holt's smoothing), so that it does not lag behind a steady climb.

/// The weights of one period's surprise in the level, the slope and the typical error.
const LEVEL_GAIN: f64 = 0.5;
const SLOPE_GAIN: f64 = 0.12;
const ERROR_GAIN: f64 = 0.15;
/// The part of the slope that outlasts a period. Damping keeps a step from overshooting.
const SLOPE_KEPT: f64 = 0.85;
/// Periods from a change in traffic to a move's effect: a sample, a report and a round.
const HORIZON: f64 = 3.0;
/// The noise assumed until some has been measured.
const FIRST_NOISE: f64 = 0.1;
/// An edge on an SD card sends every five seconds, so a silence this short is no fall in its rate.
const GAP_SECONDS: f64 = 6.5;

#[derive(Clone, Debug, Default)]
pub struct Rate {
    started: bool,
    /// Whether the last sample that counted had anything in it.
    is_flowing: bool,
    level: f64,
    /// Per period.
    slope: f64,
    /// The mean surprise upwards, and downwards.
    above: f64,
    below: f64,
    /// Amount, seconds and periods of samples too short to stand alone.
    held: (f64, f64, f64),
}

impl Rate {
    /// `amount` arrived in `seconds`, which are `periods` scheduling periods.
    pub fn add(&mut self, amount: f64, seconds: f64, periods: f64) {
        self.held = (
            self.held.0 + amount,
            self.held.1 + seconds,
            self.held.2 + periods,
        );
        let is_gap = self.is_flowing && self.held.0 == 0.0 && self.held.1 < GAP_SECONDS;
        if self.held.2 < 0.5 || is_gap {
            return;
        }
        let (amount, seconds, periods) = std::mem::take(&mut self.held);
        let rate = amount / seconds;
        self.is_flowing = amount > 0.0;
        if !self.started {
            // The silence before the first row is not part of the stream.
            self.started = rate > 0.0;
            let each_way = rate * FIRST_NOISE / 2.0;
            (self.level, self.above, self.below) = (rate, each_way, each_way);
            return;
        }
        let weight = |gain: f64| 1.0 - (1.0 - gain).powf(periods);
        let expected = (self.level + self.slope).max(0.0);
        let surprise = rate - expected;
        self.level = expected + weight(LEVEL_GAIN) * surprise;
        self.slope =
            self.slope * SLOPE_KEPT.powf(periods) + weight(SLOPE_GAIN) * surprise / periods;
        self.above += weight(ERROR_GAIN) * (surprise.max(0.0) - self.above);
        self.below += weight(ERROR_GAIN) * ((-surprise).max(0.0) - self.below);
    }

    pub fn level(&self) -> f64 {
        self.level
    }

    /// The rise to expect before a move can take effect, from 0 to 1 times the level.
    pub fn trend(&self) -> f64 {
        self.relative(self.slope * HORIZON)
    }

    /// The typical error, from 0 to 1 times the level. Surprises that all go one way are a change
    /// of level, not noise.
    pub fn noise(&self) -> f64 {
        self.relative(2.0 * self.above.min(self.below))
    }

    fn relative(&self, amount: f64) -> f64 {
        (amount / self.level.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }
}

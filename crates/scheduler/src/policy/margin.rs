//! The room that `adaptive` leaves for traffic that has not come yet.

use super::Round;
use crate::Profile;

/// The weight that history keeps in each round.
const KEPT: f64 = 0.9;
/// Wilder swings are rows that come in bunches. They even out, so they count as no more than this.
pub(crate) const MOST_NOISE: f64 = 0.15;

/// How far the fogs' rates stray in step: 1 if they always do, and one over the root of their number
/// if each goes its own way. Only that part of their noise shows in B.
#[derive(Clone, Copy, Debug, Default)]
pub struct Correlation {
    /// The recent changes in B, and what they would have been had no fog's change offset another's.
    net: f64,
    gross: f64,
}

impl Correlation {
    pub fn observe(&mut self, round: &mut Round) {
        let (mut net, mut gross) = (0.0, 0.0);
        for fog in &mut round.fogs {
            let input = fog.site.profile.input(round.catalogue.replicable());
            let last = std::mem::replace(&mut fog.site.last_input, input);
            if last > 0.0 {
                let change = fog.choice.bytes * (input - last) / input.max(last);
                (net, gross) = (net + change, gross + change.abs());
            }
        }
        self.net = self.net * KEPT + net.abs();
        self.gross = self.gross * KEPT + gross;
    }

    fn ratio(self) -> f64 {
        match self.gross > 0.0 {
            true => self.net / self.gross,
            false => 1.0,
        }
    }
}

/// An allowance of so many times each fog's trend, and so many times its noise.
#[derive(Clone, Copy, Debug)]
pub struct Margin {
    trend: f64,
    noise: f64,
    correlation: f64,
}

impl Margin {
    pub(crate) const NONE: Margin = Margin {
        trend: 0.0,
        noise: 0.0,
        correlation: 1.0,
    };

    /// What a placement needs in order to be kept.
    pub(crate) fn to_stay(correlation: Correlation) -> Self {
        Margin {
            trend: 1.0,
            noise: 0.5,
            correlation: correlation.ratio(),
        }
    }

    /// What it needs in order to be chosen: more, so that the next sample does not undo the move.
    /// A lull looks like room to spare, so it needs more again for each recent move.
    pub(crate) fn to_move(correlation: Correlation, recent_moves: f64) -> Self {
        Margin {
            trend: 1.5,
            noise: 2.0 + 2.0 * recent_moves,
            correlation: correlation.ratio(),
        }
    }

    /// The factor by which a fog's part of B may soon have grown.
    pub(crate) fn pooled(self, profile: &Profile) -> f64 {
        self.growth(profile.trend, profile.noise * self.correlation)
    }

    /// Likewise for its share and its own link, where no other fog's lull can offset a burst.
    pub fn alone(self, profile: &Profile) -> f64 {
        self.growth(profile.trend, profile.noise)
    }

    fn growth(self, trend: f64, noise: f64) -> f64 {
        1.0 + self.trend * trend + self.noise * noise.min(MOST_NOISE)
    }
}

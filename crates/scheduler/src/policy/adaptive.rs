//! The default policy: SOO's objective, with a price on each move and a margin for what is coming.
//!
//! Both the price and the margin grow with the measured noise. With exact figures it follows the
//! optimum closely, and with shaky ones it sits still.

use super::margin::{Correlation, MOST_NOISE, Margin};
use super::round::Fog;
use super::{Round, payback};
use crate::catalogue::Choice;
use crate::knapsack::{self, Effort, Item};
use crate::link::Limit;
use fogline_base::units::ByteRate;

/// The least price of a move, as a part of the mean fog's RU. A smaller gain is never taken.
const LEAST_PRICE: f64 = 0.005;
/// What a move costs on top of that for each unit of noise, and again for each recent move.
const NOISE_PRICE: f64 = 3.0;
/// However noisy the figures, bytes that exceed the least by this part are worth saving.
const MOST_DOUBT: f64 = 0.5;
/// The part of a fog's unrest, and of the regret, that outlasts a round.
const UNREST_KEPT: f64 = 0.99;
const REGRET_KEPT: f64 = 0.95;
/// A job that takes less of a fog than this counts as taking none, and from twice as much in full.
const SLIGHT_SHARE: f64 = 0.01;

/// What is kept from round to round, besides each fog's unrest.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// What has been lost of late by not moving.
    regret: f64,
    correlation: Correlation,
}

pub fn plan(round: &mut Round, history: &mut History) {
    history.correlation.observe(round);
    let room = round.limit.map_or(f64::MAX, Limit::room);
    let budget = round.settings.uplink_max.0.min(room);
    let unit = (total_cost(round) / round.fogs.len() as f64).max(1e-12);
    match trouble(round, budget, Margin::to_stay(history.correlation)) {
        Some(cause) => {
            history.regret = 0.0;
            restore(round, budget, unit, history.correlation, &cause);
        }
        None => improve(round, budget, unit, history),
    }
    for fog in &mut round.fogs {
        let moved = fog.choice.cut != fog.before.cut;
        fog.site.recent_moves = fog.site.recent_moves * UNREST_KEPT + f64::from(moved);
        if moved {
            fog.site.forgone = 0.0;
        }
    }
}

/// Why the placement cannot stay as it is, if it cannot.
fn trouble(round: &Round, budget: f64, margin: Margin) -> Option<String> {
    let bound = match round.limit {
        Some(_) => format!("the {} that the link has room for", ByteRate(budget)),
        None => format!("the budget of {}", ByteRate(budget)),
    };
    let bytes = round.bytes();
    let coming = |fog: &Fog| fog.choice.bytes * margin.pooled(&fog.site.profile);
    let forecast: f64 = round.fogs.iter().map(coming).sum();
    if bytes > budget {
        Some(format!(
            "the uplink needs {}, above {bound}",
            ByteRate(bytes)
        ))
    } else if forecast > budget {
        let (bytes, forecast) = (ByteRate(bytes), ByteRate(forecast));
        Some(format!(
            "the uplink needs {bytes} and may reach {forecast}, above {bound}"
        ))
    } else if round.fogs.iter().any(|fog| !fog.choice.fits()) {
        Some(format!("the fogs' work is spread anew within {bound}"))
    } else {
        let slow = round
            .fogs
            .iter()
            .find(|fog| !suits_link(fog, fog.choice.bytes, 1.0))?;
        let limit = ByteRate(slow.site.limit?.room());
        Some(format!("a fog's link has room for only {limit}"))
    }
}

/// Moves at once, to the cheapest placement that is safe or else to the one that sends the least.
fn restore(round: &mut Round, budget: f64, unit: f64, correlation: Correlation, cause: &str) {
    let priced = |fog: &Fog| price(fog) * unit;
    let with = |margin| solve(round, budget, margin, priced);
    let target = with(Margin::to_move(correlation, 0.0))
        .or_else(|| with(Margin::to_stay(correlation)))
        .unwrap_or_else(|| {
            let lean = |fog| lean_choice(round, fog, Margin::to_stay(correlation));
            let lean: Vec<Choice> = round.fogs.iter().map(lean).collect();
            let is_over = lean.iter().map(|choice| choice.bytes).sum::<f64>() > budget;
            // The budget comes before any margin.
            is_over
                .then(|| with(Margin::NONE))
                .flatten()
                .unwrap_or(lean)
        });
    for (fog, choice) in round.fogs.iter_mut().zip(target) {
        fog.choose(choice, || cause.to_owned());
    }
}

/// Moves once the RU lost by staying has added up to the price of the moves: at once for a large
/// gain, in time for a small one that lasts, and never for one that comes and goes.
fn improve(round: &mut Round, budget: f64, unit: f64, history: &mut History) {
    let regret = &mut history.regret;
    *regret *= REGRET_KEPT;
    let recent_moves: f64 = round.fogs.iter().map(|fog| fog.site.recent_moves).sum();
    let margin = Margin::to_move(history.correlation, recent_moves / round.fogs.len() as f64);
    let Some(mut target) = solve(round, budget, margin, |_| LEAST_PRICE * unit) else {
        return;
    };
    let gain_of = |(fog, choice): (&Fog, &Choice)| {
        let cost = cost(round, fog);
        cost(&fog.choice) - cost(choice)
    };
    let gains = Vec::from_iter(round.fogs.iter().zip(&target).map(gain_of));
    payback::defer_unpaid(round, &mut target, &gains);
    let (mut gain, mut due) = (0.0, 0.0);
    for ((fog, choice), own) in round.fogs.iter().zip(&target).zip(gains) {
        if choice.cut != fog.choice.cut {
            gain += own;
            due += price(fog) * unit;
        }
    }
    *regret = if gain > 0.0 { *regret + gain } else { 0.0 };
    if *regret > due {
        *regret = 0.0;
        for (fog, choice) in round.fogs.iter_mut().zip(target) {
            let cause = fog.trade(&choice);
            fog.choose(choice, || cause.to_owned());
        }
    }
}

/// The placement with the least RU plus prices that keeps within `budget` with `margin`.
fn solve(
    round: &Round,
    budget: f64,
    margin: Margin,
    price: impl Fn(&Fog) -> f64,
) -> Option<Vec<Choice>> {
    let items = |fog: &Fog| {
        let (growth, cost) = (margin.pooled(&fog.site.profile), cost(round, fog));
        let price = price(fog) + payback::least_gain(round, fog);
        let item = |choice: &Choice| Item {
            weight: choice.bytes * growth,
            cost: cost(choice)
                + if std::ptr::eq(choice, &fog.choice) {
                    0.0
                } else {
                    price
                },
        };
        candidates(round, fog, margin).map(item).collect()
    };
    let groups: Vec<Vec<Item>> = round.fogs.iter().map(items).collect();
    let solution = knapsack::solve(&groups, budget, Effort::QUICK)?;
    (round.fogs.iter().zip(solution.picks))
        .map(|(fog, pick)| candidates(round, fog, margin).nth(pick).cloned())
        .collect()
}

/// A fog's part of RU under each cut, but that a slight share does not count. That is mostly the cost
/// of waking up, which forwarding has too, and it must not outweigh a sparse site's bill unless the
/// user has made compute the dearer.
fn cost(round: &Round, fog: &Fog) -> impl Fn(&Choice) -> f64 {
    let weights = round.settings.weights;
    let counted = match weights.compute <= weights.network {
        true => (fog.leanest().share / SLIGHT_SHARE - 1.0).clamp(0.0, 1.0),
        false => 1.0,
    };
    move |choice| {
        let cost = round.model.of(&fog.site.profile, choice);
        counted * weights.compute * cost.cru + weights.network * cost.nru
    }
}

fn total_cost(round: &Round) -> f64 {
    let part = |fog: &Fog| cost(round, fog)(&fog.choice);
    round.fogs.iter().map(part).sum()
}

/// The present cut while it fits, and the others if they would still fit with `margin`.
fn candidates<'a>(round: &Round, fog: &'a Fog, margin: Margin) -> impl Iterator<Item = &'a Choice> {
    let growth = margin.alone(&fog.site.profile);
    let present = Some(&fog.choice).filter(|choice| choice.fits());
    // A backlog holds the edges back, so what looks like a lull is no reason to send more.
    let mut limits = round.limit.iter().chain(&fog.site.limit);
    let most_bytes = match present {
        Some(present) if limits.any(|limit| limit.draining) => present.bytes,
        _ => f64::INFINITY,
    };
    let others = fog.candidates.iter().filter(move |choice| {
        choice.share * growth <= 1.0
            && choice.bytes <= most_bytes
            && suits_link(fog, choice.bytes, growth)
    });
    others.chain(present.filter(|choice| suits_link(fog, choice.bytes, 1.0)))
}

/// The cut that sends the least, unless what it saves over the present one is lost in the noise.
fn lean_choice(round: &Round, fog: &Fog, margin: Margin) -> Choice {
    let leanest = candidates(round, fog, margin).min_by(|a, b| a.bytes.total_cmp(&b.bytes));
    let leanest = leanest.unwrap_or(fog.leanest());
    let may_stay = fog.choice.fits() && suits_link(fog, fog.choice.bytes, 1.0);
    match may_stay && is_lost_in_noise(fog, fog.choice.bytes, leanest.bytes) {
        true => fog.choice.clone(),
        false => leanest.clone(),
    }
}

/// Whether the fog's own link can carry `growth` times `bytes`, or no cut would send markedly less.
fn suits_link(fog: &Fog, bytes: f64, growth: f64) -> bool {
    let is_nearly_least = || is_lost_in_noise(fog, bytes, fog.leanest().bytes);
    (fog.site.limit).is_none_or(|limit| bytes * growth <= limit.room() || is_nearly_least())
}

/// Whether sending `least` in place of `bytes` is too small a saving to tell from the fog's
/// noise, or to pay for the move.
fn is_lost_in_noise(fog: &Fog, bytes: f64, least: f64) -> bool {
    let doubt = fog.site.profile.noise * (1.0 + fog.site.recent_moves);
    bytes <= least * (1.0 + LEAST_PRICE + doubt.min(MOST_DOUBT)) + payback::least_saving(fog)
}

/// What a move of this fog must gain, as a part of the mean fog's RU.
fn price(fog: &Fog) -> f64 {
    let noise = fog.site.profile.noise.min(MOST_NOISE);
    LEAST_PRICE + NOISE_PRICE * noise * (1.0 + fog.site.recent_moves)
}

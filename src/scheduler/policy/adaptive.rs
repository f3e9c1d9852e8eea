//! The default policy: SOO's objective, with a price on each move and a margin for what is coming.
//!
//! Both the price and the margin grow with the measured noise. With exact figures it follows the
//! optimum closely, and with shaky ones it sits still.

use super::Round;
use super::round::Fog;
use crate::scheduler::catalogue::Choice;
use crate::scheduler::knapsack::{self, Effort, Item};
use crate::units::ByteRate;

/// Multiples of a fog's trend plus noise to allow for. A placement is kept while it has the
/// smaller margin and chosen to have the larger, so a move is not undone by the next sample.
const MARGIN_TO_STAY: f64 = 1.0;
const MARGIN_TO_MOVE: f64 = 2.0;
/// What a move that can wait must allow on top of that, for each recent move of the mean fog.
const UNREST_MARGIN: f64 = 3.0;
/// The least price of a move, as a part of the mean fog's RU. A smaller gain is never taken.
const LEAST_PRICE: f64 = 0.005;
/// What a move costs on top of that for each unit of noise, and again for each recent move.
const NOISE_PRICE: f64 = 1.0;
/// The part of a fog's unrest, and of the regret, that outlasts a round.
const UNREST_KEPT: f64 = 0.99;
const REGRET_KEPT: f64 = 0.95;

pub fn plan(round: &mut Round, regret: &mut f64) {
    let budget = round
        .settings
        .uplink_max
        .0
        .min(round.limit.unwrap_or(f64::MAX));
    let unit = (round.cost() / round.fogs.len() as f64).max(1e-12);
    match trouble(round, budget) {
        Some(cause) => {
            *regret = 0.0;
            restore(round, budget, unit, &cause);
        }
        None => improve(round, budget, unit, regret),
    }
    for fog in &mut round.fogs {
        let moved = fog.choice.cut != fog.before.cut;
        fog.site.unrest = fog.site.unrest * UNREST_KEPT + f64::from(moved);
    }
}

/// Why the placement cannot stay as it is, if it cannot.
fn trouble(round: &Round, budget: f64) -> Option<String> {
    let bound = match round.limit {
        Some(_) => format!("the {} that the link has room for", ByteRate(budget)),
        None => format!("the budget of {}", ByteRate(budget)),
    };
    let bytes = round.bytes();
    let coming = |fog: &Fog| fog.choice.bytes * swell(fog, MARGIN_TO_STAY);
    let forecast: f64 = round.fogs.iter().map(coming).sum();
    if bytes > budget {
        Some(format!("B is {}, above {bound}", ByteRate(bytes)))
    } else if forecast > budget {
        let (bytes, forecast) = (ByteRate(bytes), ByteRate(forecast));
        Some(format!(
            "B is {bytes} and may reach {forecast}, above {bound}"
        ))
    } else if round.fogs.iter().any(|fog| !fog.choice.fits()) {
        Some(format!("the fogs' work is spread anew within {bound}"))
    } else {
        let slow = round
            .fogs
            .iter()
            .find(|fog| !suits_link(fog, &fog.choice))?;
        let limit = ByteRate(slow.site.limit?);
        Some(format!("a fog's link has room for only {limit}"))
    }
}

/// Moves at once, to the cheapest placement that is safe or else to the one that sends the least.
fn restore(round: &mut Round, budget: f64, unit: f64, cause: &str) {
    let priced = |fog: &Fog| price(fog) * unit;
    let target = solve(round, budget, MARGIN_TO_MOVE, priced)
        .or_else(|| solve(round, budget, MARGIN_TO_STAY, priced))
        .unwrap_or_else(|| {
            let lean: Vec<Choice> = round.fogs.iter().map(lean_choice).collect();
            let is_over = lean.iter().map(|choice| choice.bytes).sum::<f64>() > budget;
            // The budget comes before any margin.
            let tight = is_over.then(|| solve(round, budget, 0.0, priced));
            tight.flatten().unwrap_or(lean)
        });
    for (fog, choice) in round.fogs.iter_mut().zip(target) {
        fog.choose(choice, || cause.to_owned());
    }
}

/// Moves once the RU lost by staying has added up to the price of the moves: at once for a large
/// gain, in time for a small one that lasts, and never for one that comes and goes.
fn improve(round: &mut Round, budget: f64, unit: f64, regret: &mut f64) {
    *regret *= REGRET_KEPT;
    // A lull looks like room to spare. The more has moved of late, the more room it must show.
    let unrest: f64 = round.fogs.iter().map(|fog| fog.site.unrest).sum();
    let margin = MARGIN_TO_MOVE + UNREST_MARGIN * unrest / round.fogs.len() as f64;
    let Some(target) = solve(round, budget, margin, |_| LEAST_PRICE * unit) else {
        return;
    };
    let (mut gain, mut due) = (0.0, 0.0);
    for (fog, choice) in round.fogs.iter().zip(&target) {
        if choice.cut != fog.choice.cut {
            let cost = |choice| round.model.of(&fog.site.profile, choice).ru;
            gain += cost(&fog.choice) - cost(choice);
            due += price(fog) * unit;
        }
    }
    *regret = if gain > 0.0 { *regret + gain } else { 0.0 };
    if *regret > due {
        *regret = 0.0;
        let before = round.cost();
        let cause = format!("RU falls from {before:.3} to {:.3}", before - gain);
        for (fog, choice) in round.fogs.iter_mut().zip(target) {
            fog.choose(choice, || cause.clone());
        }
    }
}

/// The placement with the least RU plus prices that keeps within `budget` with `margin`.
fn solve(
    round: &Round,
    budget: f64,
    margin: f64,
    price: impl Fn(&Fog) -> f64,
) -> Option<Vec<Choice>> {
    let items = |fog: &Fog| {
        let (swell, price) = (swell(fog, margin), price(fog));
        let item = |choice: &Choice| Item {
            weight: choice.bytes * swell,
            cost: round.model.of(&fog.site.profile, choice).ru
                + if std::ptr::eq(choice, &fog.choice) {
                    0.0
                } else {
                    price
                },
        };
        candidates(fog, margin).map(item).collect()
    };
    let groups: Vec<Vec<Item>> = round.fogs.iter().map(items).collect();
    let solution = knapsack::solve(&groups, budget, Effort::QUICK)?;
    (round.fogs.iter().zip(solution.picks))
        .map(|(fog, pick)| candidates(fog, margin).nth(pick).cloned())
        .collect()
}

/// The present cut while it fits, and the others if they would still fit with `margin`.
fn candidates<'a>(fog: &'a Fog, margin: f64) -> impl Iterator<Item = &'a Choice> {
    let swell = swell(fog, margin);
    let others = (fog.menu.iter()).filter(move |choice| choice.share * swell <= 1.0);
    let present = Some(&fog.choice).filter(|choice| choice.fits());
    others
        .chain(present)
        .filter(|choice| suits_link(fog, choice))
}

/// The cut that sends the least, unless what it saves over the present one is lost in the noise.
fn lean_choice(fog: &Fog) -> Choice {
    let leanest = candidates(fog, MARGIN_TO_STAY).min_by(|a, b| a.bytes.total_cmp(&b.bytes));
    let leanest = leanest.unwrap_or(fog.leanest());
    let may_stay = fog.choice.fits() && suits_link(fog, &fog.choice);
    match may_stay && leanest.bytes * (1.0 + price(fog)) >= fog.choice.bytes {
        true => fog.choice.clone(),
        false => leanest.clone(),
    }
}

/// Whether the fog's own link can carry `choice`, or no cut would be markedly better.
fn suits_link(fog: &Fog, choice: &Choice) -> bool {
    let nearly_least = || fog.leanest().bytes * (1.0 + price(fog));
    (fog.site.limit).is_none_or(|limit| choice.bytes <= limit.max(nearly_least()))
}

/// The factor by which the fog's load may soon have grown.
fn swell(fog: &Fog, margin: f64) -> f64 {
    1.0 + margin * (fog.site.profile.trend + fog.site.profile.noise)
}

/// What a move of this fog must gain, as a part of the mean fog's RU.
fn price(fog: &Fog) -> f64 {
    LEAST_PRICE + NOISE_PRICE * fog.site.profile.noise * (1.0 + fog.site.unrest)
}

//! Single-objective optimisation, from the same paper as RCS: the placement with the least RU.

use super::Round;
use super::round::Fog;
use crate::catalogue::Choice;
use crate::knapsack::{self, Effort, Item};
use fogline_base::units::ByteRate;

/// Returns whether the outcome is proven: the optimum, or that nothing is feasible.
pub fn plan(round: &mut Round) -> bool {
    let (model, max) = (round.model, round.settings.uplink_max);
    let items = |fog: &Fog| {
        let item = |choice: &Choice| Item {
            weight: choice.bytes,
            cost: model.of(&fog.site.profile, choice).ru,
        };
        fog.candidates.iter().map(item).collect()
    };
    let groups: Vec<Vec<Item>> = round.fogs.iter().map(items).collect();
    let Some(solution) = knapsack::solve(&groups, max.0, Effort::EXACT) else {
        let least = ByteRate(round.least_bytes());
        for fog in &mut round.fogs {
            let leanest = fog.leanest().clone();
            take(fog, leanest, || {
                format!("no placement fits {max}, and the least that the uplink needs is {least}")
            });
        }
        return round.catalogue.is_complete();
    };
    for (fog, &pick) in round.fogs.iter_mut().zip(&solution.picks) {
        let choice = fog.candidates[pick].clone();
        let trade = fog.trade(&choice);
        take(fog, choice, || {
            format!("within the budget of {max}, {trade}")
        });
    }
    solution.proven && round.catalogue.is_complete()
}

/// A cut that is exactly as good as the present one is not worth a move.
fn take(fog: &mut Fog, choice: Choice, cause: impl FnOnce() -> String) {
    if (choice.bytes, choice.share) != (fog.choice.bytes, fog.choice.share) {
        fog.choose(choice, cause);
    }
}

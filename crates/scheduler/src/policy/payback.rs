//! What a move costs the uplink, and whether it will earn that back.
//!
//! Nobody knows how long a gain will last, so this is the ski-rental rule: wait until staying has
//! cost as much as moving would.

use super::Round;
use super::round::Fog;
use crate::catalogue::Choice;

/// A gain that would take longer than this to earn a move back is none.
const HORIZON_SECONDS: f64 = 600.0;
/// A move may have to be undone, so it must pay for that too.
const THERE_AND_BACK: f64 = 2.0;

/// The least bytes a second for which this fog is worth moving.
pub fn least_saving(fog: &Fog) -> f64 {
    THERE_AND_BACK * fog.site.profile.move_bytes / HORIZON_SECONDS
}

/// The same in RU.
pub fn least_gain(round: &Round, fog: &Fog) -> f64 {
    round.model.of_bytes(least_saving(fog))
}

/// Adds this round's `gains` to each fog's account, and takes out of `target` the moves that have
/// yet to be paid for.
pub fn defer_unpaid(round: &mut Round, target: &mut [Choice], gains: &[f64]) {
    let seconds = round.settings.period.as_secs_f64();
    for (fog, &gain) in round.fogs.iter_mut().zip(gains) {
        let forgone = &mut fog.site.forgone;
        *forgone = if gain > 0.0 {
            *forgone + gain * seconds
        } else {
            0.0
        };
    }
    let is_paid = |fog: &Fog| fog.site.forgone >= least_gain(round, fog) * HORIZON_SECONDS;
    let fogs = || round.fogs.iter().zip(gains);
    // A move that gains nothing itself makes room for another, which pays for both.
    if fogs().all(|(fog, &gain)| gain <= 0.0 || is_paid(fog)) {
        return;
    }
    for ((fog, &gain), choice) in fogs().zip(target) {
        // To send more may take room that a deferred move was to make.
        if !(gain > 0.0 && is_paid(fog) && choice.bytes <= fog.choice.bytes) {
            *choice = fog.choice.clone();
        }
    }
}

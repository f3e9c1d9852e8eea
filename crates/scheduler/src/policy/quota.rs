//! A fog's monthly quota, as a constraint on every policy that chooses cuts.

use super::Round;
use crate::Pin;
use fogline_base::units::ByteRate;

/// A cut is chosen only if it takes this part of the room, so that noise does not undo the move.
const ROOM_TO_MOVE: f64 = 0.7;
/// The leanest cut is worth a move if it sends at most this part of the present one's bytes.
const MARKEDLY_LESS: f64 = 0.9;

/// Leaves each fog the cuts that its quota has room for, or else the leanest.
pub fn narrow(round: &mut Round) {
    for fog in &mut round.fogs {
        if let Some(room) = fog.site.quota {
            let most = (room * ROOM_TO_MOVE).max(fog.leanest().bytes);
            fog.candidates.retain(|choice| choice.bytes <= most);
        }
    }
}

/// Moves each fog whose cut sends too much to its leanest.
pub fn enforce(round: &mut Round) {
    let is_free = round.fixed_side() == Pin::Auto;
    for fog in round.fogs.iter_mut().filter(|_| is_free) {
        let leanest = fog.leanest().clone();
        if let Some(room) = fog.site.quota.filter(|&room| fog.choice.bytes > room)
            && leanest.bytes <= MARKEDLY_LESS * fog.choice.bytes
        {
            let room = ByteRate(room);
            fog.choose(leanest, || format!("its quota has room for only {room}"));
        }
    }
}

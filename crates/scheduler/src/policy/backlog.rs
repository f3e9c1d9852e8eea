//! A fog's backlog, as a constraint on every policy that chooses cuts.

use super::Round;
use crate::Pin;

/// Once its input has ended a fog's rates fall to nothing, but the rows that wait would still go
/// through its next cut. So it takes none that saves no bytes.
pub fn hold(round: &mut Round) {
    let is_free = round.fixed_side() == Pin::Auto;
    for fog in round.fogs.iter_mut().filter(|_| is_free) {
        let is_leaner = fog.choice.bytes < fog.before.bytes;
        let is_deeper = fog.before.cut.is_subset(&fog.choice.cut);
        let may_stay = fog.pin == Pin::Auto && fog.before.fits();
        if fog.site.has_backlog && may_stay && !is_leaner && !is_deeper {
            fog.choice = fog.before.clone();
        }
    }
}

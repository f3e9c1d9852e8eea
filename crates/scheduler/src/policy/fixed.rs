//! Pins, and the two baselines that act as a pin on every fog.

use super::Round;
use crate::Pin;
use fogline_plan::graph::OpSet;

/// Unasked, a fog takes on more only up to this share, so that one at its limit does not flap.
pub(crate) const ROOM_TO_GROW: f64 = 0.8;

/// Puts each held fog on its side. One that is held to the fog grows up to a share of `room`.
pub fn hold(round: &mut Round, room: f64) {
    let (catalogue, policy, fixed_side) =
        (round.catalogue, round.settings.policy, round.fixed_side());
    let (nothing, everything) = (OpSet::new(), catalogue.replicable().full_cut());
    for fog in &mut round.fogs {
        let (pin, profile, now) = (fog.pin, &fog.site.profile, &fog.choice);
        let cut = match if pin == Pin::Auto { fixed_side } else { pin } {
            Pin::Auto => continue,
            Pin::Cloud => OpSet::new(),
            Pin::Fog if now.fits() => catalogue.fill(profile, &now.cut, &everything, room),
            Pin::Fog => catalogue.fill(profile, &nothing, &now.cut, 1.0),
        };
        fog.choose(catalogue.value(profile, cut), || match pin {
            Pin::Auto => format!("the policy is `{policy}`"),
            Pin::Cloud | Pin::Fog => format!("it is pinned to the {pin}"),
        });
    }
}

//! Resource constraint satisfaction, from "Scheduling Continuous Operators for IoT Edge
//! Analytics" (Ntumba, Georgantas and Christophides, EdgeSys 2021).
//!
//! It is blind to cost and never deepens a cut that it has made, so it can stay over a budget that
//! another placement would meet.

use super::Round;
use crate::Pin;
use fogline_base::units::ByteRate;
use fogline_plan::graph::OpSet;

pub fn plan(round: &mut Round) {
    // The paper adjusts only while B is between its bounds, which could leave a fog overloaded
    // for good.
    adjust(round);
    let bytes = round.bytes();
    if bytes > round.settings.uplink_max.0 {
        replicate(round, bytes);
    } else if bytes < round.settings.uplink_min.0 {
        withdraw(round, bytes);
    }
}

fn adjust(round: &mut Round) {
    for fog in round.fogs.iter_mut().filter(|fog| !fog.choice.fits()) {
        let mut candidates = round
            .catalogue
            .candidates(&fog.site.profile, Some(&fog.choice.cut));
        if let Some(smaller) = candidates.pop() {
            fog.choose(smaller, || "this is the minimum cut of what fits".into());
        }
    }
}

fn replicate(round: &mut Round, mut bytes: f64) {
    let max = round.settings.uplink_max;
    for index in by_rising_rate(round, OpSet::is_empty).into_iter().rev() {
        if bytes <= max.0 {
            break;
        }
        let fog = &mut round.fogs[index];
        let least_bytes_cut = fog.leanest().clone();
        let saved = fog.choice.bytes - least_bytes_cut.bytes;
        fog.choose(least_bytes_cut, || {
            format!(
                "the uplink needs {}, above the budget of {max}",
                ByteRate(bytes)
            )
        });
        bytes -= saved;
    }
}

fn withdraw(round: &mut Round, low: f64) {
    let (min, max) = (round.settings.uplink_min, round.settings.uplink_max);
    let mut bytes = low;
    for index in by_rising_rate(round, |cut| !cut.is_empty()) {
        let fog = &mut round.fogs[index];
        let raw = round.catalogue.value(&fog.site.profile, OpSet::new());
        bytes += raw.bytes - fog.choice.bytes;
        if bytes >= max.0 {
            break;
        }
        fog.choose(raw, || {
            format!(
                "the uplink needs {}, below the minimum of {min}",
                ByteRate(low)
            )
        });
    }
}

/// The places of the unpinned fogs whose cut is `wanted`, by the rate of their raw streams.
fn by_rising_rate(round: &Round, wanted: impl Fn(&OpSet) -> bool) -> Vec<usize> {
    let mut rates: Vec<(f64, usize)> = (round.fogs.iter().zip(0..))
        .filter(|(fog, _)| fog.pin == Pin::Auto && wanted(&fog.choice.cut))
        .map(|(fog, index)| (fog.site.profile.input(round.catalogue.replicable()), index))
        .collect();
    rates.sort_by(|a, b| a.0.total_cmp(&b.0));
    rates.into_iter().map(|(_, index)| index).collect()
}

//! The paper's trade-off, where an operator's CPU weighs about as much as the bytes that it saves.

use super::rig::{ROOMY, Rig, settings};
use crate::Policy;

/// The first fog is weak: the filter takes a fifth of it, and the partial two fifths more.
fn depths(budget: f64, network_weight: f64) -> Vec<usize> {
    let mut settings = settings(Policy::Adaptive, budget);
    settings.bandwidth = Some(fogline_base::units::ByteRate(1e6));
    settings.weights.network = network_weight;
    let mut rig = Rig::new(settings, ROOMY, 1);
    rig.fogs[0].capacity.cores = 0.04;
    rig.jitter = 0.05;
    rig.hold(400e3, 200);
    rig.depths()
}

#[test]
fn a_dear_operator_stays_off_a_weak_fog_that_it_would_fit_until_bytes_matter_more() {
    assert_eq!(depths(1e6, 1.0), [1, 2, 2, 2]);
    assert_eq!(depths(1e6, 3.0), [2, 2, 2, 2]);
    assert_eq!(depths(70e3, 1.0), [2, 2, 2, 2]);
}

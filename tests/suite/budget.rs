//! Trials of the uplink budget on the real day. They run by the clock, so `make trials` runs them.

use crate::support::real_day::RealDay;

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn rcs_keeps_the_real_day_within_half_its_peak() {
    let Some(day) = RealDay::load() else { return };
    let all_cloud = day.start("--policy cloud").finish();
    let budget = all_cloud.peak() / 2;
    let rcs = day
        .start(&format!("--policy rcs --uplink-max {budget}B/s"))
        .finish();
    let (within, moves) = (rcs.within(budget), rcs.status.moves);
    println!(
        "all in the cloud: {:?}\nrcs: {:?}",
        all_cloud.seconds, rcs.seconds
    );
    println!(
        "budget {budget} B/s, kept in {:.0}% of seconds with {moves:?}",
        within * 100.0
    );
    rcs.assert_same_answer(&all_cloud);
    assert!(moves.replicate > 0 && moves.withdraw > 0);
    assert!(within >= 0.9);
}

//! Trials of the uplink budget on the real day. They run by the clock, so `make trials` runs them.

use crate::support::real_day::{Outcome, with_the_day};

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn rcs_keeps_the_real_day_within_half_its_peak() {
    with_the_day(|day, peak| {
        let budget = peak / 2;
        let flags = format!("--policy rcs --uplink-max {budget}B/s");
        let outcome = day.start(&flags).finish();
        outcome.describe(budget);
        let moves = outcome.status.moves;
        assert!(moves.replicate > 0 && moves.withdraw > 0);
        assert!(outcome.within(budget) >= 0.9);
        outcome
    });
}

fn assert_capped(outcome: Outcome, budget: usize) -> Outcome {
    outcome.describe(budget);
    assert_eq!(outcome.within(budget + budget / 20), 1.0);
    outcome
}

#[test]
#[ignore = "takes two minutes on a quiet machine; run `make trials`"]
fn the_hard_cap_holds_in_every_second() {
    // With every cut empty, only the pacing can keep the budget.
    for policy in ["adaptive", "cloud"] {
        with_the_day(|day, peak| {
            let budget = peak / 2;
            let flags = format!("--policy {policy} --uplink-max {budget}B/s --hard-cap");
            assert_capped(day.start(&flags).finish(), budget)
        });
    }
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn the_hard_cap_holds_while_an_outage_is_made_up() {
    with_the_day(|day, peak| {
        let budget = peak / 4;
        let mut replay = day.start(&format!("--uplink-max {budget}B/s --hard-cap"));
        replay.wait_for_noon();
        let cluster = &mut replay.cluster;
        cluster.kill("cloud");
        let spooled = || cluster.metric("edge-1", "fogline_spool_bytes");
        let before = cluster.wait_for("the edge answers", spooled);
        cluster.wait_for("seconds of rows have piled up", || {
            spooled().filter(|&bytes| bytes > before + 2.0 * peak as f64)
        });
        cluster.restart("cloud");
        let outcome = assert_capped(replay.finish(), budget);
        assert!(outcome.peak() > budget * 4 / 5, "the cap held nothing back");
        outcome
    });
}

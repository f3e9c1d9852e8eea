//! Trials of the default policy on the real day. They run by the clock, so `make trials` runs them.

use std::time::Instant;

use fogline::protocol::status::CloudStatus;

use crate::support::real_day::{Outcome, RealDay};

/// Makes fogs so dear that only the budget or the link moves anything to them.
const THRIFTY: &str = "--compute-weight 100000";

/// Runs `trial` with the day and its busiest second under `--policy cloud`, and compares the answers.
fn with_the_day(trial: impl FnOnce(&RealDay, usize) -> Outcome) {
    let Some(day) = RealDay::load() else { return };
    let all_cloud = day.start("--policy cloud").finish();
    trial(&day, all_cloud.peak()).assert_same_answer(&all_cloud);
}

fn describe(outcome: &Outcome, budget: usize) {
    println!(
        "budget {budget} B/s, kept in {:.0}% of seconds, peak {:.1}% of it, {:?}\n{:?}",
        outcome.within(budget) * 100.0,
        outcome.peak() as f64 / budget as f64 * 100.0,
        outcome.status.moves,
        outcome.seconds,
    );
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn adaptive_keeps_the_real_day_within_half_its_peak() {
    with_the_day(|day, peak| {
        let budget = peak / 2;
        let flags = format!("--uplink-max {budget}B/s --record day.trace");
        let outcome = day.start(&flags).finish();
        // Kept, so that the trace in `configs` can be renewed.
        let trace = concat!(env!("CARGO_TARGET_TMPDIR"), "/taxi-day.trace");
        std::fs::copy(outcome.cluster.path("day.trace"), trace).unwrap();
        describe(&outcome, budget);
        assert!(outcome.within(budget) >= 0.96 && outcome.status.moves.total() <= 24);
        outcome
    });
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn the_hard_cap_holds_in_every_second() {
    // With every cut empty, only the pacing can keep the budget.
    for policy in ["adaptive", "cloud"] {
        with_the_day(|day, peak| {
            let budget = peak / 2;
            let flags = format!("--policy {policy} --uplink-max {budget}B/s --hard-cap");
            let outcome = day.start(&flags).finish();
            describe(&outcome, budget);
            assert_eq!(outcome.within(budget + budget / 20), 1.0, "{policy}");
            outcome
        });
    }
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn a_throttled_link_is_relieved_and_drains() {
    let backlog =
        |status: &CloudStatus| status.fogs.iter().map(|fog| fog.backlog_bytes).sum::<u64>();
    with_the_day(|day, peak| {
        let budget = peak * 6 / 5;
        let replay = day.start(&format!("--uplink-max {budget}B/s {THRIFTY}"));
        let cluster = &replay.cluster;
        let before = cluster.wait_for_status("it is noon", |status| {
            status.fogs.iter().map(|fog| fog.input_rows).sum::<u64>() > 110_000
        });
        replay.relay.throttle(Some(budget as f64 / 2.0));
        let throttled = Instant::now();

        let relieved = cluster.wait_for_status("the link moves operators", |status| {
            let mut recent = status.decisions.iter().skip(before.decisions.len());
            status.done || recent.any(|decision| decision.reason.contains("link"))
        });
        let reaction = throttled.elapsed();
        let drained = cluster.wait_for_status("the backlog drains", |status| {
            backlog(status) < backlog(&relieved) / 4 || status.done
        });
        println!(
            "a link of {} B/s was found to carry {:?} after {reaction:.1?}; a backlog of {} B had drained after {:.1?}",
            budget / 2,
            relieved.outlook.link_capacity,
            backlog(&relieved),
            throttled.elapsed(),
        );
        assert!(
            drained
                .outlook
                .fogs
                .iter()
                .any(|fog| fog.input.0 > peak as f64 / 8.0),
            "only the night drained it"
        );
        let outcome = replay.finish();
        describe(&outcome, budget);
        outcome
    });
}

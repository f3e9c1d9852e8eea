//! Trials of the default policy on the real day. They run by the clock, so `make trials` runs them.

use std::cell::Cell;
use std::time::Instant;

use fogline_protocol::status::CloudStatus;

use crate::support::real_day::with_the_day;

/// At equal weights this job is worth moving at any rate. With bytes free of charge, only the
/// budget or the link moves anything to the fogs.
const THRIFTY: &str = "--network-weight 0";

/// The cheapest placement then follows the rate up and down all day.
const THRIFTY_MOVES: u64 = 32;

/// Keeps the trace under `name`, so that the one in `configs` can be renewed.
fn keep_half_the_peak(name: &str, weights: &str, most_moves: u64) {
    with_the_day(|day, peak| {
        let budget = peak / 2;
        let trace = format!("{name}.trace");
        let flags = format!("--uplink-max {budget}B/s --record {trace} {weights}");
        let outcome = day.start(&flags).finish();
        let kept = format!("{}/{trace}", env!("CARGO_TARGET_TMPDIR"));
        std::fs::copy(outcome.cluster.path(&trace), kept).unwrap();
        outcome.describe(budget);
        assert!(outcome.within(budget) >= 0.96 && outcome.status.moves.total() <= most_moves);
        outcome
    });
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn adaptive_keeps_the_real_day_within_half_its_peak() {
    keep_half_the_peak("taxi-day", "", 24);
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn adaptive_keeps_the_budget_while_sparing_the_fogs() {
    keep_half_the_peak("thrifty-day", THRIFTY, THRIFTY_MOVES);
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn a_throttled_link_is_relieved_and_drains() {
    let operators =
        |status: &CloudStatus| status.fogs.iter().map(|fog| fog.cut.len()).sum::<usize>();
    with_the_day(|day, peak| {
        // The whole day fits the budget, and noon does not fit half of it.
        let budget = peak * 6 / 5;
        let link = budget as f64 / 2.0;
        let replay = day.start(&format!("--uplink-max {budget}B/s {THRIFTY}"));
        let before = replay.wait_for_noon();
        replay.relay.throttle(Some(link));
        let throttled = Instant::now();

        let most = Cell::new(0);
        let backlog = |status: &CloudStatus| {
            let bytes = status.fogs.iter().map(|fog| fog.backlog_bytes).sum::<u64>();
            most.set(most.get().max(bytes));
            bytes
        };
        let relieved = replay.cluster.wait_for_status("operators move", |status| {
            backlog(status) > 0 && operators(status) > operators(&before) || status.done
        });
        let reaction = throttled.elapsed();
        let drained = replay.cluster.wait_for_status("it drains", |status| {
            backlog(status) < most.get() / 4 || status.done
        });
        let recovery = throttled.elapsed();
        let outcome = replay.finish();
        for decision in &outcome.status.decisions {
            let (at, fog, reason) = (decision.at_seconds, &decision.fog, &decision.reason);
            println!("{at:.1}s {} on {fog}: {reason}", decision.direction);
        }
        println!(
            "on a link of {link} B/s, operators moved after {reaction:.1?}, and a backlog of {} B had drained after {recovery:.1?}",
            most.get(),
        );
        outcome.describe(budget);

        let cause = relieved.decisions.last().map(|decision| &decision.reason);
        assert!(
            cause.is_some_and(|cause| cause.contains("link")),
            "{cause:?}"
        );
        let input: f64 = drained.outlook.fogs.iter().map(|fog| fog.input.0).sum();
        assert!(input > link * 0.8, "only the night drained it");
        assert!(outcome.status.moves.total() <= THRIFTY_MOVES);
        outcome
    });
}

use super::*;
use crate::tests::rig::{PERIOD, ROOMY, Rig, settings};
use crate::trace::{self, TraceEntry};
use crate::{Policy, Recorder};

const CHEAP: &str = include_str!("../../../../configs/paper-cheap.toml");
const COSTLY: &str = include_str!("../../../../configs/paper-costly.toml");
const TAXI_DAY: &str = include_str!("../../../../configs/taxi-day.trace");
const SMALL: &str = r#"
    uplink_max = "100B/s"
    operator = [{ name = "half", selectivity = 0.5, cost = 2 }]
    fog = [{ capacity = "1KB" }]
    traffic = { steps = [["150B/s"]] }
"#;

fn compare(records: &[TraceEntry], overrides: &Overrides) -> Report {
    let runs = Policy::ALL.map(|policy| run(records, policy, overrides, None).unwrap());
    Report::new(runs.into())
}

fn compare_on(scenario: &str) -> Report {
    compare(&Scenario::read(scenario).unwrap(), &Overrides::default())
}

fn assert_adaptive_keeps_up(report: &Report) {
    let [soo, adaptive] = [Policy::Soo, Policy::Adaptive].map(|policy| report.run(policy).unwrap());
    let mean_ru = |run: &Run| run.mean(|step| step.cost.ru);
    assert!(mean_ru(adaptive) <= 1.01 * mean_ru(soo), "\n{report}");
    for (ours, best) in adaptive.steps.iter().zip(&soo.steps) {
        assert!(best.proven_optimal);
        assert!(!ours.is_over_budget() || best.is_over_budget(), "{ours:?}");
    }
}

#[test]
fn the_papers_experiment_has_the_papers_shape() {
    let most = |savings: &[f64]| savings.iter().copied().fold(0.0, f64::max);
    let cheap = compare_on(CHEAP).savings().unwrap();
    assert!((0.33..0.40).contains(&most(&cheap[..4])), "{cheap:?}");
    assert!((0.15..0.27).contains(&most(&cheap[4..])), "{cheap:?}");

    let costly = compare_on(COSTLY);
    assert!(most(&costly.savings().unwrap()) < 0.01, "\n{costly}");
    let nru = costly.by_rate(costly.run(Policy::Soo).unwrap(), |step| step.cost.nru);
    assert!(nru[8] > 1.0, "\n{costly}");
    assert!(costly.to_string().contains("No placement fits"));
}

#[test]
fn adaptive_keeps_up_with_soo_in_the_papers_experiment() {
    for scenario in [CHEAP, COSTLY] {
        for seed in 1..=5 {
            let reseeded = scenario.replace("seed = 1", &format!("seed = {seed}"));
            assert_adaptive_keeps_up(&compare_on(&reseeded));
        }
    }
}

#[test]
fn adaptive_keeps_up_with_soo_on_the_taxi_day() {
    let records = trace::read(TAXI_DAY).unwrap();
    for weight in [1.0, 10.0, 100.0] {
        let overrides = Overrides {
            compute_weight: Some(weight),
            ..Overrides::default()
        };
        let report = compare(&records, &overrides);
        assert_adaptive_keeps_up(&report);
        assert!(report.run(Policy::Adaptive).unwrap().moves() <= 24);
    }
}

#[test]
fn the_general_cost_counts_edges_delays_and_the_cloud() {
    let fog = r#"capacity = "1KB", delay = "40ms", edge_delay = "10ms",
        edge_bandwidth = "1500B/s", edge_capacity = "300B", edge_cost = 1"#;
    let scenario = SMALL.replace(r#"capacity = "1KB""#, &fog.replace('\n', ""));
    let report = compare_on(&format!("cloud_capacity = \"10KB\"\n{scenario}"));
    for (policy, cru, nru) in [
        (Policy::Cloud, 0.5 + 0.03, 0.1 + 6.0),
        (Policy::Soo, 0.5 + 0.3, 0.1 + 3.0),
    ] {
        let cost = report.run(policy).unwrap().steps[0].cost;
        assert!(
            (cost.cru - cru).abs() + (cost.nru - nru).abs() < 1e-12,
            "{cost:?}"
        );
    }
}

#[test]
fn a_bad_scenario_is_explained() {
    for (good, bad, complaint) in [
        ("100B/s", "100", "not a rate"),
        ("100B/s", "0B/s", "above zero"),
        ("1KB", "0B", "above zero"),
        ("cost =", "price =", "unknown field `price`"),
        ("cost = 2", "cost = nan", "0 or more"),
        ("cost = 2", "cost = inf", "out of range"),
        (
            "cost = 2",
            r#"cost = 2, inputs = ["half"]"#,
            "earlier operator",
        ),
        (r#""half""#, r#""source""#, "used twice"),
        ("capacity", "count = 2, capacity", "1 rates for 2 fogs"),
        ("capacity", "count = 4000000000, capacity", "too many"),
        (
            "capacity",
            r#"edge_bandwidth = "0B/s", capacity"#,
            "out of range",
        ),
        (r#"steps = [["150B/s"]]"#, "", "needs a fog"),
    ] {
        let error = Scenario::read(&SMALL.replace(good, bad)).unwrap_err();
        assert!(error.contains(complaint), "{bad}: {error}");
    }
}

fn record_a_swing() -> (String, usize) {
    let mut rig = Rig::new(settings(Policy::Adaptive, 100e3), ROOMY, 0);
    rig.jitter = 0.1;
    let (mut recorder, mut text) = (Recorder::default(), String::new());
    for round in 0..60 {
        rig.step(200e3 - 190e3 * (f64::from(round) / 10.0).cos());
        text += &recorder.record(PERIOD * round, rig.scheduler.planner());
    }
    (text, rig.decisions.len())
}

#[test]
fn a_trace_replays_to_the_moves_that_were_made() {
    let (text, moves) = record_a_swing();
    let report = compare(&trace::read(&text).unwrap(), &Overrides::default());
    assert!(moves > 0);
    assert_eq!(report.run(Policy::Adaptive).unwrap().moves(), moves);
    assert_eq!(report.csv().lines().count(), 1 + 5 * 60);
    let plot = plot("a<b", &report, Term::Ru).to_string();
    assert_eq!(plot.matches("<polyline").count(), 5);
    assert!(plot.contains("a&lt;b") && !plot.contains("NaN"));
}

#[test]
fn a_torn_trace_is_read_and_a_damaged_one_refused() {
    let (text, _) = record_a_swing();
    assert_eq!(trace::read(&text[..text.len() - 20]).unwrap().len(), 2 + 59);
    let settings = text.lines().nth(2).unwrap();
    for (good, bad, complaint) in [
        (
            r#"{"version":1}"#,
            "uplink_max = 1",
            "line 1: this is not a trace",
        ),
        (r#""version":1"#, r#""version":2"#, "version 2"),
        (settings, r#"{"version":1}"#, "before the settings"),
        (
            r#""inputs":[0]"#,
            r#""inputs":[9]"#,
            "line 2: an operator comes before",
        ),
        (r#""bytes":"#, r#""bytes":-"#, "line 4: the figures for `a`"),
    ] {
        let error = trace::read(&text.replacen(good, bad, 1))
            .unwrap_err()
            .to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

//! Live control over hours, against a placement that is fixed for the peak.

mod fleet;
mod zones;

use fogline_topics::model::{Load, Model};
use fogline_topics::place::{Demand, Heuristic, Problem, Search, Site};
use fogline_topics::profile::Scale;
use fogline_topics::{Config, DEFAULT_K};

use self::fleet::{Fleet, Outcome};
use crate::support::shared;

/// The paper's, in seconds.
const TARGET: f64 = 1.0;

/// What `topics place` makes of them.
fn plan(loads: &[Load]) -> Vec<Vec<usize>> {
    let model = Model::default();
    let problem = Problem {
        topics: (loads.iter().map(|&load| Demand::planned(load, TARGET))).collect(),
        sites: vec![Site::standard(&model); loads.len()],
        k: DEFAULT_K,
    };
    let mut placement = problem.place(Heuristic::BestFit, Search::default());
    assert_eq!(placement.unmet, [0; 0]);
    placement.sets.retain(|set| !set.is_empty());
    placement.sets
}

/// Live control may use half as many brokers again as the plan for these loads.
fn fleet(loads: &[Load], is_fixed: bool, seed: u64) -> Fleet {
    let topics = loads.iter().enumerate().map(|(index, Load { work, rate })| {
        let millis = (work * 1e3).round();
        format!("[[topic]]\nname = 'zone/{index}'\nrate = {rate:.1}\np90 = '{TARGET}s'\nwork = '{millis}ms'\n")
    });
    let (config, sets) = (
        Config::parse(&topics.collect::<String>()).unwrap(),
        plan(loads),
    );
    match is_fixed {
        true => Fleet::new(config, sets.len(), &sets, seed),
        false => Fleet::new(config, sets.len() * 3 / 2, &[], seed),
    }
}

fn random_loads(count: usize, seed: u64) -> Vec<Load> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| Scale(1.0).draw(&mut rng)).collect()
}

fn describe(name: &str, outcome: &Outcome) {
    let hourly = outcome
        .brokers
        .chunks(60)
        .map(|own| own.iter().sum::<f64>() / own.len() as f64);
    println!(
        "{name}: {:.2}% of topic-minutes met, {:.1} broker-hours, {} moves, {} messages, headroom {:.0}% at the end; brokers by the hour {:.1?}",
        outcome.met * 100.0,
        outcome.broker_hours(),
        outcome.moves,
        outcome.messages,
        outcome.headroom * 100.0,
        Vec::from_iter(hourly),
    );
}

#[test]
fn brokers_follow_a_load_that_falls_and_rises() {
    let loads = random_loads(12, 1);
    let share = |second: usize| 0.6 + 0.4 * (second as f64 / 1_200.0 * std::f64::consts::TAU).cos();
    let live = fleet(&loads, false, 1).run(20, |topic, second| loads[topic].rate * share(second));
    describe("live", &live);
    let peak = plan(&loads).len() as f64;
    assert!(live.met >= 0.98 && live.moves < 60);
    assert!(live.brokers[10] <= peak / 2.0 && live.brokers[19] >= peak - 0.5);
}

#[test]
#[ignore = "replays a day"]
fn over_the_real_day_live_control_meets_targets_on_fewer_broker_hours() {
    let Some(dir) = shared::dir() else { return };
    let zones = zones::read(&dir.join("data/yellow_2015-12-01_day.csv.gz"), 50);
    let replay = |name, loads: Vec<Load>, is_fixed| {
        let rate = |topic: usize, second| zones[topic].rate(second);
        let outcome = fleet(&loads, is_fixed, 1).run(zones::DAY_SECONDS / 60, rate);
        describe(name, &outcome);
        outcome
    };
    let at = |quarter| Vec::from_iter(zones.iter().map(|zone| zone.load(quarter)));
    let total = |loads: &Vec<Load>| loads.iter().map(Load::share).sum::<f64>();
    let busiest = (0..zones::QUARTERS)
        .map(at)
        .max_by(|a, b| total(a).total_cmp(&total(b)));
    let peaks = Vec::from_iter(zones.iter().map(zones::Zone::peak));
    let live = replay("live", peaks.clone(), false);
    let fixed = [
        replay("fixed for each zone's peak", peaks, true),
        replay("fixed for the city's peak", busiest.unwrap(), true),
    ];
    let sufficient = fixed.iter().filter(|fixed| fixed.met >= 0.99);
    let least = sufficient.map(Outcome::broker_hours).reduce(f64::min);
    assert!(live.met >= 0.99 && live.broker_hours() <= 0.7 * least.unwrap());
}

#[test]
#[ignore = "runs for hours of virtual time"]
fn under_a_steady_load_feedback_narrows_the_headroom() {
    for seed in 1..=3 {
        let loads = random_loads(50, seed);
        let live = fleet(&loads, false, seed).run(120, |topic, _| loads[topic].rate);
        let planned = plan(&loads).len() as f64;
        describe(&format!("planned on {planned}, live"), &live);
        // With the headroom that it starts from, it would need a fifth more.
        let settled = live.brokers[60..].iter().sum::<f64>() / 60.0;
        assert!(live.met >= 0.99 && settled <= 1.1 * planned);
    }
}

use super::rig::{settings, thrifty};
use crate::*;
use fogline_plan::graph::{self, OpSet, Replicable, shapes};

/// A chain of two operators that halve the bytes and then keep a fifth, each at `cpu` of the fog.
fn halving(rate: f64, cpu: f64) -> Profile {
    let load = |bytes, cpu| Load {
        bytes,
        cpu,
        memory: 0.0,
    };
    Profile {
        loads: vec![
            load(rate, 0.0),
            load(rate / 2.0, cpu),
            load(rate / 10.0, cpu),
        ],
        ..Profile::default()
    }
}

fn planner(replicable: Replicable, settings: Settings, fogs: usize) -> Planner {
    let mut planner = Planner::new(replicable, settings);
    (0..fogs).for_each(|fog| planner.join(&fog.to_string()));
    planner
}

/// Runs a round, and returns how many operators each fog has after it.
fn depths(planner: &mut Planner, profiles: &[Profile]) -> Vec<usize> {
    let names = || (0..profiles.len()).map(|fog| fog.to_string());
    for (name, profile) in names().zip(profiles) {
        planner.set_profile(&name, profile.clone());
    }
    planner.round();
    names()
        .map(|name| planner.cut(&name).unwrap().len())
        .collect()
}

#[test]
fn rcs_replicates_the_fastest_and_withdraws_the_slowest() {
    let mut rcs = planner(shapes::chain(2), settings(Policy::Rcs, 100.0), 3);
    let mut at = |rates: [f64; 3]| depths(&mut rcs, &rates.map(|rate| halving(rate, 0.1)));
    assert_eq!(at([20.0, 50.0, 30.0]), [0, 0, 0]);
    assert_eq!(at([40.0, 100.0, 60.0]), [0, 2, 2]);
    assert_eq!(at([50.0, 60.0, 10.0]), [0, 2, 2], "between the bounds");
    assert_eq!(at([10.0, 80.0, 20.0]), [0, 2, 0]);
    assert_eq!(at([10.0, 20.0, 20.0]), [0, 0, 0]);
}

#[test]
fn only_rcs_leaves_a_shallow_cut_over_budget() {
    for (policy, depth) in [(Policy::Rcs, 1), (Policy::Soo, 2), (Policy::Adaptive, 2)] {
        let mut planner = planner(shapes::chain(2), settings(policy, 100.0), 1);
        assert_eq!(depths(&mut planner, &[halving(300.0, 0.6)]), [1]);
        assert_eq!(planner.outlook().least_budget.unwrap().0, 150.0);
        assert_eq!(depths(&mut planner, &[halving(300.0, 0.1)]), [depth]);
        assert_eq!(planner.outlook().least_budget, None);
    }
}

#[test]
fn an_operator_that_saves_nothing_stays_in_the_cloud() {
    let mut profile = halving(300.0, 0.0);
    profile.loads[2].bytes = profile.loads[1].bytes;
    for policy in [Policy::Rcs, Policy::Soo, Policy::Adaptive] {
        let mut planner = planner(shapes::chain(2), settings(policy, 100.0), 1);
        assert_eq!(depths(&mut planner, std::slice::from_ref(&profile)), [1]);
    }
}

#[test]
fn a_wide_graph_is_searched() {
    let light = Load {
        bytes: 1.0,
        cpu: 0.001,
        memory: 0.0,
    };
    let mut profile = Profile {
        loads: vec![light; 101],
        ..Profile::default()
    };
    profile.loads[0].bytes = 1000.0;
    for policy in [Policy::Rcs, Policy::Soo, Policy::Adaptive] {
        let mut planner = planner(shapes::fan(100), settings(policy, 500.0), 1);
        assert_eq!(depths(&mut planner, std::slice::from_ref(&profile)), [100]);
        assert!(!planner.is_proven_optimal());
        // With one reader left in the cloud the raw stream must cross, and the rest only add to it.
        let mut heavy = profile.clone();
        heavy.loads[7].memory = 2.0;
        assert_eq!(depths(&mut planner, &[heavy]), [0]);
    }
}

#[test]
fn noise_that_evens_out_across_fogs_needs_little_margin() {
    let budget_used = |in_step: bool| {
        let mut adaptive = planner(shapes::chain(2), thrifty(100e3), 100);
        // The fogs start well within the budget, and a lower one then forces moves.
        for round in 0..=20 {
            let profile = |fog: i32| {
                let is_up = (round + if in_step { 0 } else { fog }) % 2 == 0;
                let rate = if is_up { 820.0 } else { 780.0 };
                Profile {
                    noise: 0.1,
                    ..halving(rate, 0.1)
                }
            };
            if round == 20 {
                adaptive.set_settings(thrifty(60e3));
            }
            depths(&mut adaptive, &Vec::from_iter((0..100).map(profile)));
        }
        adaptive.outlook().predicted.0 / 60e3
    };
    assert!((0.8..0.85).contains(&budget_used(true)));
    assert!((0.98..=1.0).contains(&budget_used(false)));
}

fn random_profile(replicable: &Replicable, rng: &mut fastrand::Rng) -> Profile {
    let mut profile = Profile::default();
    for op in replicable.ops() {
        let input: f64 = op
            .inputs
            .iter()
            .map(|&input| profile.loads[input].bytes)
            .sum();
        profile.loads.push(Load {
            bytes: if op.inputs.is_empty() {
                100.0
            } else {
                input * 0.7
            } * rng.f64(),
            cpu: rng.f64() * 0.5,
            memory: rng.f64() * 0.4,
        });
    }
    profile
}

/// The B and RU of every placement that respects the fogs, from the paper's formulas.
fn every_placement(
    replicable: &Replicable,
    profiles: &[Profile],
    settings: &Settings,
) -> Vec<(f64, f64)> {
    let Weights { compute, network } = settings.weights;
    let cuts: Vec<OpSet> = graph::cuts(replicable, usize::MAX).unwrap();
    let mut placements = vec![(0.0, 0.0)];
    for profile in profiles {
        let mut longer = Vec::new();
        for cut in &cuts {
            let bytes: f64 = replicable
                .crossing(cut)
                .iter()
                .map(|op| profile.loads[op].bytes)
                .sum();
            let share = profile.usage(cut).share();
            let ru =
                compute * share / profiles.len() as f64 + network * bytes / settings.uplink_max.0;
            if share <= 1.0 {
                longer.extend(placements.iter().map(|(b, r)| (b + bytes, r + ru)));
            }
        }
        placements = longer;
    }
    placements
}

#[test]
fn soo_equals_brute_force_and_adaptive_is_close() {
    let (mut infeasible, mut bound_by_budget) = (0, 0);
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (replicable, fogs) = (shapes::random(&mut rng, 4), rng.usize(1..=4));
        let profiles: Vec<Profile> = (0..fogs)
            .map(|_| random_profile(&replicable, &mut rng))
            .collect();
        let raw: f64 = profiles
            .iter()
            .map(|profile| profile.input(&replicable))
            .sum();
        let mut settings = settings(Policy::Soo, raw * (0.5 + 0.6 * rng.f64()));
        settings.weights.compute = 4.0 * rng.f64();

        let placements = every_placement(&replicable, &profiles, &settings);
        let least_ru = |max: f64| {
            let within = placements.iter().filter(|(bytes, _)| *bytes <= max);
            within.map(|&(_, ru)| ru).min_by(f64::total_cmp)
        };
        let [soo, adaptive] = [Policy::Soo, Policy::Adaptive].map(|policy| {
            let mut planner = planner(replicable.clone(), Settings { policy, ..settings }, fogs);
            depths(&mut planner, &profiles);
            assert_eq!(planner.is_proven_optimal(), policy == Policy::Soo);
            planner.outlook()
        });
        if let Some(best) = least_ru(settings.uplink_max.0) {
            assert!((soo.cost.ru - best).abs() < 1e-9, "seed {seed}");
            assert!(adaptive.cost.ru <= best * 1.01, "seed {seed}");
            assert!(adaptive.predicted <= settings.uplink_max, "seed {seed}");
            assert_eq!(soo.least_budget, None, "seed {seed}");
            bound_by_budget += usize::from(least_ru(f64::MAX) < Some(best));
        } else {
            let least = placements
                .iter()
                .map(|&(bytes, _)| bytes)
                .fold(f64::MAX, f64::min);
            assert!((soo.predicted.0 - least).abs() < 1e-9, "seed {seed}");
            assert_eq!(soo.least_budget, Some(soo.predicted), "seed {seed}");
            infeasible += 1;
        }
    }
    assert!(
        infeasible > 200 && bound_by_budget > 200,
        "{infeasible}, {bound_by_budget}"
    );
}

#[test]
fn bad_settings_are_named() {
    assert_eq!("RCS".parse(), Ok(Policy::Rcs));
    assert!(
        "best"
            .parse::<Policy>()
            .unwrap_err()
            .contains("soo, adaptive")
    );
    assert!(
        settings(Policy::Rcs, 0.0)
            .check()
            .unwrap_err()
            .contains("maximum")
    );
    let mut settings = Settings::default();
    assert_eq!(settings.check(), Ok(()));
    settings.weights.network = f64::NAN;
    assert!(settings.check().unwrap_err().contains("weights"));
}

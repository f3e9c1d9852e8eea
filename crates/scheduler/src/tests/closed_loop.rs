use super::rig::{DAY_PEAK, PERIOD, ROOMY, Rig, day_rate, settings, thrifty};
use crate::*;
use fogline_plan::graph::shapes;

const HALF_PEAK: f64 = DAY_PEAK / 2.0;

/// Runs a day in 30 seconds, and returns in how many of them B was over the budget.
fn run_day(rig: &mut Rig) -> usize {
    rig.jitter = 0.15;
    let bytes: Vec<f64> = (0..120).map(|round| rig.step(day_rate(round))).collect();
    let is_over = |second: &&[f64]| second.iter().sum::<f64>() / 4.0 > HALF_PEAK;
    bytes.chunks(4).filter(is_over).count()
}

#[test]
fn rcs_follows_a_fast_day() {
    for seed in 0..20 {
        let mut rig = Rig::new(settings(Policy::Rcs, HALF_PEAK), ROOMY, seed);
        let over = run_day(&mut rig);
        assert!(over <= 3, "seed {seed}: {over} seconds over");
        assert_eq!(
            rig.decisions[0].direction,
            Direction::Replicate,
            "seed {seed}"
        );
        assert_eq!(rig.depths(), [0; 4], "seed {seed}");
    }
}

#[test]
fn adaptive_follows_a_fast_day_with_few_moves() {
    for seed in 0..20 {
        for settings in [settings(Policy::Adaptive, HALF_PEAK), thrifty(HALF_PEAK)] {
            let mut rig = Rig::new(settings, ROOMY, seed);
            let (over, moves) = (run_day(&mut rig), rig.decisions.len());
            assert!(over <= 1, "seed {seed}: {over} seconds over");
            assert!((1..=24).contains(&moves), "seed {seed}: {moves} moves");
        }
    }
}

#[test]
fn adaptive_moves_before_a_rise_breaks_the_budget() {
    let mut rig = Rig::new(thrifty(100e3), ROOMY, 0);
    rig.hold(40e3, 40);
    assert_eq!(rig.depths(), [0; 4]);
    for round in 0..40 {
        let bytes = rig.step(40e3 + 5e3 * f64::from(round));
        assert!(bytes <= 100e3, "round {round}: {bytes}");
    }
    assert!(rig.decisions[0].reason.contains("may reach"));
}

#[test]
fn noise_seldom_moves_anything() {
    let mut moves = [0, 0];
    for seed in 0..10 {
        for (count, policy) in moves.iter_mut().zip([Policy::Adaptive, Policy::Soo]) {
            let mut rig = Rig::new(
                Settings {
                    policy,
                    ..thrifty(100e3)
                },
                ROOMY,
                seed,
            );
            rig.jitter = 0.2;
            rig.hold(150e3, 100);
            rig.decisions.clear();
            rig.hold(150e3, 200);
            *count += rig.decisions.len();
        }
    }
    assert!(moves[0] * 50 < moves[1], "{moves:?}");
}

#[test]
fn a_fog_that_shrinks_is_adjusted() {
    for policy in [Policy::Fog, Policy::Rcs, Policy::Soo, Policy::Adaptive] {
        let mut rig = Rig::new(settings(policy, 20e3), ROOMY, 0);
        rig.hold(400e3, 10);
        assert_eq!(rig.depths(), [2; 4], "{policy}");
        rig.decisions.clear();

        // The first needs 0.008 cores to filter and 0.024 in all.
        rig.fogs[0].capacity.cores = 0.015;
        rig.fogs[1].capacity.memory_bytes = 10_000;
        rig.fogs[2].capacity.cores = 1e-6;
        rig.hold(400e3, 20);
        assert_eq!(rig.depths(), [1, 1, 0, 2], "{policy}");
        assert_eq!(rig.decisions.len(), 3, "{policy}");
        for decision in &rig.decisions {
            let scarce = if decision.fog == "b" {
                "of its memory"
            } else {
                "of its CPU"
            };
            assert_eq!(decision.direction, Direction::Adjust, "{policy}");
            assert!(decision.reason.contains(scarce), "{}", decision.reason);
        }
    }
}

#[test]
fn a_tiny_fog_is_given_nothing() {
    let tiny = Capacity {
        cores: 1e-5,
        ..ROOMY
    };
    for policy in Policy::ALL {
        let mut rig = Rig::new(settings(policy, 1e3), tiny, 0);
        rig.hold(400e3, 10);
        rig.scheduler.pin("a", Pin::Fog);
        assert_eq!(rig.scheduler.enforce(), [], "{policy}");
        assert_eq!(rig.decisions, [], "{policy}");
        let least = rig.scheduler.outlook().least_budget.unwrap();
        assert!((least.0 / 401.6e3 - 1.0).abs() < 1e-6, "{least}");
    }
}

#[test]
fn a_pin_acts_without_figures_and_outlives_its_fog() {
    let mut rig = Rig::new(settings(Policy::Cloud, 1e6), ROOMY, 0);
    rig.scheduler.pin("b", Pin::Fog);
    assert_eq!(rig.scheduler.enforce()[0].reason, "it is pinned to the fog");
    rig.scheduler.leave("b");
    rig.scheduler.forget("b");
    rig.scheduler.join("b");
    assert_eq!(rig.scheduler.enforce()[0].direction, Direction::Replicate);
    rig.hold(1e3, 5);
    assert_eq!(rig.depths(), [0, 2, 0, 0]);
    rig.scheduler.pin("b", Pin::Auto);
    assert_eq!(rig.scheduler.enforce()[0].direction, Direction::Withdraw);
    assert!(rig.scheduler.pins().is_empty());
}

#[test]
fn absurd_reports_leave_every_figure_finite() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let replicable = shapes::random(&mut rng, 30);
        let mut settings = settings(Policy::ALL[seed as usize % 5], 1e4);
        settings.hard_cap = true;
        let mut scheduler = Scheduler::new(replicable.clone(), settings);
        scheduler.join("a");
        scheduler.join("b");
        for round in 0..8 {
            let real = [0.0, -1.0, 1.0, f32::NAN, f32::INFINITY][rng.usize(..5)];
            let (fog, ops) = (["a", "b", "gone"][rng.usize(..3)], rng.usize(..40));
            let mut any = || [0, 1, 250_000, u64::MAX][rng.usize(..4)];
            let half = HalfSample {
                span_micros: any(),
                ops: std::iter::repeat_with(|| OpSample {
                    batches_out: any(),
                    rows_in: any(),
                    rows_out: any(),
                    bytes_out: any(),
                    cpu_micros: any(),
                    state_bytes: any(),
                    flushes: any(),
                    pending_bytes: any(),
                })
                .take(ops)
                .collect(),
            };
            let uplink = UplinkSample {
                bytes: any(),
                row_bytes: any(),
            };
            scheduler.observe(PERIOD * (round / 2), fog, half.clone(), uplink);
            let report = FogSample {
                half,
                capacity: Capacity {
                    cores: real,
                    memory_bytes: any(),
                    speed: real,
                },
                backlog_bytes: any(),
                topic_backlog_bytes: 0,
                topics_fall_behind: false,
                arrivals: Arrivals {
                    received: any(),
                    spooled: any(),
                    bursts: any(),
                },
                frame_bytes: any() as u32,
            };
            scheduler.report(fog, report);
            assert!(
                scheduler
                    .round()
                    .iter()
                    .all(|decision| replicable.is_cut(&decision.cut))
            );
            let outlook = scheduler.outlook();
            let paces: f64 = outlook.fogs.iter().map(|fog| fog.pace.unwrap().0).sum();
            assert!(
                outlook.cost.ru.is_finite() && (paces - 1e4).abs() < 1e-6,
                "seed {seed}"
            );
            assert!(
                outlook.fogs.iter().all(|fog| fog.cpu_share <= 1.0),
                "seed {seed}"
            );
        }
    }
}

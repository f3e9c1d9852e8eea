//! Times one round of `adaptive` for many fogs, against the lower bound and against HiGHS.
//!
//! Each time is the median of several rounds.
//! A round includes turning the fogs' samples into profiles. Each is the hardest kind: every fog
//! starts at the empty cut, B is twice the budget, and the fogs are dear enough for the budget to bind.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fogline_base::units::ByteRate;
use fogline_plan::graph::{Replicable, ReplicableOp, ReplicableRole};
use fogline_scheduler::*;

const OPERATORS: usize = 50;
const REPEATS: usize = 7;
/// Enough steady reports for the estimator to stop allowing for noise.
const REPORTS: usize = 60;
const MEAN_RATE: f64 = 100e3;
const ROW_BYTES: f64 = 20.0;

/// `branches` chains of equal length that all read one source.
fn graph(branches: usize) -> Replicable {
    let length = OPERATORS / branches;
    let op = |id: usize| ReplicableOp {
        label: format!("operator {id}"),
        role: if id == 0 {
            ReplicableRole::Source
        } else {
            ReplicableRole::Stateless
        },
        inputs: Vec::from_iter(
            id.checked_sub(1)
                .map(|last| if last % length == 0 { 0 } else { last }),
        ),
        feeds_lane: id > 0 && id.is_multiple_of(length),
    };
    Replicable::new((0..=OPERATORS).map(op).collect())
}

/// A second of a fog with its own rate, selectivities, costs and size.
fn sample(replicable: &Replicable, rng: &mut fastrand::Rng) -> FogSample {
    let rows = MEAN_RATE / ROW_BYTES * (0.1 + 1.8 * rng.f64());
    let branches = replicable.consumers(0).len() as f64;
    let mut ops: Vec<OpSample> = Vec::new();
    for op in replicable.ops() {
        let rows_in = op
            .inputs
            .first()
            .map_or(rows, |&input| ops[input].rows_out as f64);
        // The branches share the rows out, or no cut could save anything.
        let part = if op.inputs == [0] {
            1.0 / branches
        } else {
            1.0
        };
        let rows_out = rows_in * part * (1.03 - 0.03 * (4.0 + branches) * rng.f64()).max(0.1);
        ops.push(OpSample {
            rows_in: rows_in as u64,
            rows_out: rows_out as u64,
            bytes_out: (rows_out * ROW_BYTES) as u64,
            cpu_micros: (rows_in * part * 20.0 * rng.f64()) as u64,
            state_bytes: rng.u64(..4_000_000),
            ..OpSample::default()
        });
    }
    FogSample {
        half: HalfSample {
            span_micros: 1_000_000,
            ops,
        },
        capacity: Capacity {
            cores: [0.25, 0.5, 1.0, 2.0][rng.usize(..4)],
            memory_bytes: 256_000_000,
            speed: 1.0,
        },
        backlog_bytes: 0,
        topic_backlog_bytes: 0,
        topics_fall_behind: false,
        arrivals: Arrivals {
            received: 1,
            spooled: 1,
            bursts: 1,
        },
        frame_bytes: 0,
    }
}

/// Returns the median time of a round, and the scheduler after the last.
fn time_round(replicable: &Replicable, fogs: usize) -> (Duration, Scheduler) {
    let mut rng = fastrand::Rng::with_seed(1);
    let settings = Settings {
        uplink_max: ByteRate(MEAN_RATE * fogs as f64 / 2.0),
        weights: Weights {
            compute: 8.0,
            network: 1.0,
        },
        ..Settings::default()
    };
    let mut scheduler = Scheduler::new(replicable.clone(), settings);
    let samples: Vec<FogSample> = (0..fogs).map(|_| sample(replicable, &mut rng)).collect();
    let mut times = [Duration::ZERO; REPEATS];
    for time in &mut times {
        for (fog, sample) in samples.iter().enumerate() {
            let name = format!("fog-{fog}");
            scheduler.join(&name);
            (0..REPORTS).for_each(|_| scheduler.report(&name, sample.clone()));
        }
        let started = Instant::now();
        scheduler.round();
        *time = started.elapsed();
    }
    times.sort();
    (times[REPEATS / 2], scheduler)
}

/// HiGHS's objective and seconds, when it may stop `gap` from its bound.
fn highs(program: &Program, gap: f64) -> anyhow::Result<(f64, f64)> {
    let file = tempfile::Builder::new().suffix(".lp").tempfile()?;
    std::fs::write(&file, program.to_string())?;
    let python = std::env::var_os("FOGLINE_PYTHON").unwrap_or("python3".into());
    let output = Command::new(python)
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/suite/support/highs.py"
        ))
        .arg(gap.to_string())
        .arg(file.path())
        .output()
        .context("cannot run Python")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8(output.stdout)?;
    let (objective, seconds) = text
        .trim()
        .split_once(' ')
        .context("HiGHS printed nothing")?;
    Ok((objective.parse()?, seconds.parse()?))
}

fn main() -> anyhow::Result<()> {
    println!("branches    fogs      round    per fog      RU  over bound  B/budget");
    let mut contest = None;
    let sizes = [
        (1, 100),
        (1, 1_000),
        (1, 10_000),
        (2, 1_000),
        (2, 10_000),
        (10, 1_000),
        (10, 10_000),
    ];
    for (branches, fogs) in sizes {
        let (time, scheduler) = time_round(&graph(branches), fogs);
        let (outlook, program) = (scheduler.outlook(), scheduler.planner().program());
        let bound = program.lower_bound().context("no placement fits")?;
        println!(
            "{branches:>8} {fogs:>7} {time:>10.1?} {:>10.1?} {:>7.4} {:>10.3}% {:>9.4}",
            time / fogs as u32,
            outlook.cost.ru,
            (outlook.cost.ru / bound - 1.0) * 100.0,
            outlook.predicted.0 / scheduler.settings().uplink_max.0,
        );
        if (branches, fogs) == (1, 1_000) {
            contest = Some((time, program));
        }
    }

    let (ours, program) = contest.context("1,000 fogs were not timed")?;
    for gap in [1e-4, 1e-2] {
        let (objective, seconds) = highs(&program, gap)?;
        println!(
            "HiGHS at 1,000 fogs, to within {}%: RU {objective:.4} in {seconds:.2}s, {:.0} times our round",
            gap * 100.0,
            seconds / ours.as_secs_f64(),
        );
    }
    Ok(())
}

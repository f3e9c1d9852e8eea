//! `fogline simulate`, and `soo` against an outside solver.

use std::fs;

use crate::support::command::{assert_refused, fogline};
use crate::support::{answers, python};

/// A graph with forks and unions on up to 60 unequal fogs, with a budget that is hard to meet.
fn random_scenario(rng: &mut fastrand::Rng) -> String {
    let fogs = rng.usize(10..=60);
    let total = fogs * 100;
    let budget = total * rng.usize(20..90) / 100;
    let mut text = format!(
        "uplink_max = '{budget}KB/s'\nweights.compute = {:.2}\n",
        1.0 + 30.0 * rng.f64()
    );
    text += &format!(
        "traffic = {{ totals = ['{total}KB/s'], seed = {} }}\n",
        rng.u32(..)
    );
    let mut names = vec!["source".to_owned()];
    for number in 1..=rng.usize(3..=8) {
        let recent = &names[names.len().saturating_sub(2)..];
        let inputs = match rng.u8(..5) {
            0 => recent,
            1 => &recent[..1],
            _ => &recent[recent.len() - 1..],
        };
        let (selectivity, cost) = (0.1 + 0.6 * rng.f64(), 0.5 + 2.0 * rng.f64());
        text += &format!("[[operator]]\nname = 'o{number}'\ninputs = {inputs:?}\n");
        text += &format!("selectivity = {selectivity}\ncost = {cost}\n");
        names.push(format!("o{number}"));
    }
    for _ in 0..fogs {
        text += &format!("[[fog]]\ncapacity = '{}KB'\n", rng.u32(200..2000));
    }
    text
}

#[test]
fn soo_equals_highs() {
    let Some(mut highs) = python::with("highspy") else {
        return;
    };
    highs
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/suite/support/highs.py"
        ))
        .arg("0");
    let dir = tempfile::tempdir().unwrap();
    let mut ours = Vec::new();
    for seed in 0..40 {
        let scenario = random_scenario(&mut fastrand::Rng::with_seed(seed));
        fs::write(dir.path().join(format!("{seed}.toml")), scenario).unwrap();
        let line = format!("simulate {seed}.toml --policy soo --out . --lp 1");
        let output = fogline(dir.path(), &line).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let table = String::from_utf8_lossy(&output.stdout);
        assert!(!table.contains("without proving"), "seed {seed}");

        let csv = answers::read(&dir.path().join(format!("{seed}.csv")));
        let field = |name| &csv[1][csv[0].iter().position(|column| column == name).unwrap()];
        ours.push(
            field("least_budget")
                .is_empty()
                .then(|| field("ru").parse::<f64>().unwrap()),
        );
        highs.arg(dir.path().join(format!("{seed}.lp")));
    }

    let output = highs.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let theirs = String::from_utf8(output.stdout).unwrap();
    assert_eq!(theirs.lines().count(), ours.len());
    for (seed, (ours, line)) in ours.iter().zip(theirs.lines()).enumerate() {
        let theirs = line.split(' ').next().unwrap();
        let agree = ours.map_or(theirs == "infeasible", |ru| {
            theirs
                .parse()
                .is_ok_and(|best: f64| (ru / best - 1.0).abs() < 1e-6)
        });
        assert!(agree, "seed {seed}: {ours:?} against {theirs}");
    }
    let feasible = ours.iter().flatten().count();
    assert!((15..40).contains(&feasible), "{feasible} were feasible");
}

#[test]
fn the_papers_experiment_gives_a_table_a_csv_and_plots() {
    let dir = tempfile::tempdir().unwrap();
    let output = fogline(dir.path(), "simulate --out results")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    for name in ["paper-cheap", "paper-costly"] {
        let read =
            |end| fs::read_to_string(dir.path().join(format!("results/{name}{end}"))).unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(&read(".txt")));
        assert_eq!(read(".csv").lines().count(), 1 + 3 * 135);
        for plot in ["-ru.svg", "-cru.svg", "-nru.svg"] {
            assert_eq!(read(plot).matches("<circle").count(), 3 * 9);
        }
    }
}

#[test]
fn a_wrong_call_is_a_usage_error() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("typo.toml"), "uplink_mx = '1MB/s'").unwrap();
    for (line, complaint) in [
        ("absent.toml", "cannot read absent.toml"),
        ("typo.toml", "unknown field `uplink_mx`"),
        ("--fog-scale 0", "above zero"),
        ("--uplink-min 9MB/s", "uplink minimum"),
        ("--out . --lp 136", "from 1 to 135"),
    ] {
        assert_refused(dir.path(), &format!("simulate {line}"), complaint);
    }
}

//! Jobs on real data, against DuckDB's answers.

use std::fs;
use std::process::Command;

use crate::support::{answers, shared};

/// Runs a case, whose first line binds its tables to files, and compares every target.
fn check(name: &str, targets: &[&str]) {
    let Some(shared) = shared::dir() else { return };
    let job = shared.join(format!("cases/{name}.sql"));
    let text = fs::read_to_string(&job).unwrap();
    let inputs = text
        .lines()
        .next()
        .unwrap()
        .strip_prefix("-- input:")
        .unwrap();
    let out = tempfile::tempdir().unwrap();

    let output = Command::new(env!("CARGO_BIN_EXE_fogline"))
        .current_dir(shared.join("data"))
        .arg("run")
        .arg(&job)
        .args(
            inputs
                .split_whitespace()
                .flat_map(|input| ["--input", input]),
        )
        .arg("--out")
        .arg(out.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    assert_eq!(
        fs::read_dir(out.path()).unwrap().count(),
        targets.len(),
        "rows were set aside"
    );
    for target in targets {
        let expected = shared.join(format!("cases/expected/{name}.{target}.csv.gz"));
        answers::assert_same(&out.path().join(format!("{target}.csv")), &expected);
    }
}

#[test]
fn cell_revenue_equals_duckdb() {
    check("cell_revenue", &["revenue", "expensive"]);
}

#[test]
fn zone_revenue_equals_duckdb() {
    check("zone_revenue", &["revenue"]);
}

#[test]
fn borough_trend_equals_duckdb() {
    check("borough_trend", &["trend"]);
}

#[test]
fn busy_spells_equals_duckdb() {
    check("busy_spells", &["spells"]);
}

#[test]
fn frequent_routes_equals_duckdb() {
    check("frequent_routes", &["top_routes"]);
}

#[test]
fn zone_balance_equals_duckdb() {
    check("zone_balance", &["balance"]);
}

//! Random queries on awkward data, against DuckDB. `make sql-seeds` runs more of them.

use std::env;

use super::{case, data_dir};

#[test]
fn generated_cases_equal_duckdb() {
    let Some(mut python) = crate::support::python::with("duckdb") else {
        return;
    };
    let cases = tempfile::tempdir().unwrap();
    let output = python
        .arg("-B")
        .arg(data_dir().join("generate.py"))
        .arg(cases.path())
        .args(["0", &env::var("FOGLINE_SQL_SEEDS").unwrap_or("12".into())])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    case::check_all(cases.path(), 3);
}

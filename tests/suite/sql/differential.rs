//! Random queries on awkward data, against DuckDB. `FOGLINE_SQL_SEEDS` asks for more of them.

use std::env;
use std::process::Command;

use super::{case, data_dir};

#[test]
fn generated_cases_equal_duckdb() {
    let Some(python) = env::var_os("FOGLINE_PYTHON") else {
        let missing = "set FOGLINE_PYTHON to a Python that has DuckDB";
        assert!(env::var("CI").as_deref() != Ok("true"), "{missing}");
        return crate::support::shared::say_skipped(missing);
    };
    let cases = tempfile::tempdir().unwrap();
    let output = Command::new(python)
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

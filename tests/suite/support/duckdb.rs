//! DuckDB's answer to a job over all its rows at once.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::python;

#[derive(Clone)]
pub struct DuckDb(OsString);

/// A CSV file for each query.
pub struct Answer(TempDir);

impl DuckDb {
    /// `None` if the test must be skipped.
    pub fn find() -> Option<DuckDb> {
        python::with("duckdb").map(|python| DuckDb(python.get_program().into()))
    }

    /// `load` fills the job's tables. The paths in both start from `dir`.
    pub fn answer(&self, dir: &Path, job: &str, load: &str, queries: &[&str]) -> Answer {
        let folder = TempDir::new().unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql/batch.py");
        let mut command = Command::new(&self.0);
        command.args(["-B", script, job, load]).arg(folder.path());
        let output = command.args(queries).current_dir(dir).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{log}");
        Answer(folder)
    }

    /// The result files that match `pattern`, in any format, as [`sorted`] lines of CSV.
    pub fn read(&self, dir: &Path, pattern: &str) -> Vec<String> {
        let job = format!("INSERT INTO found SELECT * FROM '{pattern}'");
        self.answer(dir, &job, "", &["found"]).lines("found")
    }
}

impl Answer {
    pub fn path(&self, query: &str) -> PathBuf {
        self.0.path().join(format!("{query}.csv"))
    }

    pub fn lines(&self, query: &str) -> Vec<String> {
        let lines = sorted(&fs::read_to_string(self.path(query)).unwrap());
        assert!(lines.len() > 1, "`{query}` has no rows to compare");
        lines
    }
}

/// The header, and then the other lines in order.
pub fn sorted(csv: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(csv.lines().map(str::to_owned));
    if let Some(rows) = lines.get_mut(1..) {
        rows.sort();
    }
    lines
}

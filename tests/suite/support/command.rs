//! Commands that run to their end.

use std::path::Path;
use std::process::Command;

/// `line` is split at spaces, and its paths start from `dir`.
pub fn fogline(dir: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fogline"));
    command.current_dir(dir).args(line.split_whitespace());
    command
}

pub fn assert_succeeds(dir: &Path, line: &str) {
    let output = fogline(dir, line).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

/// It must exit with status 2, and its error must mention `reason`.
pub fn assert_refused(dir: &Path, line: &str, reason: &str) {
    let output = fogline(dir, line).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{line}: {log}");
    let error = log.split_once("error: ").unwrap_or_default().1;
    assert!(error.contains(reason), "{line}: {log}");
}

//! The Python that `make test` sets up, for tests against outside tools.

use std::env;
use std::process::{Command, Stdio};

/// An interpreter that can import `module`, or `None` if the test must be skipped.
pub fn with(module: &str) -> Option<Command> {
    let python = env::var_os("FOGLINE_PYTHON").unwrap_or_else(|| "python3".into());
    let mut probe = Command::new(&python);
    probe.args(["-c", &format!("import {module}")]);
    if probe
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
    {
        return Some(Command::new(python));
    }
    super::skip(&format!(
        "{} cannot import {module}; `make test` installs it",
        python.display()
    ));
    None
}

//! The demo's child processes, none of which outlives it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, bail};

use crate::cli::tether;

const QUOTED_LOG_LINES: usize = 5;

pub struct Children {
    log_dir: PathBuf,
    running: Vec<(String, Child)>,
}

impl Children {
    pub fn new(log_dir: &Path) -> Self {
        Self {
            log_dir: log_dir.to_owned(),
            running: Vec::new(),
        }
    }

    /// Starts this same program with `args`, logging to a file named for `name`.
    pub fn start(&mut self, name: &str, args: &[OsString]) -> anyhow::Result<()> {
        let log = self.log(name);
        let log = File::create(&log).with_context(|| format!("cannot create {}", log.display()))?;
        let mut command = Command::new(std::env::current_exe()?);
        // Variables meant for the user's own nodes would reconfigure these.
        for (variable, _) in std::env::vars_os() {
            if variable.to_string_lossy().starts_with("FOGLINE_") && variable != "FOGLINE_LOG" {
                command.env_remove(variable);
            }
        }
        tether::attach(&mut command);
        // In a group of its own, so that Ctrl-C does not look like a node that has failed.
        command.process_group(0);
        command.args(args).stdout(Stdio::null()).stderr(log);
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot start {name}"))?;
        self.running.push((name.to_owned(), child));
        Ok(())
    }

    /// Whether `name` has ended well. It is an error if any child has ended badly.
    pub fn has_finished(&mut self, name: &str) -> anyhow::Result<bool> {
        let mut has_finished = false;
        for index in 0..self.running.len() {
            let Some(status) = self.running[index].1.try_wait()? else {
                continue;
            };
            let ended = &self.running[index].0;
            if !status.success() {
                let log = fs::read_to_string(self.log(ended)).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                let last = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n");
                bail!("{ended} stopped ({status}); its log ends:\n{last}");
            }
            has_finished |= ended == name;
        }
        Ok(has_finished)
    }

    fn log(&self, name: &str) -> PathBuf {
        self.log_dir.join(format!("{name}.log"))
    }
}

impl Drop for Children {
    /// Their state is thrown away, so there is nothing to stop gently for.
    fn drop(&mut self) {
        for (_, child) in &mut self.running {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

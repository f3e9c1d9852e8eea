//! A temporary folder in which to call `fogline run`.

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

use super::answers;

/// A folder with a job in it.
pub struct Workspace(pub TempDir);

impl Workspace {
    pub fn new(job: &str) -> Self {
        let workspace = Workspace(tempfile::tempdir().unwrap());
        workspace.write("job.sql", job);
        workspace
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn fogline(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fogline"));
        command.current_dir(self.0.path()).args(args);
        command
    }

    pub fn run(&self, input: &str, more: &[&str]) -> Output {
        self.fogline(&["run", "job.sql", "--input", input])
            .args(more)
            .output()
            .unwrap()
    }

    pub fn printed(&self, input: &str, more: &[&str]) -> String {
        let output = self.run(input, more);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Without the header; none if there is no such file.
    pub fn rows(&self, name: &str) -> Vec<Vec<String>> {
        let path = self.0.path().join(name);
        if path.exists() {
            answers::read(&path).split_off(1)
        } else {
            Vec::new()
        }
    }
}

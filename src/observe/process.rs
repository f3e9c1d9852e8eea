//! What the operating system knows of this process.

use serde::{Deserialize, Serialize};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessStatus {
    pub release: String,
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
    pub open_files: usize,
    pub open_files_limit: usize,
    /// In seconds since 1970.
    pub start_time: u64,
}

impl ProcessStatus {
    /// The figures are zero where `/proc` is hidden.
    pub fn read() -> Self {
        let figures = this_process(|process| ProcessStatus {
            release: String::new(),
            cpu_seconds: process.accumulated_cpu_time() as f64 / 1e3,
            resident_bytes: process.memory(),
            virtual_bytes: process.virtual_memory(),
            open_files: process.open_files().unwrap_or(0),
            open_files_limit: process.open_files_limit().unwrap_or(0),
            start_time: process.start_time(),
        });
        ProcessStatus {
            release: env!("CARGO_PKG_VERSION").to_owned(),
            ..figures.unwrap_or_default()
        }
    }

    /// That figure alone, which spares counting the open files.
    pub fn resident_bytes() -> u64 {
        this_process(Process::memory).unwrap_or(0)
    }
}

fn this_process<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, pid) = (System::new(), sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    let wanted = wanted.with_memory().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(read)
}

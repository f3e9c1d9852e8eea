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
        let mut system = System::new();
        let process = sysinfo::get_current_pid().ok().and_then(|pid| {
            let wanted = ProcessRefreshKind::nothing()
                .without_tasks()
                .with_memory()
                .with_cpu();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
            system.process(pid)
        });
        ProcessStatus {
            release: env!("CARGO_PKG_VERSION").to_owned(),
            cpu_seconds: process.map_or(0, Process::accumulated_cpu_time) as f64 / 1e3,
            resident_bytes: process.map_or(0, Process::memory),
            virtual_bytes: process.map_or(0, Process::virtual_memory),
            open_files: process.and_then(Process::open_files).unwrap_or(0),
            open_files_limit: process.and_then(Process::open_files_limit).unwrap_or(0),
            start_time: process.map_or(0, Process::start_time),
        }
    }
}

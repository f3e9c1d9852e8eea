//! The process's metrics, under the names that every Prometheus client uses.

use prometheus::{Counter, Result};

use super::Page;
use crate::observe::process::ProcessStatus;

pub(super) fn export(page: &Page, process: &ProcessStatus) -> Result<()> {
    let cpu = Counter::new("process_cpu_seconds_total", "User and system CPU time.")?;
    cpu.inc_by(process.cpu_seconds.max(0.0));
    page.0.register(Box::new(cpu))?;
    let gauges = [
        (
            "process_resident_memory_bytes",
            "Resident memory.",
            process.resident_bytes,
        ),
        (
            "process_virtual_memory_bytes",
            "Virtual memory.",
            process.virtual_bytes,
        ),
        (
            "process_open_fds",
            "Open file descriptors.",
            process.open_files as u64,
        ),
        (
            "process_max_fds",
            "The limit on file descriptors.",
            process.open_files_limit as u64,
        ),
        (
            "process_start_time_seconds",
            "When it started, since 1970.",
            process.start_time,
        ),
    ];
    gauges
        .into_iter()
        .try_for_each(|(name, help, value)| page.gauge(name, help, value as f64))
}

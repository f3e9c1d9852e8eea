//! What this machine can spend on operators.

use std::hint::black_box;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::cgroup::Cgroup;
use crate::observe::ProcessStatus;
use fogline_base::units::ByteSize;
use fogline_scheduler::Capacity;

/// The kernel counts CPU time in ticks of 10 ms, so shorter readings are mostly noise.
const READING_INTERVAL: Duration = Duration::from_secs(1);

pub struct Host {
    cpu_budget: Option<f64>,
    memory_budget: Option<ByteSize>,
    system: System,
    cgroup: Cgroup,
    reading: Reading,
}

/// What other programs leave to this process, including what it already uses.
struct Reading {
    at: Instant,
    own_cpu: Duration,
    cores: f64,
    memory_bytes: u64,
}

impl Host {
    pub fn new(cpu_budget: Option<f64>, memory_budget: Option<ByteSize>) -> Self {
        let system = System::new_with_specifics(
            RefreshKind::nothing()
                .with_cpu(CpuRefreshKind::nothing().with_cpu_usage())
                .with_memory(MemoryRefreshKind::nothing().with_ram()),
        );
        let cgroup = Cgroup::of_this_process(Path::new("/"));
        let reading = Reading {
            at: Instant::now(),
            own_cpu: cpu_time(ClockId::ProcessCPUTime),
            cores: allowed_cores(&cgroup),
            memory_bytes: free_memory(&system, &cgroup),
        };
        Self {
            cpu_budget,
            memory_budget,
            system,
            cgroup,
            reading,
        }
    }

    /// The budgets, or less if the machine or its cgroup has less to give.
    pub fn capacity(&mut self) -> Capacity {
        if self.reading.at.elapsed() >= READING_INTERVAL {
            self.read();
        }
        let Reading {
            cores,
            memory_bytes,
            ..
        } = self.reading;
        Capacity {
            cores: self.cpu_budget.map_or(cores, |budget| budget.min(cores)) as f32,
            memory_bytes: memory_bytes.min(self.memory_budget.map_or(u64::MAX, |size| size.0)),
            speed: speed(),
        }
    }

    fn read(&mut self) {
        self.system.refresh_cpu_usage();
        self.system.refresh_memory();
        let (at, own_cpu) = (Instant::now(), cpu_time(ClockId::ProcessCPUTime));
        let own = own_cpu.saturating_sub(self.reading.own_cpu);
        let own = own.div_duration_f64(at - self.reading.at);
        let machine = self.system.cpus().len().max(1) as f64;
        let busy = f64::from(self.system.global_cpu_usage()) / 100.0 * machine;
        self.reading = Reading {
            at,
            own_cpu,
            cores: cores_left(machine, busy - own).min(allowed_cores(&self.cgroup)),
            memory_bytes: free_memory(&self.system, &self.cgroup),
        };
    }
}

/// Even on a saturated machine, the kernel gives one more thread its fair share.
fn cores_left(machine: f64, used_by_others: f64) -> f64 {
    let fair_share = 1.0 / (machine + 1.0);
    (machine - used_by_others.max(0.0)).max(fair_share)
}

fn allowed_cores(cgroup: &Cgroup) -> f64 {
    let cores = std::thread::available_parallelism().map_or(1.0, |n| n.get() as f64);
    cores.min(cgroup.cpu_quota().unwrap_or(f64::INFINITY))
}

fn free_memory(system: &System, cgroup: &Cgroup) -> u64 {
    let in_cgroup = cgroup.free_memory().unwrap_or(u64::MAX);
    let free = system.available_memory().min(in_cgroup);
    // State that operators already hold must not count against them twice.
    free.saturating_add(ProcessStatus::resident_bytes())
}

/// CPU time that the calling thread has used.
pub fn thread_cpu() -> Duration {
    cpu_time(ClockId::ThreadCPUTime)
}

fn cpu_time(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// How fast one core groups and adds numbers, where 1 is two nanoseconds a row. Measured once.
pub fn speed() -> f32 {
    const ROWS: u32 = 200_000;
    const REFERENCE: Duration = Duration::from_nanos(2 * ROWS as u64);
    static SPEED: OnceLock<f32> = OnceLock::new();
    *SPEED.get_or_init(|| {
        // The best of several, since the first ones run while the core is still waking up.
        let trials = (0..5).map(|_| time_sums(ROWS));
        let best = trials.min().unwrap_or(REFERENCE);
        REFERENCE.div_duration_f32(best.max(Duration::from_micros(1)))
    })
}

fn time_sums(rows: u32) -> Duration {
    let mut sums = [0.0_f64; 4096];
    let mut keys = fastrand::Rng::with_seed(black_box(1));
    let start = thread_cpu();
    for row in 0..rows {
        sums[keys.usize(..sums.len())] += f64::from(row);
    }
    black_box(&sums);
    thread_cpu().saturating_sub(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacity_is_the_lesser_of_budget_and_machine() {
        let small = Host::new(Some(0.01), Some(ByteSize(1_000))).capacity();
        assert_eq!((small.cores, small.memory_bytes), (0.01, 1_000));

        let mut host = Host::new(Some(1e6), Some(ByteSize(u64::MAX)));
        host.read();
        let large = host.capacity();
        assert!(large.cores > 0.0 && large.cores < 1e6);
        assert!(large.memory_bytes > 0 && large.memory_bytes < u64::MAX);
        assert!(large.speed > 0.0 && large.speed.is_finite());
    }

    #[test]
    fn other_programs_take_cores_but_never_all() {
        assert_eq!(cores_left(4.0, 1.5), 2.5);
        assert_eq!(cores_left(4.0, 4.0), 0.2);
        assert_eq!(cores_left(4.0, -0.1), 4.0);
    }
}

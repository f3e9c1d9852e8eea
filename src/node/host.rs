//! What this machine can spend on operators.

use std::hint::black_box;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::budget::Budget;
use super::cgroup::Cgroup;
use crate::observe::ProcessStatus;
use fogline_scheduler::Capacity;

/// The kernel counts CPU time in ticks of 10 ms, so shorter readings are mostly noise.
const READING_INTERVAL: Duration = Duration::from_secs(1);

pub struct Host {
    budget: Arc<Budget>,
    system: System,
    cgroup: Cgroup,
    reading: Reading,
}

/// What other programs leave to this process, including what it already uses.
struct Reading {
    at: Instant,
    own_cpu: Duration,
    cores: f64,
    /// Those of them that topics use.
    topic_cores: f64,
    memory_bytes: u64,
}

impl Host {
    pub fn new(budget: Arc<Budget>) -> Self {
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
            topic_cores: 0.0,
            memory_bytes: free_memory(&system, &cgroup),
        };
        Self {
            budget,
            system,
            cgroup,
            reading,
        }
    }

    /// As last read.
    pub fn free_bytes(&self) -> u64 {
        self.reading.memory_bytes
    }

    /// The budgets, or what the machine or its cgroup has to give if that is less, without what topics use.
    pub fn capacity(&mut self) -> Capacity {
        if self.reading.at.elapsed() >= READING_INTERVAL {
            self.read();
        }
        let cores = (self.reading.cores).min(self.budget.cores.unwrap_or(f64::INFINITY));
        Capacity {
            cores: (cores - self.reading.topic_cores).max(0.0) as f32,
            memory_bytes: self.budget.memory_for_job(self.free_bytes()),
            speed: speed(),
        }
    }

    fn read(&mut self) {
        self.system.refresh_cpu_usage();
        self.system.refresh_memory();
        let (at, own_cpu) = (Instant::now(), cpu_time(ClockId::ProcessCPUTime));
        let own = own_cpu.saturating_sub(self.reading.own_cpu);
        let own = own.div_duration_f64(at - self.reading.at);
        let topic_cores = (self.budget.take_topic_cpu()).div_duration_f64(at - self.reading.at);
        self.budget.set_job_cores(own - topic_cores);
        let machine = self.system.cpus().len().max(1) as f64;
        let busy = f64::from(self.system.global_cpu_usage()) / 100.0 * machine;
        self.reading = Reading {
            at,
            own_cpu,
            topic_cores,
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
    use fogline_base::units::ByteSize;

    use super::*;

    #[test]
    fn capacity_is_the_lesser_of_budget_and_machine() {
        let host = |cores, bytes| Host::new(Budget::new(Some(cores), Some(ByteSize(bytes))).into());
        let small = host(0.01, 64_000_000).capacity();
        assert_eq!((small.cores, small.memory_bytes), (0.01, 40_000_000));

        let mut host = host(1e6, u64::MAX);
        host.read();
        let large = host.capacity();
        assert!(large.cores > 0.0 && large.cores < 1e6);
        assert!(large.memory_bytes > 0 && large.memory_bytes < u64::MAX);
        assert!(large.speed > 0.0 && large.speed.is_finite());
    }

    #[test]
    fn the_job_has_what_topics_leave() {
        let budget = Arc::new(Budget::new(Some(0.1), Some(ByteSize(64_000_000))));
        let mut host = Host::new(budget.clone());
        host.reading.at -= Duration::from_secs(100);
        budget.add_topic_cpu(Duration::from_secs(4));
        (budget.queue_bytes).store(15_000_000, std::sync::atomic::Ordering::Relaxed);
        let left = host.capacity();
        assert!((0.059..0.065).contains(&left.cores), "{left:?}");
        assert_eq!(left.memory_bytes, 25_000_000);
    }

    #[test]
    fn other_programs_take_cores_but_never_all() {
        assert_eq!(cores_left(4.0, 1.5), 2.5);
        assert_eq!(cores_left(4.0, 4.0), 0.2);
        assert_eq!(cores_left(4.0, -0.1), 4.0);
    }
}

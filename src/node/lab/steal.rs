//! The time for which a hypervisor kept a core from this machine, as Linux counts it.

use std::time::Duration;

use core_affinity::CoreId;

pub struct Steal {
    core: Option<CoreId>,
    start: u64,
}

impl Steal {
    pub fn on(core: Option<CoreId>) -> Self {
        Steal {
            core,
            start: read(core),
        }
    }

    /// Zero where the system does not say.
    pub fn so_far(&self) -> Duration {
        let ticks = read(self.core).saturating_sub(self.start);
        Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }
}

fn read(core: Option<CoreId>) -> u64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
    core.and_then(|core| ticks(&stat, core.id)).unwrap_or(0)
}

fn ticks(stat: &str, core: usize) -> Option<u64> {
    let label = format!("cpu{core} ");
    let counts = stat.lines().find_map(|line| line.strip_prefix(&label))?;
    counts.split_whitespace().nth(7)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_eighth_count_of_that_core_alone() {
        let stat = "cpu  9 9 9 9 9 9 9 9\ncpu10 0 0 0 0 0 0 0 5\ncpu1 1 2 3 4 5 6 7 8 9 10\n";
        assert_eq!([1, 2].map(|core| ticks(stat, core)), [Some(8), None]);
    }
}

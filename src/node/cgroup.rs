//! The limits of a container or a systemd unit, which sysinfo does not see. Reads cgroup v1 and v2.

use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct Cgroup {
    /// This process's groups and all their ancestors, since a limit on any of them applies.
    dirs: Vec<PathBuf>,
}

impl Cgroup {
    /// `root` is where `proc` and `sys` are mounted. Where they are not, there are no limits.
    pub fn of_this_process(root: &Path) -> Self {
        let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
        let mut dirs = Vec::new();
        for line in memberships.lines() {
            let mut fields = line.splitn(3, ':').skip(1);
            let (Some(controllers), Some(group)) = (fields.next(), fields.next()) else {
                continue;
            };
            let mount = root.join("sys/fs/cgroup").join(controllers);
            let ancestors = Path::new(group.trim_start_matches('/')).ancestors();
            dirs.extend(ancestors.map(|group| mount.join(group)));
        }
        dirs.retain(|dir| dir.is_dir());
        Self { dirs }
    }

    /// In cores.
    pub fn cpu_quota(&self) -> Option<f64> {
        let quotas = self.dirs.iter().filter_map(|dir| {
            let v1 = || number(dir, "cpu.cfs_quota_us", 0).zip(number(dir, "cpu.cfs_period_us", 0));
            let v2 = number(dir, "cpu.max", 0).zip(number(dir, "cpu.max", 1));
            let (quota, period) = v2.or_else(v1)?;
            Some(quota as f64 / period.max(1) as f64)
        });
        quotas.reduce(f64::min)
    }

    /// In bytes. Cached files count as free, since the kernel gives them up on demand.
    pub fn free_memory(&self) -> Option<u64> {
        let versions = [
            ("memory.max", "memory.current", "anon "),
            (
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_rss ",
            ),
        ];
        let free = self.dirs.iter().flat_map(|dir| {
            versions.iter().filter_map(|(limit, usage, uncached)| {
                let limit = number(dir, limit, 0)?;
                let used = statistic(dir, uncached).or_else(|| number(dir, usage, 0));
                Some(limit.saturating_sub(used.unwrap_or(0)))
            })
        });
        free.min()
    }
}

/// `None` also for `max` and `-1`, which mean no limit.
fn number(dir: &Path, file: &str, field: usize) -> Option<u64> {
    let text = fs::read_to_string(dir.join(file)).ok()?;
    text.split_whitespace().nth(field)?.parse().ok()
}

fn statistic(dir: &Path, prefix: &str) -> Option<u64> {
    let text = fs::read_to_string(dir.join("memory.stat")).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(prefix))?;
    value.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(memberships: &str, files: &[(&str, &str)]) -> (Option<f64>, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        let write = |path: PathBuf, text: &str| {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write(root.path().join("proc/self/cgroup"), memberships);
        for (name, text) in files {
            write(root.path().join("sys/fs/cgroup").join(name), text);
        }
        let cgroup = Cgroup::of_this_process(root.path());
        (cgroup.cpu_quota(), cgroup.free_memory())
    }

    #[test]
    fn the_tightest_v2_ancestor_applies() {
        let files = [
            ("slice/cpu.max", "50000 100000\n"),
            ("slice/memory.max", "max\n"),
            ("slice/unit/cpu.max", "max 100000\n"),
            ("slice/unit/memory.max", "1000\n"),
            ("slice/unit/memory.current", "900\n"),
            ("slice/unit/memory.stat", "anon 300\nfile 600\n"),
        ];
        assert_eq!(limits("0::/slice/unit\n", &files), (Some(0.5), Some(700)));
    }

    #[test]
    fn a_v1_container_sees_its_group_as_the_root() {
        let files = [
            ("cpu,cpuacct/cpu.cfs_quota_us", "150000\n"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "400\n"),
        ];
        let memberships = "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n";
        assert_eq!(limits(memberships, &files), (Some(1.5), Some(600)));
        assert_eq!(limits("", &files), (None, None));
    }
}

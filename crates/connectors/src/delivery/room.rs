//! Keeps queues, dead letters and the journal from taking the last of a disk, which checkpoints need.

use std::path::Path;

/// What is left alone, unless that is over a tenth of the disk.
const RESERVE_BYTES: u64 = 64_000_000;

/// How much may still be written under `path`. There is no bound if the disk does not say.
pub fn room(path: &Path) -> u64 {
    let Some(disk) = path
        .ancestors()
        .find_map(|dir| rustix::fs::statvfs(dir).ok())
    else {
        return u64::MAX;
    };
    let [size, free] =
        [disk.f_blocks, disk.f_bavail].map(|blocks| blocks.saturating_mul(disk.f_frsize));
    match size {
        0 => u64::MAX,
        _ => free.saturating_sub(RESERVE_BYTES.min(size / 10)),
    }
}

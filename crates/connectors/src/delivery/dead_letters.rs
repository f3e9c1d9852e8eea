//! `_NAME.dead.csv`: the rows that a query's receiver will never take, and why.

use std::io;
use std::path::{Path, PathBuf};

use super::room::room;
use crate::WallClock;
use crate::format::csv;

const HEADER: &[u8] = b"time,target,reason,row\n";

pub fn path(dir: &Path, query: &str) -> PathBuf {
    dir.join(format!("_{query}.dead.csv"))
}

/// Durably, since the rows then leave their queue.
pub fn append(path: &Path, target: &str, rows: &[(Vec<u8>, String)]) -> io::Result<()> {
    let now = WallClock::local()
        .now()
        .and_then(chrono::DateTime::from_timestamp_micros);
    let now = now
        .unwrap_or_default()
        .format("%Y-%m-%dT%H:%M:%SZ")
        .to_string();
    let mut lines = Vec::new();
    for (row, reason) in rows {
        csv::write_texts(
            [&now, target, reason, &String::from_utf8_lossy(row)],
            &mut lines,
        );
    }
    if room(path) < lines.len() as u64 {
        return Err(io::Error::new(
            io::ErrorKind::StorageFull,
            "the disk is nearly full",
        ));
    }
    csv::append(path, HEADER, &lines)?.sync_data()
}

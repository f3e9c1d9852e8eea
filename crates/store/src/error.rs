//! What can go wrong with stored data. Every error names its file.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {path}: {cause}")]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("{0} is in use by another process; give each node its own --data-dir")]
    Locked(PathBuf),
    #[error("{path} is damaged: {reason}; {REMEDY}")]
    Damaged { path: PathBuf, reason: String },
    #[error("{0} is missing, though this directory has held one; {REMEDY}")]
    Missing(PathBuf),
    #[error(
        "{path} has {format} format version {found}, but this build reads only up to version \
         {known}; use a newer fogline"
    )]
    Newer {
        path: PathBuf,
        format: &'static str,
        found: u16,
        known: u16,
    },
    #[error("a batch of {size} bytes exceeds the spool's limit of {limit} bytes a batch")]
    TooLarge { size: usize, limit: usize },
}

const REMEDY: &str = "restore it, or remove the directory to give up its state and start afresh";

impl StoreError {
    pub fn io(action: &'static str, path: PathBuf, cause: io::Error) -> Self {
        StoreError::Io {
            action,
            path,
            cause,
        }
    }

    /// Whether the disk lacks space, so that the same call may succeed later.
    pub fn is_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, StoreError::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }
}

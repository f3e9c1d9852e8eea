//! Rows as they are read: a chunk at a time, with those that could not be.

use super::rows::{Origin, Rows};
use crate::InputError;

/// The most rows that are handed on at once.
pub(crate) const BATCH_ROWS: usize = 8192;
/// The most that those take in memory, unless one row is larger.
pub(crate) const BATCH_BYTES: usize = 4_000_000;
/// The most text in one row. A full batch and one such row together fit a message between nodes.
pub(crate) const MAX_ROW_TEXT_BYTES: usize = 16_000_000;

/// A file, or files, or a sort of them.
pub trait ChunkReader: Send {
    /// The next chunk, or `None` at the end. A call is always brief: a reader that
    /// has more work to do before its next row, gives an empty chunk.
    fn read(&mut self) -> Result<Option<Chunk>, InputError>;
}

#[derive(Debug, Default)]
pub struct Chunk {
    pub rows: Rows,
    /// In the order of their origins.
    pub rejected: Vec<Rejected>,
}

impl Chunk {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.rejected.is_empty()
    }
}

impl From<Rows> for Chunk {
    fn from(rows: Rows) -> Self {
        Chunk {
            rows,
            rejected: Vec::new(),
        }
    }
}

/// A row that could not be read.
#[derive(Debug)]
pub struct Rejected {
    pub origin: Origin,
    pub reason: String,
    /// The start of the row as it was written.
    pub text: String,
}

impl Rejected {
    pub fn new(origin: Origin, reason: String, text: &[u8]) -> Self {
        Rejected {
            origin,
            reason,
            text: excerpt(text.trim_ascii_end(), 1024),
        }
    }

    /// Logs the first rejection, so that a job whose every row is bad does not just look idle.
    pub fn warn(&self, source: impl std::fmt::Display) {
        tracing::warn!("first rejected row: {}", self.describe(source));
    }

    pub fn describe(&self, source: impl std::fmt::Display) -> String {
        let reason = self.reason.replace(char::is_control, " ");
        format!("{source}, line {}: {reason}", self.origin.line())
    }
}

/// At most `limit` bytes of untrusted `text`.
pub(crate) fn excerpt(text: &[u8], limit: usize) -> String {
    let cut = if text.len() > limit { "..." } else { "" };
    format!(
        "{}{cut}",
        String::from_utf8_lossy(&text[..text.len().min(limit)])
    )
}

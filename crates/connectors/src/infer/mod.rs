//! Schema inference: the table that fits an input, found by reading it.
//!
//! Records come from the ordinary readers, as text, and values are tried with the ordinary parsers.
//! So what is inferred here is what a job can read.

mod files;
mod messages;
mod names;
mod scalar;
mod shape;
mod survey;

use std::fmt::Display;

use fogline_operators::Batch;
use fogline_plan::graph::Table;

pub use files::{infer_files, sample_files};
pub use messages::{open_to_peek, sample_messages};

use crate::format::chunk::Chunk;

pub struct Inferred {
    pub table: Table,
    /// What the user should know of it. They quote the input.
    pub notes: Vec<String>,
    /// Whether a row has been met that the table will reject.
    pub has_bad_rows: bool,
}

/// The first rows of an input, read as the table that was inferred from them.
pub struct Sample {
    pub inferred: Inferred,
    pub batches: Vec<Batch>,
    pub rejected: usize,
    /// Where the first of those is, and why it was.
    pub reason: Option<String>,
}

impl Sample {
    fn new(inferred: Inferred) -> Self {
        Sample {
            inferred,
            batches: Vec::new(),
            rejected: 0,
            reason: None,
        }
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(Batch::rows).sum()
    }

    /// `source` is what to call its input.
    fn add(&mut self, chunk: Chunk, source: impl Display) {
        if !chunk.rows.is_empty() {
            let width = self.inferred.table.schema.columns.len();
            self.batches.push(chunk.rows.batch(width));
        }
        self.rejected += chunk.rejected.len();
        if let Some(first) = chunk.rejected.first().filter(|_| self.reason.is_none()) {
            self.reason = Some(first.describe(source));
        }
    }

    fn has_nulls(&self, column: usize) -> bool {
        (self.batches.iter()).any(|batch| batch.columns()[column].null_count() > 0)
    }
}

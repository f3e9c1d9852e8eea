//! A network target as a transport. Queueing, retrying and dead letters are not its concern.

use std::cell::OnceCell;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use fogline_operators::{Batch, Schema};

use super::delivery::{Kind, Piece, TableChange};
use super::format::json::Encoder;

pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(500);
/// The columns that a correction has after the query's own.
const MARKS: usize = 3;

/// It runs on a thread of its own, and any of its futures may be dropped midway.
#[async_trait(?Send)]
pub trait Sink: Send {
    /// What logs and the status call its receiver.
    fn name(&self) -> String;

    /// One attempt to settle all of `rows`. After an error, which says why, it is called again.
    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String>;

    /// How long to wait after the attempt that has just failed.
    fn retry_after(&self) -> Duration {
        RETRY_AFTER
    }

    /// Whether its rows must have an [`Outgoing::key`].
    fn needs_keys(&self) -> bool {
        false
    }

    /// Keeps a connection alive between sends. It never returns.
    async fn idle(&mut self) {
        std::future::pending().await
    }

    /// It must be brief.
    async fn close(self: Box<Self>) {}
}

/// Rows that a sink settles in order: each is either taken or refused.
pub struct Outgoing {
    piece: Piece,
    messages: OnceCell<Vec<Vec<u8>>>,
    settled: usize,
    /// Each with the reason.
    refused: Vec<(Vec<u8>, String)>,
}

impl Outgoing {
    pub(crate) fn new(piece: Piece) -> Self {
        Outgoing {
            piece,
            messages: OnceCell::new(),
            settled: 0,
            refused: Vec::new(),
        }
    }

    /// The rows that are not settled, each as a JSON object.
    pub fn pending(&self) -> &[Vec<u8>] {
        let encode = || Encoder::typed(self.schema().clone()).encode(self.batch());
        &self.messages.get_or_init(encode)[self.settled..]
    }

    /// Their numbers in [`batch`](Self::batch).
    pub fn unsettled(&self) -> Range<usize> {
        self.settled..self.batch().rows()
    }

    /// Rows that were queued before a reset have other columns than the query has now.
    pub fn schema(&self) -> &Schema {
        &self.piece.schema
    }

    /// The schema without the columns that mark a correction.
    pub fn own_schema(&self) -> Schema {
        let columns = &self.schema().columns;
        let marks = if self.is_correction() { MARKS } else { 0 };
        Schema::new(columns[..columns.len().saturating_sub(marks)].to_vec())
    }

    /// All the rows, settled or not. It starts with the schema's columns.
    pub fn batch(&self) -> &Batch {
        &self.piece.batch
    }

    /// Whether they are messages that change earlier ones.
    pub fn is_correction(&self) -> bool {
        self.piece.kind == Kind::Corrections
    }

    /// Set for a connector that keeps a table, unless they were queued for another before a reset.
    pub fn table_change(&self) -> Option<&TableChange> {
        match &self.piece.kind {
            Kind::Table(change) => Some(change),
            _ => None,
        }
    }

    /// The due time of a row that has a window.
    pub fn window(&self, row: usize) -> Option<i64> {
        self.unseen(0, row).filter(|&due| due != i64::MIN)
    }

    /// The same when a row is sent again, and different for each other row.
    pub fn key(&self, row: usize) -> Option<u128> {
        let half = |column| self.unseen(column, row).map(|half| u128::from(half as u64));
        Some(half(1)? << 64 | half(2)?)
    }

    fn unseen(&self, column: usize, row: usize) -> Option<i64> {
        let column = self.schema().columns.len() + column;
        (column < self.batch().columns().len()).then(|| self.batch().integers(column)[row])
    }

    /// The receiver has the next `count` rows.
    pub fn taken(&mut self, count: usize) {
        self.settled += count;
    }

    /// The receiver will never take the next row.
    pub fn refused(&mut self, reason: impl Into<String>) {
        let row = self.pending()[0].clone();
        self.refused.push((row, reason.into()));
        self.settled += 1;
    }

    pub(super) fn refusals(&mut self) -> &mut Vec<(Vec<u8>, String)> {
        &mut self.refused
    }
}

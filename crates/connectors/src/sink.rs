//! A network target as a transport. Queueing, retrying and dead letters are not its concern.

use async_trait::async_trait;
use fogline_operators::{Batch, Schema};

use super::format::json::Encoder;

/// It runs on a thread of its own, and any of its futures may be dropped midway.
#[async_trait(?Send)]
pub trait Sink: Send {
    /// What logs and the status call its receiver.
    fn name(&self) -> String;

    /// One attempt to settle all of `rows`. After an error, which says why, it is called again.
    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String>;

    /// Keeps a connection alive between sends. It never returns.
    async fn idle(&mut self) {
        std::future::pending().await
    }

    /// It must be brief.
    async fn close(self: Box<Self>) {}
}

/// Rows that a sink settles in order: each is either taken or refused.
pub struct Outgoing {
    messages: Vec<Vec<u8>>,
    settled: usize,
    /// Each with the reason.
    refused: Vec<(Vec<u8>, String)>,
}

impl Outgoing {
    pub fn new(schema: Schema, batch: &Batch) -> Self {
        Outgoing {
            messages: Encoder::typed(schema).encode(batch),
            settled: 0,
            refused: Vec::new(),
        }
    }

    /// The rows that are not settled, each as a JSON object.
    pub fn pending(&self) -> &[Vec<u8>] {
        &self.messages[self.settled..]
    }

    /// The receiver has the next `count` rows.
    pub fn taken(&mut self, count: usize) {
        self.settled += count;
    }

    /// The receiver will never take the next row.
    pub fn refused(&mut self, reason: impl Into<String>) {
        let row = std::mem::take(&mut self.messages[self.settled]);
        self.refused.push((row, reason.into()));
        self.settled += 1;
    }

    pub(super) fn refusals(&mut self) -> &mut Vec<(Vec<u8>, String)> {
        &mut self.refused
    }
}

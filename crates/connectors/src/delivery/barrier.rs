//! The sinks' queues as the thread that saves a checkpoint sees them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use fogline_operators::{Batch, Schema};
use fogline_store::StoreError;

use super::keys::RowKeys;
use super::piece::{Kind, Piece, integers};
use super::task::Shared;

/// Stands for the rows that the sinks had been given when a checkpoint was taken.
pub struct FlushBarrier(BTreeMap<String, Marked>);

struct Marked {
    shared: Arc<Shared>,
    mark: u64,
    /// For this checkpoint's corrections, which their revision sets apart from all others.
    keys: Option<RowKeys>,
    /// Whether the query has been cancelled, and this checkpoint has the last rows of its table.
    is_last: bool,
}

impl FlushBarrier {
    pub(super) fn new(queues: impl Iterator<Item = (String, Arc<Shared>)>) -> Self {
        let marked = |shared: Arc<Shared>| {
            let keys = shared.keys().as_ref().map(RowKeys::snapshot);
            Marked {
                mark: shared.queue.mark(),
                is_last: shared.awaits_checkpoint(),
                keys,
                shared,
            }
        };
        FlushBarrier(queues.map(|(query, own)| (query, marked(own))).collect())
    }

    /// Gives a query's sink corrections, which it then stands for too. Their last three columns are
    /// the window, the revision and the kind of change.
    pub fn correct(&mut self, query: &str, schema: &Schema, rows: &Batch) {
        let Some(own) = self.0.get_mut(query) else {
            return;
        };
        let windows =
            rows.columns()[schema.columns.len() - 3].as_primitive::<TimestampMicrosecondType>();
        let due = windows.iter().map(|due| due.unwrap_or(i64::MIN));
        let mut rows = rows.beside(&integers(due.collect()));
        if let Some(keys) = &mut own.keys {
            rows = keys.add_to(&rows);
        }
        (own.shared).push(Piece::messages(schema, &rows, Kind::Corrections));
        own.mark = own.shared.queue.mark();
    }

    /// Has it stand for all that a query's sink has been given by now.
    pub fn extend(&mut self, query: &str) {
        if let Some(own) = self.0.get_mut(query) {
            own.mark = own.shared.queue.mark();
        }
    }

    /// Makes those that are still waiting durable. After an error it may be called again.
    pub fn persist(&self) -> Result<(), StoreError> {
        (self.0.values()).try_for_each(|own| own.shared.queue.persist(own.mark))
    }

    /// Sends the changes to tables that the checkpoint holds, once that is durable.
    pub fn release(self, changes: Vec<(String, Vec<Piece>)>) {
        for (query, pieces) in changes {
            if let Some(own) = self.0.get(&query) {
                own.shared.push(pieces);
            }
        }
        for own in self.0.values().filter(|own| own.is_last) {
            own.shared.awaits_checkpoint.store(false, Ordering::SeqCst);
            own.shared.has_rows.notify_one();
        }
    }
}

//! Targets that keep a table in another system, and take each change exactly once.
//!
//! A checkpoint holds its own changes, which leave only when it is durable. So a change has the same
//! position whenever it is sent, and the receiver, which stores the last one, can skip a repeat.

use std::collections::BTreeMap;

use bytes::Bytes;
use fogline_base::encoding::DecodeError;
use fogline_base::spans::Spans;
use fogline_connectors::{Piece, Position, is_table};
use fogline_operators::Batch;
use fogline_plan::graph::options::CORRECTIONS;
use fogline_plan::graph::{Corrections, Job, Query};
use serde::{Deserialize, Serialize};

use super::{Changes, revisions};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    /// By query.
    positions: BTreeMap<String, Position>,
    /// This checkpoint's pieces, by query. By the next one they are delivered, or in the sink's queue.
    unsent: BTreeMap<String, Vec<Bytes>>,
    /// Whether this process has taken its own term.
    #[serde(skip)]
    has_term: bool,
}

pub fn replaces_rows(query: &Query) -> bool {
    is_table(query) && CORRECTIONS.read(&query.options) != Some(Corrections::Append)
}

/// The next change to a table. Unless it [`replaces_rows`], it is given the `corrections`.
pub fn change(position: &mut Position, changes: &Changes, corrections: &[Batch]) -> Vec<Piece> {
    let schema = &changes.query.schema;
    if replaces_rows(&changes.query) {
        return position.advance(schema, &changes.replaced, &changes.new_rows());
    }
    let inserts = changes.appended.iter().map(revisions::inserts);
    // They have a column for their windows, and nothing ever replaces them.
    let undue = |rows: Batch| {
        Batch::of_integers(fogline_operators::Type::BIGINT, vec![i64::MIN; rows.rows()])
            .beside(&rows)
    };
    let rows = Vec::from_iter(inserts.chain(corrections.iter().cloned()).map(undue));
    position.advance(&revisions::schema(schema), &Spans::default(), &rows)
}

impl Tables {
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty() && self.unsent.is_empty()
    }

    /// What the last checkpoint held, which a crash may have kept from leaving.
    pub fn unsent(&self) -> Result<Vec<(String, Vec<Piece>)>, DecodeError> {
        let decode = |(query, records): (&String, &Vec<Bytes>)| {
            let pieces = records.iter().map(|record| Piece::decode(record));
            Ok((query.clone(), pieces.collect::<Result<_, _>>()?))
        };
        self.unsent.iter().map(decode).collect()
    }

    /// Begins a checkpoint, and names the queries whose queues must now keep the last one's changes.
    ///
    /// A term follows the `wall` clock where that is ahead. Otherwise, after a data directory had been
    /// restored from a backup, its new rows would pass for repeats.
    pub fn begin(&mut self, wall: i64) -> Vec<String> {
        if !std::mem::replace(&mut self.has_term, true) {
            for position in self.positions.values_mut() {
                position.term = position.term.saturating_add(1).max(wall);
            }
        }
        std::mem::take(&mut self.unsent).into_keys().collect()
    }

    pub fn stage(&mut self, changes: &Changes, corrections: &[Batch]) -> Vec<Piece> {
        let query = &changes.query.name;
        let position = self.positions.entry(query.clone());
        let pieces = change(
            position.or_insert_with(Position::of_new_writer),
            changes,
            corrections,
        );
        let records = pieces.iter().map(|piece| piece.encode().into());
        self.unsent.insert(query.clone(), records.collect());
        pieces
    }

    /// A query that is `reset`, or cancelled and submitted again, is a new writer. It cannot correct
    /// the rows that it wrote before, and so never deletes them.
    pub fn change_job(&mut self, job: &Job, reset: &[String]) {
        let is_running = |name: &String| job.queries().iter().any(|query| query.name == *name);
        (self.positions).retain(|name, _| is_running(name) && !reset.contains(name));
    }
}

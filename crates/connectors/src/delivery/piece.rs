//! Result rows as a sink's queue holds them.

use bytes::Bytes;
use fogline_base::encoding::{self, DecodeError};
use fogline_base::spans::Spans;
use fogline_operators::{Batch, Schema, Type};
use fogline_protocol::columns;
use serde::{Deserialize, Serialize};

const RECORD_VERSION: u8 = 2;
/// The most that one record or one delivery holds when decoded, unless it is a single row.
const MAX_BYTES: usize = 1 << 20;
/// And the most messages, which is the most that a restart sends again from the disk.
const MAX_MESSAGES: usize = 512;
/// A table takes no row twice, and pays for each transaction.
const MAX_TABLE_ROWS: usize = 16_384;

/// Rows with their columns, which change when a query is reset.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub(crate) schema: Schema,
    /// After the schema's columns come integers that no target sees: the due time, and then the two
    /// halves of the row's key if it has one. A record of version 1 has none of them.
    pub(crate) batch: Batch,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Messages for rows that appear for the first time.
    First,
    /// Messages whose last three columns are the window, the revision and the kind of change.
    Corrections,
    Table(TableChange),
}

/// Rows that are added to a table, after those that are due in `replaced` have been deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableChange {
    /// Where the change begins. A deletion takes one step, and so does each row.
    pub start: Position,
    pub replaced: Spans,
}

/// A place in the sequence of changes that one writer makes to a table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Stands for one query on one node, from when it is submitted until it is reset or cancelled.
    pub writer: i64,
    /// Higher for each process that goes on from a checkpoint. It counts for more than the steps do.
    pub term: i64,
    pub steps: i64,
}

impl Position {
    pub fn of_new_writer() -> Self {
        Position {
            writer: (super::keys::random() >> 1) as i64,
            term: 0,
            steps: 0,
        }
    }

    /// The next change, in pieces. Each of `rows` has its due times in a first column.
    pub fn advance(&mut self, schema: &Schema, replaced: &Spans, rows: &[Batch]) -> Vec<Piece> {
        let (mut pieces, mut replaced) = (Vec::new(), replaced.clone());
        let mut batches: Vec<_> = rows.iter().map(with_due_last).collect();
        batches.retain(|rows| !rows.is_empty());
        if batches.is_empty() && !replaced.is_empty() {
            batches.push(Batch::empty(schema).beside(&integers(Vec::new())));
        }
        for batch in batches.iter().flat_map(|rows| split(rows, MAX_TABLE_ROWS)) {
            let change = TableChange {
                start: *self,
                replaced: std::mem::take(&mut replaced),
            };
            self.steps = change.step_of(batch.rows());
            pieces.push(Piece {
                schema: schema.clone(),
                batch,
                kind: Kind::Table(change),
            });
        }
        pieces
    }
}

impl TableChange {
    /// How many steps the writer has made before the `row`-th row.
    pub fn step_of(&self, row: usize) -> i64 {
        let before = row as i64 + i64::from(!self.replaced.is_empty());
        self.start.steps.saturating_add(before)
    }
}

pub(super) fn integers(values: Vec<i64>) -> Batch {
    Batch::of_integers(Type::BIGINT, values)
}

/// From rows that have their due times in a first column.
pub(super) fn with_due_last(rows: &Batch) -> Batch {
    (rows.columns_from(1)).beside(&integers(rows.integers(0).to_vec()))
}

fn split(batch: &Batch, rows: usize) -> Vec<Batch> {
    if batch.is_empty() {
        return vec![batch.clone()];
    }
    let chunks = batch.chunks(rows);
    chunks
        .flat_map(|rows| columns::split(&rows, MAX_BYTES))
        .collect()
}

/// Of pieces that are to be joined.
#[derive(Default)]
pub(super) struct Size {
    rows: usize,
    bytes: usize,
}

impl Piece {
    pub(super) fn messages(schema: &Schema, batch: &Batch, kind: Kind) -> Vec<Piece> {
        let piece = |batch| Piece {
            schema: schema.clone(),
            batch,
            kind: kind.clone(),
        };
        let batches = split(batch, MAX_MESSAGES).into_iter();
        batches.filter(|rows| !rows.is_empty()).map(piece).collect()
    }

    /// A deletion alone counts as a row, so that a queue that holds one is not empty.
    pub(super) fn weight(&self) -> usize {
        self.batch.rows().max(1)
    }

    /// `size` is that of the `earlier` ones, and grows by this one's.
    pub(super) fn fits_after(&self, earlier: &[Piece], size: &mut Size) -> bool {
        size.rows += self.batch.rows();
        size.bytes += columns::decoded_size(&self.batch);
        let Some(last) = earlier.last() else {
            return true;
        };
        let follows = match (&last.kind, &self.kind) {
            (Kind::Table(before), Kind::Table(own)) => {
                let end = Position {
                    steps: before.step_of(last.batch.rows()),
                    ..before.start
                };
                own.start == end && own.replaced.is_empty() && size.rows <= MAX_TABLE_ROWS
            }
            (before, own) => before == own && size.rows <= MAX_MESSAGES,
        };
        follows
            && size.bytes <= MAX_BYTES
            && last.schema == self.schema
            && last.batch.columns().len() == self.batch.columns().len()
    }

    /// Each must fit after those before it.
    pub(super) fn join(pieces: &[Piece]) -> Option<Piece> {
        let batches: Vec<_> = pieces.iter().map(|piece| piece.batch.clone()).collect();
        Some(Piece {
            batch: Batch::concat(&batches).expect("they are small, and have one schema")?,
            ..pieces[0].clone()
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let rows = Bytes::from(columns::encode(&self.batch));
        encoding::encode(&(RECORD_VERSION, &self.schema, rows, &self.kind))
    }

    pub fn decode(record: &[u8]) -> Result<Piece, DecodeError> {
        let (schema, rows, kind): (Schema, Bytes, Kind) = match record.first() {
            Some(1) => encoding::decode(record).map(|(_, a, b): (u8, _, _)| (a, b, Kind::First))?,
            Some(&RECORD_VERSION) => {
                encoding::decode(record).map(|(_, a, b, c): (u8, _, _, _)| (a, b, c))?
            }
            _ => return Err(DecodeError::malformed("it is of another version")),
        };
        let (batch, mut whole) = (columns::decode_any(&rows)?, schema.clone());
        let unseen = fogline_operators::Column::new("", Type::BIGINT);
        (whole.columns).resize(batch.columns().len().max(schema.columns.len()), unseen);
        if !whole.describes(&batch) {
            return Err(DecodeError::malformed("its rows do not fit its columns"));
        }
        Ok(Piece {
            schema,
            batch,
            kind,
        })
    }
}

#[cfg(test)]
mod tests {
    use fogline_base::spans::Span;
    use fogline_operators::Column;

    use super::*;

    #[test]
    fn changes_to_a_table_are_joined_up_to_the_next_deletion_and_outlive_encoding() {
        let schema = Schema::new(vec![Column::new("n", Type::BIGINT)]);
        let rows = [integers(vec![5, i64::MIN]).beside(&integers(vec![1, 2]))];
        let (mut position, spans) = (Position::of_new_writer(), Span::new(5, 5).into());
        let pieces = [
            position.advance(&schema, &spans, &[]),
            position.advance(&schema, &Spans::default(), &rows),
            position.advance(&schema, &spans, &rows),
        ]
        .concat();
        assert_eq!(position.steps, 6);
        let fits = |n: usize| pieces[n].fits_after(&pieces[..n], &mut Size::default());
        assert_eq!([0, 1, 2].map(fits), [true, true, false]);
        for piece in pieces {
            assert_eq!(Piece::decode(&piece.encode()).unwrap(), piece);
        }
    }
}

//! Rows that a join keeps for later partners, each at a place that stays until the store is rebuilt.

use arrow_array::StringArray;
use arrow_array::cast::AsArray;

use crate::arrays::MAX_PIECE_BYTES;
use crate::{Batch, OperatorError, Type};

/// A store is rebuilt when it has grown by this much and has also doubled.
const SLACK_BYTES: usize = 256 << 10;

/// The index of a batch, and a row of it.
pub(super) type Place = (usize, usize);

pub(super) struct Store {
    types: Vec<Type>,
    batches: Vec<Batch>,
    bytes: usize,
    bytes_when_built: usize,
    /// No row has more text.
    widest: usize,
}

impl Store {
    pub(super) fn new(types: Vec<Type>) -> Self {
        Store {
            types,
            batches: Vec::new(),
            bytes: 0,
            bytes_when_built: 0,
            widest: 0,
        }
    }

    /// Gives the index of the new batch.
    pub(super) fn add(&mut self, rows: Batch) -> usize {
        let longest = |texts: &StringArray| texts.offsets().lengths().max();
        let texts = rows.columns().iter().filter_map(|own| own.as_string_opt());
        self.widest = self.widest.max(texts.filter_map(longest).sum());
        self.bytes += rows.bytes();
        self.batches.push(rows);
        self.batches.len() - 1
    }

    pub(super) fn columns(&self) -> Vec<usize> {
        (0..self.types.len()).collect()
    }

    pub(super) fn gather(
        &self,
        places: Vec<Place>,
        columns: &[usize],
    ) -> Result<Batch, OperatorError> {
        let rows = Batch::gather(&self.batches, places, columns.iter().copied())?;
        Ok(rows.unwrap_or_else(|| Batch::of_no_rows(&self.types).select(columns)))
    }

    pub(super) fn batch_count(&self) -> usize {
        self.batches.len()
    }

    /// How many of its rows are sure to fit one piece.
    pub(super) fn piece_rows(&self) -> usize {
        (MAX_PIECE_BYTES / 2 / self.widest.max(1)).clamp(1, super::probe::PIECE_PAIRS)
    }

    /// The rows at `places`, in pieces.
    pub(super) fn copies(&self, places: &[Place]) -> Vec<Batch> {
        let pieces = places.chunks(self.piece_rows());
        pieces
            .map(|places| {
                self.gather(places.to_vec(), &self.columns())
                    .expect("a piece fits a batch")
            })
            .collect()
    }

    /// Rows that are no longer needed, and the overhead of small batches, are freed only by rebuilding.
    pub(super) fn are_due_to_be_rebuilt(stores: &[&Store]) -> bool {
        let sum = |of: fn(&Store) -> usize| stores.iter().map(|store| of(store)).sum::<usize>();
        sum(Store::bytes) > 2 * sum(|store| store.bytes_when_built) + SLACK_BYTES
    }

    pub(super) fn note_built(&mut self) {
        self.bytes_when_built = self.bytes;
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

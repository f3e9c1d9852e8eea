//! Sorts rows that are all in memory, and copies them only as they are asked for.

use std::collections::VecDeque;

use arrow_select::interleave::interleave;
use fogline_operators::Batch;

use crate::format::rows::Rows;

#[derive(Default)]
pub struct Sorted {
    pieces: VecDeque<Rows>,
    /// The rows that are left, in order. `None` if the pieces were in order as they came.
    order: Option<std::vec::IntoIter<Key>>,
}

struct Key {
    time: i64,
    piece: u32,
    row: u32,
}

impl Sorted {
    /// No piece may be empty.
    pub fn new(pieces: Vec<Rows>, time_column: usize) -> Self {
        let times = || pieces.iter().map(|piece| piece.times(time_column));
        let order = (!times().flatten().is_sorted()).then(|| {
            let mut keys = Vec::with_capacity(pieces.iter().map(Rows::len).sum());
            for (times, piece) in times().zip(0..) {
                keys.extend(
                    times
                        .iter()
                        .zip(0..)
                        .map(|(&time, row)| Key { time, piece, row }),
                );
            }
            keys.sort_by_key(|key| key.time);
            keys.into_iter()
        });
        Sorted {
            pieces: pieces.into(),
            order,
        }
    }

    /// The average memory for one row, before any is taken.
    pub(crate) fn row_bytes(&self) -> usize {
        let total = |measure: fn(&Rows) -> usize| self.pieces.iter().map(measure).sum::<usize>();
        total(Rows::bytes) / total(Rows::len).max(1)
    }

    pub fn is_empty(&self) -> bool {
        self.order
            .as_ref()
            .map_or(self.pieces.is_empty(), |order| order.len() == 0)
    }

    /// The next rows, at most `limit` of them.
    pub fn take(&mut self, limit: usize) -> Option<Rows> {
        let Some(order) = &mut self.order else {
            let piece = self.pieces.front_mut()?;
            return if piece.len() > limit {
                Some(piece.take_front(limit))
            } else {
                self.pieces.pop_front()
            };
        };
        let picks: Vec<_> = order
            .take(limit)
            .map(|key| (key.piece as usize, key.row as usize))
            .collect();
        if picks.is_empty() {
            return None;
        }
        let columns = (0..self.pieces[0].with_origins().columns().len()).map(|index| {
            let arrays: Vec<_> = self
                .pieces
                .iter()
                .map(|piece| piece.column(index).as_ref())
                .collect();
            interleave(&arrays, &picks)
                .expect("the pieces share a schema, and are far smaller than 2 GB")
        });
        Some(Rows::from_batch(Batch::new(columns.collect(), picks.len())))
    }
}

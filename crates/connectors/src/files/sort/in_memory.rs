//! Sorts rows that are all in memory, and copies them only as they are asked for.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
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
    pub fn row_bytes(&self) -> usize {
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
            gather(&arrays, &picks)
        });
        Some(Rows::from_batch(Batch::new(columns.collect(), picks.len())))
    }
}

/// The binary that ships has Arrow's kernels optimised for size, and there they took a quarter of a sort.
fn gather(arrays: &[&dyn Array], picks: &[(usize, usize)]) -> ArrayRef {
    let any_type = || {
        interleave(arrays, picks).expect("the pieces share a schema, and are far smaller than 2 GB")
    };
    gather_plain::<Int64Type>(arrays, picks)
        .or_else(|| gather_plain::<Float64Type>(arrays, picks))
        .or_else(|| gather_plain::<TimestampMicrosecondType>(arrays, picks))
        .unwrap_or_else(any_type)
}

/// `None` unless the arrays are of this type, and have no NULL.
fn gather_plain<T: ArrowPrimitiveType>(
    arrays: &[&dyn Array],
    picks: &[(usize, usize)],
) -> Option<ArrayRef> {
    let plain = arrays.iter().map(|array| {
        let array = array.as_primitive_opt::<T>()?;
        (array.null_count() == 0).then_some(&array.values()[..])
    });
    let pieces: Vec<&[T::Native]> = plain.collect::<Option<_>>()?;
    let values: Vec<_> = picks
        .iter()
        .map(|&(piece, row)| pieces[piece][row])
        .collect();
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), None)))
}

#[cfg(test)]
mod tests {
    use arrow_array::{Float64Array, Int64Array};

    use super::*;

    #[test]
    fn gathering_agrees_with_arrow() {
        let (whole, holed) = (
            Int64Array::from(vec![1, 2, 3]),
            Int64Array::from(vec![None, Some(5)]),
        );
        let (doubles, picks) = (
            Float64Array::from(vec![0.5, -0.0, 2.0]),
            [(1, 0), (0, 2), (1, 1)],
        );
        let cases: [[&dyn Array; 2]; 3] = [
            [&whole, &whole.slice(1, 2)],
            [&whole, &holed],
            [&doubles, &doubles],
        ];
        for arrays in cases {
            assert_eq!(
                &gather(&arrays, &picks),
                &interleave(&arrays, &picks).unwrap()
            );
        }
    }
}

//! Pairs some left rows with an index, a piece at a time, since a join multiplies rows.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, new_null_array};

use super::index::Index;
use super::{Condition, by_side};
use crate::arrays::{check_piece, rows_that_are};
use crate::{Batch, OperatorError, Output};

/// Pairs are tested, and emitted, at most this many at a time.
pub(super) const PIECE_PAIRS: usize = 8192;

/// So many pieces of candidates are tested for one call, which may then have no pair to emit.
const TESTS_AT_ONCE: usize = 16;

/// One value for the left side and one for the right.
type Sides<T> = [T; 2];

pub(super) struct Probe {
    index: Arc<Index>,
    left: Batch,
    /// For each left row, the places of its candidates in the index.
    groups: Vec<Range<usize>>,
    /// The next candidate: a left row, and a place in its group.
    row: usize,
    partner: usize,
    /// The rows of the pairs that have passed and are yet to be emitted.
    passed: Sides<Vec<usize>>,
    /// For a side that an outer join keeps, whether each row is still without a partner.
    alone: Sides<Option<Vec<bool>>>,
}

impl Probe {
    /// `keys` are the condition's left keys of `left`.
    pub(super) fn new(
        index: Arc<Index>,
        left: Batch,
        keys: &[ArrayRef],
        condition: &Condition,
    ) -> Self {
        Probe {
            groups: index.find(keys, left.rows()),
            row: 0,
            partner: 0,
            passed: Sides::default(),
            alone: [
                condition.keeps_left.then(|| vec![true; left.rows()]),
                condition
                    .keeps_right
                    .then(|| vec![true; index.rows().rows()]),
            ],
            index,
            left,
        }
    }

    /// Emits the columns `keep` of the next pairs, and gives itself back unless they were the last.
    pub(super) fn emit_piece(
        mut self,
        condition: &Condition,
        keep: &[usize],
        out: &mut Output,
    ) -> Result<Option<Probe>, OperatorError> {
        for _ in 0..TESTS_AT_ONCE {
            if self.passed[0].len() >= PIECE_PAIRS || self.row == self.groups.len() {
                break;
            }
            let candidates = self.next_candidates();
            self.test(&candidates, condition, &mut out.failures)?;
        }

        let [left, right] = self.select(&by_side(keep, self.left.columns().len()));
        let piece = first_pairs([&left, &right], &self.passed, 0)?;
        for (passed, alone) in self.passed.iter_mut().zip(&mut self.alone) {
            let emitted = passed.drain(..piece.rows());
            if let Some(alone) = alone {
                emitted.for_each(|row| alone[row] = false);
            }
        }
        out.emit(piece);
        if self.row < self.groups.len() || !self.passed[0].is_empty() {
            return Ok(Some(self));
        }

        if let Some(alone) = &self.alone[0] {
            let alone = marked(&left, alone)?;
            out.emit(alone.beside(&nulls_like(&right, alone.rows())));
        }
        if let Some(alone) = &self.alone[1] {
            let alone = marked(&right, alone)?;
            out.emit(nulls_like(&left, alone.rows()).beside(&alone));
        }
        Ok(None)
    }

    fn select(&self, [left, right]: &Sides<Vec<usize>>) -> Sides<Batch> {
        [self.left.select(left), self.index.rows().select(right)]
    }

    /// The rows of the next pairs whose keys are equal.
    fn next_candidates(&mut self) -> Sides<Vec<usize>> {
        let [mut lefts, mut rights] = Sides::<Vec<usize>>::default();
        while let Some(group) = self.groups.get(self.row) {
            let partners = &self.index.members()[group.clone()][self.partner..];
            let count = partners.len().min(PIECE_PAIRS - lefts.len());
            lefts.extend(repeat_n(self.row, count));
            rights.extend(&partners[..count]);
            if count < partners.len() {
                self.partner += count;
                break;
            }
            (self.row, self.partner) = (self.row + 1, 0);
        }
        [lefts, rights]
    }

    /// Keeps those of `candidates` that meet the rest of the condition.
    fn test(
        &mut self,
        candidates: &Sides<Vec<usize>>,
        condition: &Condition,
        failures: &mut u64,
    ) -> Result<(), OperatorError> {
        let Some((read, rest)) = condition.narrowed_rest(self.left.columns().len()) else {
            let sides = self.passed.iter_mut().zip(candidates);
            sides.for_each(|(passed, rows)| passed.extend(rows));
            return Ok(());
        };
        let (sides, mut start) = (self.select(&read), 0);
        while start < candidates[0].len() {
            let pairs = first_pairs(sides.each_ref(), candidates, start)?;
            let passing = rows_that_are(true, &rest.evaluate(&pairs, failures)?);
            for (passed, rows) in self.passed.iter_mut().zip(candidates) {
                passed.extend(passing.set_indices().map(|pair| rows[start + pair]));
            }
            start += pairs.rows();
        }
        Ok(())
    }
}

/// As many pairs of `rows` as fit one piece, from the `start`-th on. At least one, if there is one.
fn first_pairs(
    [left, right]: Sides<&Batch>,
    rows: &Sides<Vec<usize>>,
    start: usize,
) -> Result<Batch, OperatorError> {
    let mut count = PIECE_PAIRS.min(rows[0].len() - start);
    loop {
        let [lefts, rights] = rows.each_ref().map(|rows| &rows[start..start + count]);
        let text = left.text_bytes_of(lefts) + right.text_bytes_of(rights);
        if check_piece(text, count).is_ok() {
            return Ok(left.take(lefts)?.beside(&right.take(rights)?));
        }
        count /= 2;
    }
}

fn marked(side: &Batch, marks: &[bool]) -> Result<Batch, OperatorError> {
    let rows: Vec<_> = (0..side.rows()).filter(|&row| marks[row]).collect();
    side.take(&rows)
}

fn nulls_like(side: &Batch, rows: usize) -> Batch {
    let columns = side.columns().iter();
    Batch::new(
        columns
            .map(|column| new_null_array(column.data_type(), rows))
            .collect(),
        rows,
    )
}

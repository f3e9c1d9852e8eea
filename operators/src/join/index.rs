//! The right side of a join, by key.

use arrow_array::{Array, new_null_array};

use super::Condition;
use crate::aggregate::Keys;
use crate::arrays::rows_that_are;
use crate::expr::{Expr, evaluate_all};
use crate::{Batch, OperatorError, Output};

/// Candidate pairs are built and tested this many at a time.
const CHUNK_PAIRS: usize = 8192;

/// The most pairs that one batch or window may make. A join multiplies rows.
const MAX_PAIRS: usize = 10_000_000;

pub(super) struct Index {
    rows: Batch,
    keys: Keys,
    rows_by_key: Vec<Vec<usize>>,
}

impl Index {
    pub(super) fn new(
        rows: Batch,
        condition: &Condition,
        failures: &mut u64,
    ) -> Result<Index, OperatorError> {
        let columns = evaluate_all(&condition.right_keys, &rows, failures)?;
        let mut keys = Keys::new(condition.right_keys.iter().map(Expr::ty));
        let groups = keys.assign(&columns, rows.rows());
        let mut rows_by_key = vec![Vec::new(); keys.len()];
        for (row, group) in groups.into_iter().enumerate() {
            // NULL equals nothing.
            if columns.iter().all(|column| column.is_valid(row)) {
                rows_by_key[group].push(row);
            }
        }
        Ok(Index {
            rows,
            keys,
            rows_by_key,
        })
    }

    /// Emits the columns `keep` of each pair that `left` makes with the indexed rows.
    pub(super) fn join(
        &self,
        left: &Batch,
        condition: &Condition,
        keep: &[usize],
        out: &mut Output,
    ) -> Result<(), OperatorError> {
        let columns = evaluate_all(&condition.left_keys, left, &mut out.failures)?;
        let groups = self.keys.find(&columns, left.rows());
        let mut candidates = groups.iter().enumerate().flat_map(|(row, group)| {
            let partners = group.iter().flat_map(|&group| &self.rows_by_key[group]);
            partners.map(move |&partner| (row, partner))
        });
        let (mut lefts, mut rights) = (Vec::new(), Vec::new());
        loop {
            let chunk: (Vec<_>, Vec<_>) = candidates.by_ref().take(CHUNK_PAIRS).unzip();
            if chunk.0.is_empty() {
                break;
            }
            if let Some(rest) = &condition.rest {
                let pairs = left.take(&chunk.0)?.beside(&self.rows.take(&chunk.1)?);
                let passing = rows_that_are(true, &rest.evaluate(&pairs, &mut out.failures)?);
                lefts.extend(passing.set_indices().map(|pair| chunk.0[pair]));
                rights.extend(passing.set_indices().map(|pair| chunk.1[pair]));
            } else {
                lefts.extend(chunk.0);
                rights.extend(chunk.1);
            }
            if lefts.len() > MAX_PAIRS {
                return Err(OperatorError::TooManyPairs(MAX_PAIRS));
            }
        }

        let width = left.columns().len();
        let (from_left, from_right) = keep.split_at(keep.partition_point(|&column| column < width));
        let from_right: Vec<_> = from_right.iter().map(|column| column - width).collect();
        let (left, right) = (left.select(from_left), self.rows.select(&from_right));
        out.emit(left.take(&lefts)?.beside(&right.take(&rights)?));
        if condition.keeps_left {
            let alone = unpaired(&left, &lefts)?;
            out.emit(alone.beside(&nulls_like(&right, alone.rows())));
        }
        if condition.keeps_right {
            let alone = unpaired(&right, &rights)?;
            out.emit(nulls_like(&left, alone.rows()).beside(&alone));
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.keys.bytes() + self.rows.bytes() + size_of_val(&self.rows_by_key[..])
    }
}

fn unpaired(side: &Batch, paired: &[usize]) -> Result<Batch, OperatorError> {
    let mut alone = vec![true; side.rows()];
    paired.iter().for_each(|&row| alone[row] = false);
    side.take(
        &(0..side.rows())
            .filter(|&row| alone[row])
            .collect::<Vec<_>>(),
    )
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

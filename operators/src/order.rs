//! Puts the rows of a batch in order.

use std::cmp::Ordering;

use arrow_array::ArrayRef;

use crate::expr::SqlOrd;
use crate::value::{NullableValues, Values};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

/// An order of rows by several columns, the first of which counts most.
pub(crate) struct RowOrder<'a>(Vec<(NullableValues<'a>, Direction)>);

impl<'a> RowOrder<'a> {
    pub(crate) fn new(columns: impl Iterator<Item = (&'a ArrayRef, Direction)>) -> Self {
        RowOrder(Vec::from_iter(columns.map(|(array, direction)| {
            (NullableValues::of(array), direction)
        })))
    }

    #[inline]
    pub(crate) fn compare(&self, a: usize, b: usize) -> Ordering {
        for (column, direction) in &self.0 {
            let verdict = match (column.is_null(a), column.is_null(b)) {
                (false, false) if direction.descending => ascending(&column.values, b, a),
                (false, false) => ascending(&column.values, a, b),
                (a, b) if direction.nulls_first => b.cmp(&a),
                (a, b) => a.cmp(&b),
            };
            if verdict.is_ne() {
                return verdict;
            }
        }
        Ordering::Equal
    }
}

#[inline(always)]
fn ascending(values: &Values, a: usize, b: usize) -> Ordering {
    match *values {
        Values::Integers(values) => values[a].cmp(&values[b]),
        Values::Doubles(values) => values[a].sql_cmp(values[b]),
        Values::Decimals(values) => values[a].cmp(&values[b]),
        Values::Booleans(values) => values.value(a).cmp(&values.value(b)),
        Values::Texts(values) => values.value(a).cmp(values.value(b)),
    }
}

/// The rows of each group in turn, given the group of each row, and where each group's rows end.
pub(crate) fn by_group(groups: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let count = groups.iter().max().map_or(0, |last| last + 1);
    let mut next = vec![0; count + 1];
    groups.iter().for_each(|&group| next[group + 1] += 1);
    (1..count).for_each(|group| next[group] += next[group - 1]);
    let mut rows = vec![0; groups.len()];
    for (row, &group) in groups.iter().enumerate() {
        rows[next[group]] = row;
        next[group] += 1;
    }
    next.pop();
    (rows, next)
}

/// The same rows, in time that does not grow with the numbers of the groups.
pub(crate) fn by_sparse_group(groups: &[usize]) -> Vec<usize> {
    let least = groups.iter().copied().fold(usize::MAX, usize::min);
    let mut numbers = Vec::from_iter(groups.iter().map(|group| group - least));
    if numbers.iter().all(|&number| number < 4 * groups.len()) {
        return by_group(&numbers).0;
    }
    numbers.splice(.., 0..groups.len());
    numbers.sort_by_key(|&row| groups[row]);
    numbers
}

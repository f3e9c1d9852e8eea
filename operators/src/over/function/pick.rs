//! `first_value`, `nth_value` and `last_value` over any frame.

use std::ops::Range;

use arrow_array::ArrayRef;

use crate::arrays::valid;
use crate::value::Value;

/// One row of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::over) enum Pick {
    /// From 1.
    Nth(usize),
    Last,
}

/// The part of a function's name that says whether it has `IGNORE NULLS`.
pub(in crate::over) fn nulls_suffix(ignore_nulls: bool) -> &'static str {
    if ignore_nulls { "_ignore_nulls" } else { "" }
}

impl Pick {
    /// The value of `column` in this row of each of `frames`.
    pub(in crate::over) fn values(
        self,
        column: &ArrayRef,
        ignore_nulls: bool,
        frames: &[Range<usize>],
    ) -> Vec<Option<Value>> {
        let counted: Vec<_> = match ignore_nulls {
            true => valid(column).set_indices().collect(),
            false => (0..column.len()).collect(),
        };
        let value = |frame: &Range<usize>| {
            let [start, end] =
                [frame.start, frame.end].map(|bound| counted.partition_point(|&row| row < bound));
            let row = match self {
                Pick::Nth(nth) => counted[start..end].get(nth - 1),
                Pick::Last => counted[start..end].last(),
            };
            Value::at(column, *row?)
        };
        frames.iter().map(value).collect()
    }
}

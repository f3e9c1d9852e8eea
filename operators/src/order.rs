//! Puts the rows of a batch in order.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use crate::arrays::Native;
use crate::expr::SqlOrd;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

type Comparator<'a> = Box<dyn Fn(usize, usize) -> Ordering + 'a>;

/// An order of rows by several columns, the first of which counts most.
pub(crate) struct RowOrder<'a>(Vec<Comparator<'a>>);

impl<'a> RowOrder<'a> {
    pub(crate) fn new(columns: impl Iterator<Item = (&'a ArrayRef, Direction)>) -> Self {
        RowOrder(
            columns
                .map(|(array, direction)| directed(array, direction))
                .collect(),
        )
    }

    pub(crate) fn compare(&self, a: usize, b: usize) -> Ordering {
        let mut verdicts = self.0.iter().map(|column| column(a, b));
        verdicts
            .find(|verdict| verdict.is_ne())
            .unwrap_or(Ordering::Equal)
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

fn directed(array: &ArrayRef, direction: Direction) -> Comparator<'_> {
    let (ascending, nulls) = (ascending(array), array.nulls());
    Box::new(move |a, b| {
        let is_null = |row| nulls.is_some_and(|nulls| nulls.is_null(row));
        match (is_null(a), is_null(b)) {
            (false, false) if direction.descending => ascending(b, a),
            (false, false) => ascending(a, b),
            (a, b) if direction.nulls_first => b.cmp(&a),
            (a, b) => a.cmp(&b),
        }
    })
}

fn ascending(array: &ArrayRef) -> Comparator<'_> {
    fn natives<T: Native + SqlOrd>(array: &ArrayRef) -> Comparator<'_> {
        let values = T::values(array);
        Box::new(|a, b| values[a].sql_cmp(values[b]))
    }
    match array.data_type() {
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(|a, b| values.value(a).cmp(&values.value(b)))
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            Box::new(|a, b| values.value(a).cmp(values.value(b)))
        }
        DataType::Float64 => natives::<f64>(array),
        DataType::Decimal128(..) => natives::<i128>(array),
        _ => natives::<i64>(array),
    }
}

//! `first`, `last` and their like: a value of the row that comes first in some order.

use std::cmp::Ordering;

use arrow_array::ArrayRef;

use super::directions::Directions;
use super::{Accumulator, growth};
use crate::arrays::for_each_valid;
use crate::order::RowOrder;
use crate::value::{NullableValues, Value};
use crate::{Direction, Type};

/// Its arguments, and also its state, are the keys of the order, of which the last is the result,
/// then a flag that is NULL for a row that does not count.
pub(super) struct First {
    directions: Directions,
    types: Vec<Type>,
    /// For each group, a value of each of `types`.
    best: Vec<Option<Value>>,
    /// Each group's first row in the batch at hand, so that no other row is copied.
    leaders: Vec<Option<usize>>,
    text_bytes: usize,
}

impl First {
    pub(super) fn new(directions: Directions, types: Vec<Type>) -> Self {
        First {
            directions,
            types,
            best: Vec::new(),
            leaders: Vec::new(),
            text_bytes: 0,
        }
    }

    fn column(&self, index: usize) -> ArrayRef {
        let rows = self.best.chunks_exact(self.types.len());
        Value::array(self.types[index], rows.map(|row| row[index].as_ref()))
    }

    /// Swaps `row` with the group's own, if it comes before that.
    fn offer(&mut self, group: usize, row: &mut [Option<Value>]) {
        let best = &mut self.best[group * row.len()..][..row.len()];
        let mut verdicts = (self.directions.iter().zip(row.iter().zip(best.iter())))
            .map(|(direction, (own, other))| compare(own, other, direction));
        let wins = verdicts.find(|verdict| verdict.is_ne()) == Some(Ordering::Less);
        drop(verdicts);
        if wins || best[row.len() - 1].is_none() {
            let text_bytes =
                |row: &[Option<Value>]| row.iter().flatten().map(Value::heap_bytes).sum::<usize>();
            self.text_bytes = self.text_bytes + text_bytes(row) - text_bytes(best);
            best.swap_with_slice(row);
        }
    }
}

fn compare(a: &Option<Value>, b: &Option<Value>, direction: Direction) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) if direction.descending => b.cmp(a),
        (Some(a), Some(b)) => a.cmp(b),
        _ if direction.nulls_first => a.is_some().cmp(&b.is_some()),
        _ => a.is_none().cmp(&b.is_none()),
    }
}

impl Accumulator for First {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.best, groups * self.types.len());
        growth::grow(&mut self.leaders, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let order = RowOrder::new(args.iter().zip(self.directions.iter()));
        for_each_valid(&args[args.len() - 1], |row| {
            let leader = &mut self.leaders[groups[row]];
            if leader.is_none_or(|leader| order.compare(row, leader).is_lt()) {
                *leader = Some(row);
            }
        });
        let (columns, mut values) = (NullableValues::all(args), Vec::new());
        for &group in groups {
            if let Some(row) = self.leaders[group].take() {
                values.clear();
                values.extend((columns.iter()).map(|own| own.value(row).map(Value::canonical)));
                self.offer(group, &mut values);
            }
        }
    }

    fn state(&self) -> Vec<ArrayRef> {
        (0..self.types.len())
            .map(|index| self.column(index))
            .collect()
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.update(groups, state);
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        self.column(self.types.len() - 2)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.best[..]) + size_of_val(&self.leaders[..]) + self.text_bytes
    }
}

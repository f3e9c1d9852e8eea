//! The right side of a join, by key.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::Condition;
use crate::aggregate::Keys;
use crate::arrays::Native;
use crate::expr::{Comparison, Expr, SqlOrd, evaluate_all};
use crate::order::{Direction, RowOrder, by_group};
use crate::{Batch, OperatorError};

pub(super) struct Index {
    rows: Batch,
    keys: Keys,
    /// The rows of each key in turn, and where each key's end. Those with a NULL key come first.
    members: Vec<usize>,
    ends: Vec<usize>,
    /// For a join with the nearest row, the comparison and each member's last key. Each key's ascend.
    nearest: Option<(Comparison, Vec<i64>)>,
}

impl Index {
    pub(super) fn new(
        rows: Batch,
        condition: &Condition,
        failures: &mut u64,
    ) -> Result<Index, OperatorError> {
        let columns = evaluate_all(&condition.right_keys, &rows, failures)?;
        let equalities = condition.equalities();
        let mut keys = Keys::new(condition.right_keys[..equalities].iter().map(Expr::ty));
        let mut groups = keys.assign(&columns[..equalities], rows.rows());
        for (row, group) in groups.iter_mut().enumerate() {
            // NULL equals nothing.
            *group = (*group + 1) * usize::from(columns.iter().all(|column| column.is_valid(row)));
        }
        let (mut members, mut ends) = by_group(&groups);
        ends.resize(keys.len() + 1, members.len());
        let nearest = condition.nearest.map(|comparison| {
            let values = ranks(&columns[equalities]);
            // Of rows that are equally near, the order of arrival must not choose.
            let ties = RowOrder::new(rows.columns().iter().map(|own| (own, Direction::default())));
            for own in members.chunk_by_mut(|&a, &b| groups[a] == groups[b]) {
                own.sort_unstable_by(|&a, &b| {
                    values[a].cmp(&values[b]).then_with(|| ties.compare(a, b))
                });
            }
            (comparison, members.iter().map(|&row| values[row]).collect())
        });
        Ok(Index {
            rows,
            keys,
            members,
            ends,
            nearest,
        })
    }

    pub(super) fn rows(&self) -> &Batch {
        &self.rows
    }

    /// For each of `rows` left keys, the places of its candidates among the [`members`](Self::members).
    pub(super) fn find(&self, keys: &[ArrayRef], rows: usize) -> Vec<Range<usize>> {
        let (equated, last) = keys.split_at(self.keys.column_count());
        let groups = self.keys.find(equated, rows).into_iter();
        let places =
            groups.map(|group| group.map_or(0..0, |group| self.ends[group]..self.ends[group + 1]));
        let Some((comparison, members)) = &self.nearest else {
            return places.collect();
        };
        let values = ranks(&last[0]);
        let nearest = |(row, places): (usize, Range<usize>)| {
            let counts_equals = matches!(comparison, Comparison::GreaterOrEqual | Comparison::Less);
            let is_before = |&own: &i64| own < values[row] || counts_equals && own == values[row];
            let after = places.start + members[places.clone()].partition_point(is_before);
            let place = match comparison {
                Comparison::Greater | Comparison::GreaterOrEqual => after.checked_sub(1),
                _ => Some(after),
            };
            let place = place.filter(|place| places.contains(place) && last[0].is_valid(row));
            place.map_or(0..0, |place| place..place + 1)
        };
        places.enumerate().map(nearest).collect()
    }

    pub(super) fn members(&self) -> &[usize] {
        &self.members
    }

    /// The last member of each key.
    pub(super) fn lasts(&self) -> impl Iterator<Item = usize> {
        let keys = self.ends.windows(2).filter(|ends| ends[0] < ends[1]);
        keys.map(|ends| self.members[ends[1] - 1])
    }

    pub(super) fn bytes(&self) -> usize {
        let places = self.members.len() + self.ends.len();
        self.keys.bytes() + self.rows.bytes() + places * size_of::<usize>()
    }
}

/// Integers in the order of the array's times, integers or doubles.
fn ranks(array: &ArrayRef) -> Cow<'_, [i64]> {
    let rank = |value: &f64| {
        let bits = value.canonical().to_bits() as i64;
        bits ^ ((bits >> 63) & i64::MAX)
    };
    match array.data_type() {
        DataType::Float64 => f64::values(array).iter().map(rank).collect(),
        _ => i64::values(array).into(),
    }
}

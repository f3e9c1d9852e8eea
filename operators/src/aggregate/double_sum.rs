//! `sum` of doubles.
//!
//! Each sum carries its rounding error. Without that, a fare and its refund would cancel in one
//! order and leave a residue in another, and the answer would depend on placement.

use arrow_array::ArrayRef;

use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, collect, for_each_valid};

#[derive(Clone, Copy, Default)]
struct Sum {
    rounded: f64,
    error: f64,
    seen: bool,
}

impl Sum {
    /// Knuth's two-sum.
    fn add(&mut self, value: f64) {
        let rounded = self.rounded + value;
        let added = rounded - self.rounded;
        self.error += (self.rounded - (rounded - added)) + (value - added);
        self.rounded = rounded;
        self.seen = true;
    }

    /// The same sum with as much of the error as fits moved into `rounded`.
    fn settled(self) -> Sum {
        let mut settled = Sum { error: 0.0, ..self };
        // The error of an infinite sum is NaN, and means nothing.
        if self.seen && self.error.is_finite() {
            settled.add(self.error);
        }
        settled
    }
}

#[derive(Default)]
pub(super) struct DoubleSum {
    sums: Vec<Sum>,
}

impl DoubleSum {
    fn totals(&self) -> ArrayRef {
        let totals = self
            .sums
            .iter()
            .map(|sum| sum.seen.then(|| sum.settled().rounded));
        collect(Type::Double, totals, None)
    }
}

impl Accumulator for DoubleSum {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.sums, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let (values, sums) = (f64::values(&args[0]), &mut self.sums[..]);
        for_each_valid(&args[0], |row| sums[groups[row]].add(values[row]));
    }

    fn state(&self) -> Vec<ArrayRef> {
        let errors = self.sums.iter().map(|sum| sum.settled().error);
        vec![
            self.totals(),
            f64::array(Type::Double, errors.collect(), None),
        ]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.update(groups, state);
        let errors = f64::values(&state[1]);
        for_each_valid(&state[1], |row| self.sums[groups[row]].error += errors[row]);
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        self.totals()
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.sums[..])
    }
}

//! `sum` of integers and decimals, in 128 bits.

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, booleans, collect, for_each_valid, rows_that_are};
use crate::expr::decimal;

pub(super) struct ExactSum {
    ty: Type,
    sums: Vec<i128>,
    seen: Vec<bool>,
    overflowed: Vec<bool>,
}

impl ExactSum {
    pub(super) fn new(ty: Type) -> Self {
        ExactSum {
            ty,
            sums: Vec::new(),
            seen: Vec::new(),
            overflowed: Vec::new(),
        }
    }

    fn add<T: Native + Into<i128>>(&mut self, groups: &[usize], array: &ArrayRef) {
        let values = T::values(array);
        for_each_valid(array, |row| {
            let group = groups[row];
            let (sum, overflowed) = self.sums[group].overflowing_add(values[row].into());
            self.sums[group] = sum;
            self.seen[group] = true;
            self.overflowed[group] |= overflowed;
        });
    }

    fn failed(&self, group: usize) -> bool {
        self.overflowed[group] || decimal::fit(self.sums[group], Type::MAX_PRECISION).is_none()
    }

    fn totals(&self) -> ArrayRef {
        let total =
            |group: usize| (self.seen[group] && !self.failed(group)).then_some(self.sums[group]);
        collect(self.ty, (0..self.sums.len()).map(total), None)
    }
}

impl Accumulator for ExactSum {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.sums, groups);
        growth::grow(&mut self.seen, groups);
        growth::grow(&mut self.overflowed, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        match args[0].data_type() {
            DataType::Int64 => self.add::<i64>(groups, &args[0]),
            _ => self.add::<i128>(groups, &args[0]),
        }
    }

    fn state(&self) -> Vec<ArrayRef> {
        let failed = (0..self.sums.len()).map(|group| self.failed(group));
        vec![self.totals(), booleans(failed.collect(), None)]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.add::<i128>(groups, &state[0]);
        for row in rows_that_are(true, &state[1]).set_indices() {
            self.overflowed[groups[row]] = true;
        }
    }

    fn finish(&self, failures: &mut u64) -> ArrayRef {
        *failures += (0..self.sums.len())
            .filter(|&group| self.failed(group))
            .count() as u64;
        self.totals()
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.sums[..]) + self.seen.len() + self.overflowed.len()
    }
}

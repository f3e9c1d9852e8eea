//! `count(*)` and `count(x)`.

use arrow_array::ArrayRef;

use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, for_each_valid};

#[derive(Default)]
pub(super) struct Count {
    counts: Vec<i64>,
}

impl Count {
    fn array(&self) -> ArrayRef {
        i64::array(Type::BIGINT, self.counts.clone(), None)
    }
}

impl Accumulator for Count {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.counts, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let counts = &mut self.counts[..];
        match args.first().filter(|arg| arg.null_count() > 0) {
            Some(arg) => for_each_valid(arg, |row| counts[groups[row]] += 1),
            None => groups.iter().for_each(|&group| counts[group] += 1),
        }
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![self.array()]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let counts = i64::values(&state[0]);
        for_each_valid(&state[0], |row| {
            let count = &mut self.counts[groups[row]];
            *count = count.saturating_add(counts[row]);
        });
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        self.array()
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.counts[..])
    }
}

//! `bit_and`, `bit_or` and `bit_xor`.

use arrow_array::ArrayRef;

use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, collect, for_each_valid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Gate {
    And,
    Or,
    Xor,
}

pub(super) struct Bits {
    gate: Gate,
    words: Vec<Option<i64>>,
}

impl Bits {
    pub(super) fn new(gate: Gate) -> Self {
        let words = Vec::new();
        Bits { gate, words }
    }
}

impl Accumulator for Bits {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.words, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let values = i64::values(&args[0]);
        for_each_valid(&args[0], |row| {
            let word = &mut self.words[groups[row]];
            *word = Some(match self.gate {
                Gate::And => word.unwrap_or(!0) & values[row],
                Gate::Or => word.unwrap_or(0) | values[row],
                Gate::Xor => word.unwrap_or(0) ^ values[row],
            });
        });
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![self.finish(&mut 0)]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.update(groups, state);
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        collect(Type::BIGINT, self.words.iter().copied(), None)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }
}

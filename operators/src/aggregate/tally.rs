//! `count(DISTINCT x)` and quantiles, from how often each value occurred.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use super::packing::{put_number, put_value, take_number, take_value};
use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, binaries, for_each_valid};
use crate::value::Value;

type Counts = BTreeMap<Value, u64>;

/// With the tree's spare room.
const ENTRY_BYTES: usize = size_of::<(Value, u64)>() * 3 / 2;

/// A tree's first node has room for this many entries.
const ROOT_BYTES: usize = 11 * size_of::<(Value, u64)>();

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    Distinct,
    /// The first value at or past this share of the values.
    Discrete(f64),
    /// Interpolated between the two values around this share.
    Continuous(f64),
}

pub(super) struct Tally {
    reading: Reading,
    ty: Type,
    groups: Vec<Counts>,
    entry_bytes: usize,
}

impl Tally {
    pub(super) fn new(reading: Reading, ty: Type) -> Self {
        Tally {
            reading,
            ty,
            groups: Vec::new(),
            entry_bytes: 0,
        }
    }

    fn add(&mut self, group: usize, value: Value, times: u64) {
        let bytes = ENTRY_BYTES + value.heap_bytes();
        let count = self.groups[group].entry(value).or_insert_with(|| {
            self.entry_bytes += bytes;
            0
        });
        *count = count.saturating_add(times);
    }
}

impl Accumulator for Tally {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.groups, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        for (row, &group) in groups.iter().enumerate() {
            if let Some(value) = Value::at(&args[0], row) {
                self.add(group, value.canonical(), 1);
            }
        }
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![binaries(&self.groups, |out, counts| {
            for (value, &count) in counts {
                put_value(out, value);
                if self.reading != Reading::Distinct {
                    put_number(out, count.into());
                }
            }
        })]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let packed = state[0].as_binary::<i32>();
        for_each_valid(&state[0], |row| {
            let mut bytes = packed.value(row);
            while let Some(value) = take_value(&mut bytes, self.ty) {
                let times = match self.reading {
                    Reading::Distinct => Some(1),
                    _ => take_number(&mut bytes),
                };
                self.add(groups[row], value, times.unwrap_or(1) as u64);
            }
        });
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        let groups = self.groups.iter();
        let values: Vec<_> = match self.reading {
            Reading::Distinct => {
                return i64::array(
                    Type::BIGINT,
                    groups.map(|counts| counts.len() as i64).collect(),
                    None,
                );
            }
            Reading::Discrete(share) => groups
                .map(|counts| discrete(counts, share).cloned())
                .collect(),
            Reading::Continuous(share) => groups.map(|counts| continuous(counts, share)).collect(),
        };
        Value::array(self.ty, values.iter().map(Option::as_ref))
    }

    fn bytes(&self) -> usize {
        self.groups.len() * ROOT_BYTES + self.entry_bytes
    }
}

fn total(counts: &Counts) -> f64 {
    counts.values().map(|&count| count as f64).sum()
}

/// The value at `position`, counted from 0, among all the values in order.
fn nth(counts: &Counts, position: f64) -> Option<&Value> {
    let mut passed = 0.0;
    let found = counts.iter().find(|&(_, &count)| {
        passed += count as f64;
        passed > position
    });
    found.map(|(value, _)| value)
}

fn discrete(counts: &Counts, share: f64) -> Option<&Value> {
    // The share is written in decimal, so 100 × 0.07 must be 7 and not a hair more.
    let reached = total(counts) * share * (1.0 - 2.0 * f64::EPSILON);
    nth(counts, reached.ceil().max(1.0) - 1.0)
}

fn continuous(counts: &Counts, share: f64) -> Option<Value> {
    let position = (total(counts) - 1.0) * share;
    let (low, high) = (
        nth(counts, position.floor())?,
        nth(counts, position.ceil())?,
    );
    let weight = position.fract();
    Some(match (low, high) {
        _ if low == high => low.clone(),
        (Value::Exact(low), Value::Exact(high)) => {
            let step = (*high as f64 - *low as f64) * weight;
            // The sum is cut towards zero, as in DuckDB.
            let whole = low.saturating_add(step as i128);
            Value::Exact(whole + i128::from(whole < 0 && step.fract() > 0.0))
        }
        _ => Value::double(low.as_double()? * (1.0 - weight) + high.as_double()? * weight),
    })
}

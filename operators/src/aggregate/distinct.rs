//! `DISTINCT` in any aggregate of one argument: it keeps the values, and aggregates them when read.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use super::packing::take_value;
use super::tally::{self, Reading};
use super::{Accumulator, AggregateCall};
use crate::value::Value;

/// Values are unpacked this many at a time.
const CHUNK: usize = 4096;

pub(super) struct Distinct {
    /// Without `DISTINCT`.
    call: AggregateCall,
    values: Box<dyn Accumulator>,
}

impl Distinct {
    pub(super) fn new(call: AggregateCall) -> Self {
        Distinct {
            values: tally::accumulator(Reading::Distinct, call.args[0].ty()),
            call,
        }
    }
}

impl Accumulator for Distinct {
    fn grow(&mut self, groups: usize) {
        self.values.grow(groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        self.values.update(groups, args);
    }

    fn state(&self) -> Vec<ArrayRef> {
        self.values.state()
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.values.merge(groups, state);
    }

    fn finish(&self, failures: &mut u64) -> ArrayRef {
        let (state, ty) = (self.values.state(), self.call.args[0].ty());
        let packed = state[0].as_binary::<i32>();
        let mut rows = (0..state[0].len()).flat_map(|group| {
            let mut bytes = packed.value(group);
            std::iter::from_fn(move || Some((group, Value::from(take_value(&mut bytes, ty)?))))
        });
        let mut totals = self.call.accumulator();
        totals.grow(state[0].len());
        loop {
            let (groups, values): (Vec<_>, Vec<_>) = rows.by_ref().take(CHUNK).unzip();
            if groups.is_empty() {
                return totals.finish(failures);
            }
            totals.update(&groups, &[Value::array(ty, values.iter().map(Some))]);
        }
    }

    fn bytes(&self) -> usize {
        self.values.bytes()
    }
}

//! A hash table from keys to the state of several aggregates.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use super::keys::Keys;
use super::{Accumulator, AggregateCall};
use crate::arrays::{MAX_TEXT_BYTES, text_bytes};
use crate::{OperatorError, Type};

pub(crate) struct Groups {
    keys: Keys,
    /// Each with the number of its state columns.
    accumulators: Vec<(Box<dyn Accumulator>, usize)>,
    /// Whether some state is read out as bytes, which have the same limit as text.
    packs: bool,
}

impl Groups {
    pub(crate) fn new(key_types: impl Iterator<Item = Type>, calls: &[AggregateCall]) -> Self {
        let accumulators = calls
            .iter()
            .map(|call| (call.accumulator(), call.state_columns().len()));
        Groups {
            keys: Keys::new(key_types),
            accumulators: accumulators.collect(),
            packs: calls.iter().any(AggregateCall::lists_values),
        }
    }

    /// One row, with each aggregate's value for a group that has no rows.
    pub(crate) fn values_of_no_rows(calls: &[AggregateCall]) -> Vec<ArrayRef> {
        let value = |call: &AggregateCall| {
            let mut accumulator = call.accumulator();
            accumulator.grow(1);
            accumulator.finish(&mut 0)
        };
        calls.iter().map(value).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    /// For each group after the `skipped`, its first key, which must be a time or an integer.
    pub(crate) fn first_keys(&self, skipped: usize) -> impl Iterator<Item = Option<i64>> {
        self.keys.cells(0, skipped).map(|cell| Some(cell?[0]))
    }

    pub(crate) fn bytes(&self) -> usize {
        let states = self
            .accumulators
            .iter()
            .map(|(accumulator, _)| accumulator.bytes());
        self.keys.bytes() + states.sum::<usize>()
    }

    /// Adds rows, given their keys and each aggregate's arguments. Gives the group of each.
    pub(crate) fn update(
        &mut self,
        keys: &[ArrayRef],
        args: &[Vec<ArrayRef>],
        rows: usize,
    ) -> Result<Vec<usize>, OperatorError> {
        self.check_room(keys.iter().chain(args.iter().flatten()))?;
        let groups = self.keys.assign(keys, rows);
        for ((accumulator, _), args) in self.accumulators.iter_mut().zip(args) {
            accumulator.grow(self.keys.len());
            accumulator.update(&groups, args);
        }
        Ok(groups)
    }

    /// Adds rows of another table's [`state`](Self::state).
    pub(crate) fn merge(&mut self, columns: &[ArrayRef], rows: usize) -> Result<(), OperatorError> {
        self.check_room(columns.iter())?;
        let (keys, mut states) = columns.split_at(self.keys.column_count());
        let groups = self.keys.assign(keys, rows);
        for (accumulator, width) in &mut self.accumulators {
            let (own, rest) = states.split_at(*width);
            accumulator.grow(self.keys.len());
            accumulator.merge(&groups, own);
            states = rest;
        }
        Ok(())
    }

    /// Refuses text that would no longer fit one array when the table is read out.
    fn check_room<'a>(
        &self,
        incoming: impl Iterator<Item = &'a ArrayRef>,
    ) -> Result<(), OperatorError> {
        let bytes = |array: &ArrayRef| {
            array
                .as_binary_opt::<i32>()
                .map_or(0, |packed| packed.value_data().len())
        };
        let (text, packed) = incoming.fold((0, 0), |(text, packed), array| {
            (text + text_bytes(array), packed + bytes(array))
        });
        if (text > 0 || self.packs) && self.bytes() + text + packed > MAX_TEXT_BYTES {
            return Err(OperatorError::TooMuchText);
        }
        Ok(())
    }

    /// The keys, then every aggregate's state columns.
    pub(crate) fn state(&self) -> Vec<ArrayRef> {
        let mut columns = self.keys.arrays();
        columns.extend(
            self.accumulators
                .iter()
                .flat_map(|(accumulator, _)| accumulator.state()),
        );
        columns
    }

    /// The keys, then every aggregate's value.
    pub(crate) fn finish(&self, failures: &mut u64) -> Vec<ArrayRef> {
        let mut columns = self.keys.arrays();
        columns.extend(
            self.accumulators
                .iter()
                .map(|(accumulator, _)| accumulator.finish(failures)),
        );
        columns
    }
}

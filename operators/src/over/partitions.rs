//! What a function remembers of each partition.

use std::collections::VecDeque;
use std::ops::Range;

use super::OverCall;
use crate::aggregate::Keys;
use crate::arrays::{MAX_TEXT_BYTES, Native};
use crate::expr::Expr;
use crate::value::{NullableValues, Value};
use crate::{Batch, OperatorError, State, Type};

/// The parts of a snapshot, after the rows that are held.
const KEYS: usize = 1;
const MEMORIES: usize = 2;

/// A snapshot starts another batch once one has about this much.
const SAVED_BYTES: usize = 1 << 20;

/// Entries, oldest first, each of one value for each of the function's memory types.
pub(super) type Memory = VecDeque<Option<Value>>;

pub(super) struct Partitions {
    key_types: Vec<Type>,
    keys: Keys,
    /// Never empty.
    types: Vec<Type>,
    memories: Vec<Memory>,
    memory_bytes: usize,
}

fn bytes(memory: &Memory) -> usize {
    let texts = memory.iter().flatten().map(Value::heap_bytes);
    memory.capacity() * size_of::<Option<Value>>() + texts.sum::<usize>()
}

impl Partitions {
    pub(super) fn new(call: &OverCall) -> Self {
        Partitions {
            key_types: call.partition.iter().map(Expr::ty).collect(),
            keys: Keys::new(call.partition.iter().map(Expr::ty)),
            types: call.function.memory_types(&call.args),
            memories: Vec::new(),
            memory_bytes: 0,
        }
    }

    /// The partition of each row of `keys`.
    pub(super) fn assign(&mut self, keys: &Batch) -> Vec<usize> {
        let partitions = self.keys.assign(keys.columns(), keys.rows());
        self.memories.resize_with(self.keys.len(), Memory::new);
        partitions
    }

    pub(super) fn update(&mut self, partition: usize, change: impl FnOnce(&mut Memory)) {
        let memory = &mut self.memories[partition];
        self.memory_bytes -= bytes(memory);
        change(memory);
        self.memory_bytes += bytes(memory);
    }

    /// Forgets a partition's `spent` oldest entries, and adds one for each of `rows` of `columns`.
    pub(super) fn slide(
        &mut self,
        partition: usize,
        spent: usize,
        columns: &[NullableValues],
        rows: Range<usize>,
    ) {
        self.update(partition, |memory| {
            memory.drain(..spent * columns.len());
            memory.extend(rows.flat_map(|row| columns.iter().map(move |column| column.value(row))));
        });
    }

    /// The entries of `partitions` as rows, and which rows are those of each.
    pub(super) fn recall(
        &self,
        partitions: impl Iterator<Item = usize>,
    ) -> Result<(Batch, Vec<Range<usize>>), OperatorError> {
        let (mut values, mut spans, mut size) = (Vec::new(), Vec::new(), 0);
        for memory in partitions.map(|partition| &self.memories[partition]) {
            let start = values.len() / self.types.len();
            values.extend(memory);
            spans.push(start..values.len() / self.types.len());
            size += bytes(memory);
        }
        if size > MAX_TEXT_BYTES {
            return Err(OperatorError::TooMuchText);
        }
        Ok((self.as_rows(&values), spans))
    }

    fn as_rows(&self, values: &[&Option<Value>]) -> Batch {
        let entries = || values.chunks(self.types.len());
        let columns = self.types.iter().enumerate();
        let columns = columns
            .map(|(column, &ty)| Value::array(ty, entries().map(|entry| entry[column].as_ref())));
        Batch::new(columns.collect(), entries().len())
    }

    /// Adds the keys in order, then the entries, each with the number of its key.
    pub(super) fn save(&self, state: &mut State) {
        if self.memories.is_empty() {
            return;
        }
        state.add_part(KEYS, &Batch::new(self.keys.arrays(), self.keys.len()));
        let (mut values, mut owners, mut size) = (Vec::new(), Vec::new(), 0);
        let mut flush = |values: Vec<_>, owners| {
            let owners = i64::array(Type::BIGINT, owners, None);
            state.add_part(MEMORIES, &self.as_rows(&values).with(owners));
        };
        for (owner, memory) in (0..).zip(&self.memories) {
            for (index, value) in memory.iter().enumerate() {
                if index % self.types.len() == 0 {
                    if size > SAVED_BYTES {
                        flush(std::mem::take(&mut values), std::mem::take(&mut owners));
                        size = 0;
                    }
                    owners.push(owner);
                }
                size += size_of_val(value) + value.as_ref().map_or(0, Value::heap_bytes);
                values.push(value);
            }
        }
        flush(values, owners);
    }

    pub(super) fn load(&mut self, state: &State) -> Result<(), OperatorError> {
        for keys in state.part(KEYS, &self.key_types)? {
            self.assign(&keys);
        }
        let width = self.types.len();
        for entries in state.part(MEMORIES, &[&self.types[..], &[Type::BIGINT]].concat())? {
            let (columns, owners) = entries.columns().split_at(width);
            let (columns, mut start) = (NullableValues::all(columns), 0);
            for run in i64::values(&owners[0]).chunk_by(|a, b| a == b) {
                let owner = usize::try_from(run[0])
                    .ok()
                    .filter(|&owner| owner < self.memories.len());
                self.slide(
                    owner.ok_or(OperatorError::WrongState)?,
                    0,
                    &columns,
                    start..start + run.len(),
                );
                start += run.len();
            }
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.keys.bytes() + size_of_val(&self.memories[..]) + self.memory_bytes
    }
}

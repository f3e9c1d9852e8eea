//! What a function remembers of each partition.

use super::OverCall;
use super::function::Memory;
use crate::aggregate::Keys;
use crate::expr::Expr;
use crate::value::Value;
use crate::{Batch, Type};

pub(super) struct Partitions {
    keys: Keys,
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
            keys: Keys::new(call.partition.iter().map(Expr::ty)),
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

    /// Batches with a row for each remembered value: the partition's keys, then the value. The
    /// n-th batch holds the n-th value of each partition, so no batch repeats a key.
    pub(super) fn save(&self, ty: Type) -> impl Iterator<Item = Batch> {
        let keys = Batch::new(self.keys.arrays(), self.keys.len());
        let mut owners: Vec<_> = (0..self.memories.len()).collect();
        (0..).map_while(move |nth| {
            owners.retain(|&owner| self.memories[owner].len() > nth);
            let values = owners
                .iter()
                .map(|&owner| self.memories[owner][nth].as_ref());
            let keys = keys
                .take(&owners)
                .expect("some of a batch's rows fit a batch");
            (!owners.is_empty()).then(|| keys.with(Value::array(ty, values)))
        })
    }

    pub(super) fn load(&mut self, saved: &Batch) {
        let width = self.keys.column_count();
        let keys = Batch::new(saved.columns()[..width].to_vec(), saved.rows());
        for (row, partition) in self.assign(&keys).into_iter().enumerate() {
            self.update(partition, |memory| {
                memory.push_back(Value::at(&saved.columns()[width], row))
            });
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.keys.bytes() + size_of_val(&self.memories[..]) + self.memory_bytes
    }
}

//! Merges sorted runs a stretch at a time, not row by row.

use crate::connectors::InputError;
use crate::connectors::rows::Rows;

use super::in_memory::Sorted;
use super::spill::Spill;

pub struct Merge {
    spill: Spill,
    time_column: usize,
    /// What is left of each run's current block.
    heads: Vec<Rows>,
}

impl Merge {
    pub fn new(spill: Spill, time_column: usize) -> Self {
        Merge {
            heads: vec![Rows::default(); spill.runs()],
            spill,
            time_column,
        }
    }

    /// All rows up to the end of the block that ends first: nothing unread can precede them.
    pub fn next_stretch(&mut self) -> Result<Sorted, InputError> {
        for (run, head) in self.heads.iter_mut().enumerate() {
            if head.is_empty() {
                *head = self.spill.read_block(run)?.unwrap_or_default();
            }
        }
        // Runs are in reading order, so among equal times the earlier run goes first.
        let ends = self
            .heads
            .iter()
            .enumerate()
            .filter_map(|(run, head)| Some((*head.times(self.time_column).last()?, run)));
        let Some(bound) = ends.min() else {
            return Ok(Sorted::default());
        };
        let pieces = self.heads.iter_mut().enumerate().filter_map(|(run, head)| {
            let count = head
                .times(self.time_column)
                .partition_point(|&time| (time, run) <= bound);
            (count > 0).then(|| head.take_front(count))
        });
        Ok(Sorted::new(pieces.collect(), self.time_column))
    }
}

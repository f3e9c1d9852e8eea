//! Merges sorted runs a stretch at a time, not row by row.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::InputError;
use crate::format::rows::Rows;

use super::in_memory::Sorted;
use super::spill::Spill;

/// A time and a run. Runs are in reading order, so among equal times the earlier run goes first.
type Place = (i64, usize);

pub struct Merge {
    spill: Spill,
    time_column: usize,
    /// The blocks of each run that have been read and not yet handed on.
    loaded: Vec<VecDeque<Rows>>,
    /// How far each run that may have more has been read.
    frontier: BinaryHeap<Reverse<Place>>,
}

impl Merge {
    pub fn new(spill: Spill, time_column: usize) -> Self {
        Merge {
            loaded: vec![VecDeque::new(); spill.runs()],
            frontier: (0..spill.runs())
                .map(|run| Reverse((i64::MIN, run)))
                .collect(),
            spill,
            time_column,
        }
    }

    /// Empty only at the end.
    pub(crate) fn next_stretch(&mut self) -> Result<Sorted, InputError> {
        let mut pieces = Vec::new();
        while pieces.is_empty() && !self.frontier.is_empty() {
            self.read_ahead()?;
            let bound = self
                .frontier
                .peek()
                .map_or((i64::MAX, usize::MAX), |least| least.0);
            pieces = self.take_through(bound);
        }
        Ok(Sorted::new(pieces, self.time_column))
    }

    /// A stretch takes a piece of every run, so it reads as many blocks as there are runs. That
    /// keeps the pieces large, and the cost of a row the same however many runs there are.
    fn read_ahead(&mut self) -> Result<(), InputError> {
        for _ in 0..self.loaded.len() {
            let Some(Reverse((_, run))) = self.frontier.pop() else {
                break;
            };
            let block = self.spill.read_block(run)?.unwrap_or_default();
            if let Some(&end) = block.times(self.time_column).last() {
                self.frontier.push(Reverse((end, run)));
                self.loaded[run].push_back(block);
            }
        }
        Ok(())
    }

    /// Nothing unread can precede these rows.
    fn take_through(&mut self, bound: Place) -> Vec<Rows> {
        let mut pieces = Vec::new();
        for (run, blocks) in self.loaded.iter_mut().enumerate() {
            for block in blocks.iter_mut() {
                let times = block.times(self.time_column);
                let count = times.partition_point(|&time| (time, run) <= bound);
                pieces.extend((count > 0).then(|| block.take_front(count)));
            }
            blocks.retain(|block| !block.is_empty());
        }
        pieces
    }
}

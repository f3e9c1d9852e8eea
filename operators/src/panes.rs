//! The state of each open pane, and the total of any range of them.
//!
//! Overlapping windows share the totals of aligned blocks of panes, so the work for one window
//! grows with the logarithm of its panes and not with their number.

use std::collections::BTreeMap;
use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::aggregate::{Aggregation, Groups};
use crate::lazy::SharedGroups;
use crate::window::align;
use crate::{Batch, LazyBatch, OperatorError};

/// A block is this many panes, or this many smaller blocks.
const FAN_OUT: i64 = 8;

pub(crate) struct Panes {
    aggregation: Arc<Aggregation>,
    panes: BTreeMap<i64, SharedGroups>,
    /// States by start and length. They are made again when needed, so snapshots leave them out.
    blocks: BTreeMap<(i64, i64), Batch>,
    bytes: usize,
}

impl Panes {
    pub(crate) fn new(aggregation: Arc<Aggregation>) -> Self {
        Panes {
            aggregation,
            panes: BTreeMap::new(),
            blocks: BTreeMap::new(),
            bytes: 0,
        }
    }

    /// Takes in `rows` states of one pane. `columns` are the keys, then the state columns.
    pub(crate) fn merge(
        &mut self,
        pane: i64,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<(), OperatorError> {
        for block in self.blocks_around(pane) {
            self.bytes -= self.blocks.remove(&block).map_or(0, |stale| stale.bytes());
        }
        let groups = self
            .panes
            .entry(pane)
            .or_insert_with(|| SharedGroups::new(self.aggregation.groups(0)));
        groups.change(|groups| {
            self.bytes -= groups.bytes();
            let merged = groups.merge(columns, rows);
            self.bytes += groups.bytes();
            merged
        })
    }

    /// The start and length of each block that holds `pane`, from the smallest up.
    fn blocks_around(&self, pane: i64) -> impl Iterator<Item = (i64, i64)> + use<> {
        let lengths = successors(Some(self.aggregation.window.pane()), |length| {
            length.checked_mul(FAN_OUT)
        });
        lengths
            .skip(1)
            .map(move |length| (align(pane, length), length))
    }

    pub(crate) fn first(&self) -> Option<i64> {
        self.panes.keys().next().copied()
    }

    /// Takes out the oldest pane.
    pub(crate) fn pop(&mut self) -> Option<SharedGroups> {
        let (pane, groups) = self.panes.pop_first()?;
        self.bytes -= groups.read(Groups::bytes);
        while let Some(block) = self
            .blocks
            .first_entry()
            .filter(|block| block.key().0 <= pane)
        {
            self.bytes -= block.remove().bytes();
        }
        Some(groups)
    }

    /// The total of the panes that start in `span`.
    pub(crate) fn total(&mut self, span: Range<i64>) -> Result<Groups, OperatorError> {
        let mut total = self.aggregation.groups(0);
        let mut from = span.start;
        while let Some((&pane, groups)) = self.panes.range(from..span.end).next() {
            let fits = |&(start, length): &(i64, i64)| {
                let end = start.checked_add(length);
                start >= from && end.is_some_and(|end| end <= span.end && (start..end) != span)
            };
            let Some((start, length)) = self.blocks_around(pane).take_while(fits).last() else {
                groups.read(|groups| total.merge(&groups.state(), groups.len()))?;
                from = pane + 1;
                continue;
            };
            from = start + length;
            if !self.blocks.contains_key(&(start, length)) {
                let block = self.total(start..from)?;
                let block = Batch::new(block.state(), block.len());
                self.bytes += block.bytes();
                self.blocks.insert((start, length), block);
            }
            let block = &self.blocks[&(start, length)];
            total.merge(block.columns(), block.rows())?;
        }
        Ok(total)
    }

    /// Each pane's start, with its keys and state columns as they are now.
    pub(crate) fn states(&self) -> impl Iterator<Item = (i64, LazyBatch)> {
        (self.panes.iter()).map(|(&pane, groups)| (pane, groups.state()))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

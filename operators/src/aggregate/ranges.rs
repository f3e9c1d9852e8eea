//! One aggregate over many ranges of rows, which may overlap: the frames of `OVER`.

use std::iter::repeat_n;
use std::ops::Range;

use arrow_array::ArrayRef;

use super::{Accumulator, AggregateCall};
use crate::arrays::MAX_TEXT_BYTES;
use crate::{Batch, OperatorError};

/// Ranges that cover each row up to this often are added up row by row.
const LITTLE_OVERLAP: usize = 4;

/// An accumulator with one group for each range.
pub(crate) struct RangeTotals(Box<dyn Accumulator>);

impl RangeTotals {
    /// `args` has the call's arguments for each row.
    pub(crate) fn new(
        call: &AggregateCall,
        args: &Batch,
        ranges: &[Range<usize>],
    ) -> Result<Self, OperatorError> {
        let mut totals = RangeTotals(accumulator(call, ranges.len()));
        let covered: usize = ranges.iter().map(Range::len).sum();
        // A state that lists values is as large as its rows, so merging it saves nothing.
        if call.lists_values() || covered <= LITTLE_OVERLAP * args.rows() {
            let owners = ranges.iter().enumerate();
            let owners = owners.flat_map(|(owner, range)| repeat_n(owner, range.len()));
            let rows: Vec<_> = ranges.iter().cloned().flatten().collect();
            totals
                .0
                .update(&owners.collect::<Vec<_>>(), args.take(&rows)?.columns());
        } else {
            totals.add_by_blocks(call, args, ranges.to_vec())?;
        }
        totals.check_room().map(|()| totals)
    }

    /// Climbs a tree of blocks of 1, 2, 4... rows. A range takes at most two from each level.
    fn add_by_blocks(
        &mut self,
        call: &AggregateCall,
        args: &Batch,
        mut ranges: Vec<Range<usize>>,
    ) -> Result<(), OperatorError> {
        let mut count = args.rows();
        let mut level = accumulator(call, count);
        level.update(&(0..count).collect::<Vec<_>>(), args.columns());
        while ranges.iter().any(|range| !range.is_empty()) {
            let blocks = Batch::new(level.state(), count);
            let mut taken = Vec::new();
            for (owner, range) in ranges.iter_mut().enumerate() {
                if range.start < range.end {
                    taken.extend((range.start % 2 == 1).then_some((owner, range.start)));
                    taken.extend((range.end % 2 == 1).then_some((owner, range.end - 1)));
                    *range = range.start.div_ceil(2)..range.end / 2;
                }
            }
            let (owners, taken): (Vec<_>, Vec<_>) = taken.into_iter().unzip();
            self.merge(&owners, &blocks.take(&taken)?)?;
            let parents: Vec<_> = (0..count).map(|block| block / 2).collect();
            count = count.div_ceil(2);
            level = accumulator(call, count);
            level.merge(&parents, blocks.columns());
        }
        Ok(())
    }

    /// Adds each row of `states` to the range that `owners` gives for it.
    pub(crate) fn merge(&mut self, owners: &[usize], states: &Batch) -> Result<(), OperatorError> {
        self.0.merge(owners, states.columns());
        self.check_room()
    }

    fn check_room(&self) -> Result<(), OperatorError> {
        let fits = self.0.bytes() <= MAX_TEXT_BYTES;
        fits.then_some(()).ok_or(OperatorError::TooMuchText)
    }

    pub(crate) fn state(&self) -> Vec<ArrayRef> {
        self.0.state()
    }

    pub(crate) fn finish(&self, failures: &mut u64) -> ArrayRef {
        self.0.finish(failures)
    }
}

fn accumulator(call: &AggregateCall, groups: usize) -> Box<dyn Accumulator> {
    let mut accumulator = call.accumulator();
    accumulator.grow(groups);
    accumulator
}

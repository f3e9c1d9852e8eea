//! Which rows of its partition count for a row: `ROWS` and `RANGE`.

use std::fmt;
use std::ops::Range;

/// One end of a frame. An offset is negative for `PRECEDING`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBound {
    Unbounded,
    /// The rows that tie with this one.
    Peers,
    Rows(i64),
    /// Of the one key of the order, which is a time.
    Microseconds(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub start: FrameBound,
    pub end: FrameBound,
}

/// Where a row stands among all the rows at hand.
pub(super) struct Position<'a> {
    pub row: usize,
    pub peers: Range<usize>,
    pub partition: Range<usize>,
    /// Of every row, if the frame goes by time.
    pub times: &'a [i64],
}

impl Frame {
    /// SQL's, where none is written.
    pub const DEFAULT: Frame = Frame {
        start: FrameBound::Unbounded,
        end: FrameBound::Peers,
    };

    /// Whether it reaches from the first row to this one.
    pub(super) fn is_running(self) -> bool {
        self.start == FrameBound::Unbounded
            && matches!(self.end, FrameBound::Peers | FrameBound::Rows(0))
    }

    /// Whether it starts a fixed way back, and takes in nothing that comes later.
    pub(super) fn is_trailing(self) -> bool {
        [self.start, self.end].iter().all(|bound| {
            matches!(
                bound,
                FrameBound::Peers | FrameBound::Rows(..=0) | FrameBound::Microseconds(..=0)
            )
        })
    }

    pub fn goes_by_time(self) -> bool {
        let is_time = |bound| matches!(bound, FrameBound::Microseconds(_));
        is_time(self.start) || is_time(self.end)
    }

    pub(super) fn range(self, at: &Position) -> Range<usize> {
        let start = self.start.locate(at, false);
        start..self.end.locate(at, true).max(start)
    }
}

impl FrameBound {
    /// The first row at this bound, or the first one `past` it.
    fn locate(self, at: &Position, past: bool) -> usize {
        let side = |rows: &Range<usize>| if past { rows.end } else { rows.start };
        let Range { start, end } = at.partition;
        match self {
            FrameBound::Unbounded => side(&at.partition),
            FrameBound::Peers => side(&at.peers),
            FrameBound::Rows(offset) => (at.row + usize::from(past))
                .saturating_add_signed(offset as isize)
                .clamp(start, end),
            FrameBound::Microseconds(offset) => {
                let limit = at.times[at.row].saturating_add(offset);
                let is_before = |&time: &i64| time < limit || (past && time == limit);
                start + at.times[start..end].partition_point(is_before)
            }
        }
    }
}

/// Stored state is found again by its hash, so it must not change.
impl fmt::Display for FrameBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FrameBound::Unbounded => f.write_str("unbounded"),
            FrameBound::Peers => f.write_str("peers"),
            FrameBound::Rows(offset) => write!(f, "{offset} rows"),
            FrameBound::Microseconds(offset) => write!(f, "{offset} us"),
        }
    }
}

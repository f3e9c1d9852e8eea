//! Aggregate functions, each as update, state, merge and finish over many groups at once.
//!
//! State columns are a wire and a stored format: changing one needs a new format version.

mod arg_extreme;
mod bits;
mod call;
mod comoment;
mod count;
mod dictionary;
mod directions;
mod distinct;
mod double_sum;
mod exact_sum;
mod extreme;
mod first;
mod functions;
mod groups;
mod growth;
mod hyperloglog;
mod index;
mod invocation;
mod keys;
mod multiset;
mod ordered;
mod packing;
mod product;
mod quantile;
mod ranges;
mod records;
mod sequence;
mod shape;
mod sort_key;
mod statistics;
mod tally;
#[cfg(test)]
mod tests;

use std::iter::{once, repeat_n};

use arrow_array::ArrayRef;

pub use call::AggregateCall;
pub(crate) use call::Kind;
pub use functions::AggregateFunction;
pub(crate) use groups::Groups;
pub use invocation::Invocation;
pub(crate) use keys::Keys;
pub(crate) use ranges::RangeTotals;

use crate::expr::Expr;
use crate::{Clock, Type, Window};

/// A `GROUP BY`: what a partial and its merge agree on. With no window its time is a constant.
#[derive(Clone, Debug)]
pub struct Aggregation {
    pub window: Window,
    pub time: Expr,
    /// Of `time`.
    pub clock: Clock,
    pub keys: Vec<Expr>,
    /// Holds `count(*)` at [`ROW_COUNT`](Self::ROW_COUNT).
    pub calls: Vec<AggregateCall>,
    /// For how long after a key's last window with rows its empty windows are emitted. The last key is
    /// then a Boolean, and rows for which it is not true only tell how far the input has come.
    pub fill: Option<i64>,
}

impl Aggregation {
    /// Every aggregation counts its rows, so that the cloud can tell how many came late.
    pub const ROW_COUNT: usize = 0;

    /// Every expression that the partial evaluates.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let args = self.calls.iter().flat_map(|call| &call.args);
        once(&self.time).chain(&self.keys).chain(args)
    }

    /// The same aggregation with each expression replaced by what `f` makes of it.
    pub fn map_exprs(&self, f: impl Fn(&Expr) -> Expr) -> Aggregation {
        let mut mapped = self.clone();
        let args = mapped.calls.iter_mut().flat_map(|call| &mut call.args);
        for expr in once(&mut mapped.time).chain(&mut mapped.keys).chain(args) {
            *expr = f(expr);
        }
        mapped
    }

    /// The span of event time after which a partial has to be flushed.
    pub fn pane(&self) -> i64 {
        self.clock.pane().unwrap_or(self.window.pane())
    }

    /// An empty table whose keys are `times` timestamps, then the aggregation's own.
    pub(crate) fn groups(&self, times: usize) -> Groups {
        Groups::new(
            repeat_n(Type::Timestamp, times).chain(self.keys.iter().map(Expr::ty)),
            &self.calls,
        )
    }

    /// The column of a partial's output that says how many rows each state stands for.
    pub fn row_count_column(&self) -> usize {
        1 + self.keys.len() + Aggregation::ROW_COUNT
    }

    /// The types of a partial's output: the pane, the keys and the state columns.
    pub fn state_types(&self) -> impl Iterator<Item = Type> {
        let states = self.calls.iter().flat_map(AggregateCall::state_columns);
        once(Type::Timestamp)
            .chain(self.keys.iter().map(Expr::ty))
            .chain(states.map(|(_, ty)| ty))
    }
}

/// One aggregate's state for every group. `groups` gives the group of each row.
trait Accumulator: Send {
    /// Adds empty groups until there are `groups`.
    fn grow(&mut self, groups: usize);

    /// Adds rows of the function's arguments.
    fn update(&mut self, groups: &[usize], args: &[ArrayRef]);

    /// The mergeable state, one row to a group.
    fn state(&self) -> Vec<ArrayRef>;

    /// Adds rows of another accumulator's state, which a peer may have forged.
    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]);

    /// The answer for each group. One that cannot be given is NULL and counts as a failure.
    fn finish(&self, failures: &mut u64) -> ArrayRef;

    /// Only adding groups, rows or states may change it.
    fn bytes(&self) -> usize;
}

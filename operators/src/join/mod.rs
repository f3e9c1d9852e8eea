//! Hash joins: of a stream with a lookup table, and of two streams.

mod asof;
mod bounds;
mod index;
mod interval;
mod lookup;
mod probe;
mod store;
mod window;

use arrow_array::Array;

pub use bounds::Expiry;
pub use lookup::{Lookup, LookupJoin, ViewStep};

use crate::expr::{Comparison, Expr};
use crate::{Batch, Operator, Timed};

/// Which rows pair up. A pair has the left row's columns, then the right row's.
#[derive(Clone, Debug)]
pub struct Condition {
    /// Expressions on the left rows that must equal `right_keys` on the right rows.
    pub left_keys: Vec<Expr>,
    pub right_keys: Vec<Expr>,
    /// If set, the last keys are compared so and not equated, and a left row pairs only with the nearest
    /// right row. They are times, integers or doubles.
    pub nearest: Option<Comparison>,
    /// What else must be true of a pair.
    pub rest: Option<Expr>,
    /// Whether a left row without a partner is paired with NULLs.
    pub keeps_left: bool,
    pub keeps_right: bool,
}

impl Condition {
    /// How many of the keys are equated.
    fn equalities(&self) -> usize {
        self.left_keys.len() - usize::from(self.nearest.is_some())
    }

    /// The columns of each side that `rest` reads, and `rest` on those alone. Most candidates may
    /// fail it, so their other columns are not worth copying.
    fn narrowed_rest(&self, left_width: usize) -> Option<([Vec<usize>; 2], Expr)> {
        let rest = self.rest.as_ref()?;
        let mut read = rest.columns();
        read.sort_unstable();
        read.dedup();
        let narrowed = rest.renumber(|column| read.partition_point(|&other| other < column));
        Some((by_side(&read, left_width), narrowed))
    }
}

/// Some columns of a pair, the left row's first, as each side numbers them.
fn by_side(columns: &[usize], left_width: usize) -> [Vec<usize>; 2] {
    let (left, right) = columns.split_at(columns.partition_point(|&column| column < left_width));
    [
        left.to_vec(),
        right.iter().map(|column| column - left_width).collect(),
    ]
}

/// The plan of a join of two streams.
#[derive(Clone, Debug)]
pub struct Pairing {
    pub sides: [Timed; 2],
    pub condition: Condition,
    pub scope: Scope,
}

/// Where in time a row's partners are.
#[derive(Clone, Debug)]
pub enum Scope {
    /// At its own time: the sides' time columns are a pair of keys, or they have none.
    Window,
    /// For each side, an expression on its rows for the latest time that a partner can have, if there is one.
    Interval([Option<Expr>; 2]),
    /// At or before the left row's time: the sides' time columns are the last keys.
    AsOf,
}

impl Pairing {
    pub fn start(self) -> Box<dyn Operator> {
        match self.scope {
            Scope::Window | Scope::AsOf => Box::new(window::WindowJoin::new(self)),
            Scope::Interval(_) => Box::new(interval::IntervalJoin::new(self)),
        }
    }

    /// Both sides have passed the times under this.
    fn frontier(&self, watermark: i64) -> i64 {
        let [left, right] = self
            .sides
            .each_ref()
            .map(|side| side.clock.earliest(watermark));
        left.min(right)
    }

    /// For each row that the join has emitted, the time that both sides had to pass first.
    pub fn release_times(&self, pairs: &Batch) -> Vec<i64> {
        let width = self.sides[0].types.len();
        let rows = [pairs.clone(), pairs.columns_from(width)];
        let mut released = vec![i64::MIN; pairs.rows()];
        // An outer join leaves one side's time NULL.
        let is_there = |side: usize, row| {
            (self.sides[side].column)
                .is_none_or(|column| rows[side].columns()[column].is_valid(row))
        };
        for side in 0..2 {
            let times = self.sides[side].times(&rows[side]);
            let is_kept = [self.condition.keeps_left, self.condition.keeps_right][side];
            let alone = is_kept.then(|| self.expiries(side, &rows[side]));
            for (row, time) in released.iter_mut().enumerate() {
                match &alone {
                    _ if !is_there(side, row) => {}
                    Some(expiries) if !is_there(1 - side, row) => *time = expiries[row],
                    _ => *time = times[row].max(*time),
                }
            }
        }
        released
    }

    /// For each of these rows of a side, the last time at which a partner can come.
    fn expiries(&self, side: usize, rows: &Batch) -> Vec<i64> {
        let times = self.sides[side].times(rows);
        let Scope::Interval(expiries) = &self.scope else {
            return times.into_owned();
        };
        let Some(Ok(latest)) = expiries[side]
            .as_ref()
            .map(|expiry| expiry.evaluate(rows, &mut 0))
        else {
            return vec![i64::MAX; rows.rows()];
        };
        let values = Batch::new(vec![latest], rows.rows());
        let own = |(row, (&time, &latest)): (usize, (&i64, &i64))| match values.columns()[0]
            .is_valid(row)
        {
            true => latest.max(time),
            false => time,
        };
        times
            .iter()
            .zip(values.integers(0))
            .enumerate()
            .map(own)
            .collect()
    }
}

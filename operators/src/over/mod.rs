//! Adds a column that depends on the order of rows: a rank within a window, an aggregate of
//! nearby rows, or a value carried along each key's rows in event time.

mod frame;
mod framed;
mod function;
mod partitions;

pub use frame::{Frame, FrameBound};
pub use framed::Framed;
pub use function::{MAX_OFFSET, OverFunction};
use partitions::{Memory, Partitions};

use std::cmp::Ordering;

use crate::arrays::MAX_PIECE_BYTES;
use crate::due::Due;
use crate::expr::{Expr, evaluate_all};
use crate::held::Held;
use crate::order::{Direction, RowOrder, by_sparse_group};
use crate::value::{NullableValues, Value};
use crate::{Batch, Operator, OperatorError, Output, State, Timed, Type};

/// A top-N drops its losers when it has grown by this much: among the new rows, or among all if it has also doubled.
const SLACK_BYTES: usize = 1 << 20;

/// The first part of a snapshot.
const ROWS: usize = 0;

/// `function(args) OVER (PARTITION BY partition ORDER BY order)`.
#[derive(Clone, Debug, PartialEq)]
pub struct OverCall {
    pub function: OverFunction,
    pub args: Vec<Expr>,
    pub partition: Vec<Expr>,
    pub order: Vec<(Expr, Direction)>,
}

impl OverCall {
    pub fn ty(&self) -> Type {
        self.function.ty(&self.args)
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let order = self.order.iter().map(|(key, _)| key);
        self.args.iter().chain(&self.partition).chain(order)
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let order = self.order.iter_mut().map(|(key, _)| key);
        self.args.iter_mut().chain(&mut self.partition).chain(order)
    }
}

/// The plan of an [`Over`].
#[derive(Clone, Debug)]
pub struct Ordered {
    pub call: OverCall,
    /// Its time column, if any, is in the partition if `windowed`, and otherwise first in the order.
    pub input: Timed,
    pub windowed: bool,
    /// How many of the first columns break ties, so that the order of arrival never does.
    pub tie_columns: usize,
    /// Only the rows that the function ranks this high or higher are wanted.
    pub limit: Option<usize>,
}

/// A partition's next rows, in order.
struct Run<'a> {
    partition: usize,
    rows: &'a [usize],
    order: &'a RowOrder<'a>,
}

impl<'a> Run<'a> {
    /// Its rows, cut wherever two do not tie.
    fn peers(&self) -> impl Iterator<Item = &'a [usize]> + use<'a> {
        let order = self.order;
        self.rows.chunk_by(|&a, &b| order.compare(a, b).is_eq())
    }

    /// How many of its rows `function` ranks at `limit` or higher.
    fn leaders(&self, function: OverFunction, limit: usize) -> usize {
        let (mut count, is_dense) = (0, function == OverFunction::DenseRank);
        for (ranks, tied) in self.peers().enumerate() {
            if limit <= if is_dense { ranks } else { count } {
                break;
            }
            count += tied.len();
        }
        count
    }
}

/// The wanted rows, partition by partition and in order, and the function's value for each.
type Ranked = (Batch, Vec<Option<Value>>);

pub struct Over {
    plan: Ordered,
    held: Held,
    partitions: Partitions,
    bytes_after_trim: usize,
    /// What it held before the rows that are new.
    settled_bytes: usize,
    /// Whether most of the last new rows lost to one another, as they do when a key's rows come together.
    are_keys_local: bool,
}

impl Over {
    pub fn new(plan: Ordered) -> Self {
        Over {
            held: Held::new(plan.input.clone()),
            partitions: Partitions::new(&plan.call),
            bytes_after_trim: 0,
            settled_bytes: 0,
            are_keys_local: true,
            plan,
        }
    }

    fn run_next(
        &mut self,
        due: &mut Due<1>,
        failures: &mut u64,
    ) -> Result<Option<Ranked>, OperatorError> {
        if due.is_empty() {
            return Ok(None);
        }
        let inputs = [self.plan.input.clone()];
        due.next(&inputs, failures, |[rows], failures| {
            self.run(&rows, failures)
        })
    }

    /// Drops the losers among the rows that came after the first `kept_bytes`.
    fn trim(&mut self, kept_bytes: usize) -> Result<(), OperatorError> {
        let mut due = Due::new([self.held.take_after(kept_bytes)]);
        // Failures are counted when the rows are released, and not at every trim.
        while let Some((leaders, _)) = self.run_next(&mut due, &mut 0)? {
            self.held.keep(leaders);
        }
        Ok(())
    }

    /// In pieces, since a function may repeat one long text for many rows.
    fn emit(&self, rows: &Batch, results: &[Option<Value>], out: &mut Output) {
        let (mut start, mut text) = (0, 0);
        for (end, result) in (1..).zip(results) {
            text += result.as_ref().map_or(0, Value::heap_bytes);
            if text > MAX_PIECE_BYTES || end == results.len() {
                let values = results[start..end].iter().map(Option::as_ref);
                let column = Value::array(self.plan.call.ty(), values);
                out.emit(rows.slice(start, end - start).with(column));
                (start, text) = (end, 0);
            }
        }
    }

    /// No partition's memory changes if it fails.
    fn run(&mut self, rows: &Batch, failures: &mut u64) -> Result<Ranked, OperatorError> {
        let Ordered {
            call,
            tie_columns,
            limit,
            windowed,
            input,
        } = &self.plan;
        let keys = Batch::new(evaluate_all(&call.partition, rows, failures)?, rows.rows());
        let args = evaluate_all(&call.args, rows, failures)?;
        let (sort_keys, directions): (Vec<_>, Vec<_>) = call.order.iter().cloned().unzip();
        let sort_keys = evaluate_all(&sort_keys, rows, failures)?;
        let order = RowOrder::new(sort_keys.iter().zip(directions));
        let ties = rows.columns()[..*tie_columns].iter();
        let ties = RowOrder::new(ties.map(|column| (column, Direction::default())));
        let compare = |&a: &usize, &b: &usize| {
            order
                .compare(a, b)
                .then_with(|| ties.compare(a, b))
                .then(a.cmp(&b))
        };

        let partitions = self.partitions.assign(&keys);
        // Along event time they are numbered among all keys ever seen.
        let mut grouped = by_sparse_group(&partitions);
        let mut runs = Vec::new();
        let is_numbered = call.function == OverFunction::RowNumber;
        for mut members in grouped.chunk_by_mut(|&a, &b| partitions[a] == partitions[b]) {
            let partition = partitions[members[0]];
            if let Some(limit) = limit.filter(|&limit| is_numbered && limit < members.len()) {
                members = least(members, limit, compare);
            }
            members.sort_unstable_by(compare);
            let mut run = Run {
                partition,
                rows: members,
                order: &order,
            };
            if let Some(limit) = limit.filter(|_| !is_numbered) {
                run.rows = &run.rows[..run.leaders(call.function, limit)];
            }
            runs.push(run);
        }
        if *windowed && input.column.is_some() {
            let times = input.times(rows);
            runs.sort_by_key(|run| run.rows.first().map(|&row| times[row]));
        }
        let mut results = Vec::new();
        if let OverFunction::Aggregate(framed) = call.function {
            let time = sort_keys.first().filter(|_| framed.frame.goes_by_time());
            let inputs = Batch::new(args.iter().chain(time).cloned().collect(), rows.rows());
            results = framed.apply(&call.args, inputs, &runs, &mut self.partitions, failures)?;
        } else {
            let (args, mut memory) = (NullableValues::all(&args), Memory::new());
            results.reserve(runs.iter().map(|run| run.rows.len()).sum());
            for run in &runs {
                let mut step =
                    |memory: &mut _| call.function.step(memory, &args, run, &mut results);
                if *windowed {
                    memory.clear();
                    step(&mut memory);
                } else {
                    self.partitions.update(run.partition, step);
                }
            }
        }
        let taken: Vec<_> = runs.iter().flat_map(|run| run.rows).copied().collect();
        if *windowed {
            self.partitions = Partitions::new(call);
        }
        Ok((rows.take(&taken)?, results))
    }
}

/// The `count` least of `rows`, which are more than that, in any order.
fn least(
    rows: &mut [usize],
    count: usize,
    compare: impl Fn(&usize, &usize) -> Ordering + Copy,
) -> &mut [usize] {
    // Most rows lose to the last of the leaders so far, and then cost that one comparison.
    let (mut kept, mut bar) = (0, None);
    for index in 0..rows.len() {
        if bar.is_none_or(|bar| compare(&rows[index], &bar).is_lt()) {
            rows.swap(kept, index);
            kept += 1;
        }
        if kept > count && (kept > 2 * count || index + 1 == rows.len()) {
            rows[..kept].select_nth_unstable_by(count.saturating_sub(1), compare);
            (kept, bar) = (count, Some(rows[count.saturating_sub(1)]));
        }
    }
    &mut rows[..count]
}

impl Operator for Over {
    fn push(&mut self, _: usize, batch: &Batch, _: &mut Output) -> Result<(), OperatorError> {
        self.held.push(batch)?;
        let (before, old) = (self.held.bytes(), self.settled_bytes);
        if self.plan.limit.is_none() || before <= old + SLACK_BYTES {
            return Ok(());
        }
        if before > 2 * self.bytes_after_trim + SLACK_BYTES {
            self.trim(0)?;
            (self.bytes_after_trim, self.are_keys_local) = (self.held.bytes(), true);
        } else if self.are_keys_local {
            self.trim(old)?;
            self.are_keys_local = 2 * self.held.bytes() < before + old;
        }
        self.settled_bytes = self.held.bytes();
        Ok(())
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let frontier = self.plan.input.clock.earliest(watermark);
        let mut due = Due::new([self.held.release(frontier)?]);
        while let Some((rows, results)) = self.run_next(&mut due, &mut out.failures)? {
            self.bytes_after_trim = self.bytes_after_trim.min(self.held.bytes());
            self.settled_bytes = self.settled_bytes.min(self.held.bytes());
            self.emit(&rows, &results, out);
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<State> {
        let mut state = State::default();
        self.held.save(ROWS, &mut state);
        self.partitions.save(&mut state);
        Some(state)
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        self.partitions.load(&state)?;
        self.held.load(ROWS, &state)
    }

    fn start_after(&mut self, seen: i64) {
        self.held.start_after(seen);
    }

    fn closed(&self) -> i64 {
        self.held.closed()
    }

    fn next_due(&self) -> i64 {
        self.held.next_due()
    }

    fn state_bytes(&self) -> usize {
        self.held.bytes() + self.partitions.bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_rows_are_those_that_a_sort_puts_first() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut rows = Vec::from_iter(0..rng.usize(1..80));
            rng.shuffle(&mut rows);
            let count = rng.usize(..rows.len()) / rng.usize(1..5);
            let found = least(&mut rows, count, usize::cmp);
            found.sort_unstable();
            assert!(found.iter().copied().eq(0..count), "seed {seed}");
        }
    }
}

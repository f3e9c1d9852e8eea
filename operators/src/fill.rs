//! Gives each key a row in the windows where it has no rows, so that a gap shows as a gap.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;

use crate::aggregate::{AggregateCall, Aggregation, Groups, Keys};
use crate::expr::{Expr, WindowBound};
use crate::merge::{Merge, stamped};
use crate::{Batch, Operator, OperatorError, Output, State, Type};

/// It pauses once it has emitted this many rows.
const PIECE_ROWS: usize = 8192;

/// The parts of a snapshot.
const PANES: usize = 0;
const RECENT: usize = 1;

const END: usize = WindowBound::End as usize;
const FIRST_KEY: usize = WindowBound::BOTH.len();

/// A [`Merge`] for an aggregation with a [`fill`](Aggregation::fill).
pub(crate) struct Filled {
    aggregation: Arc<Aggregation>,
    limit: i64,
    merge: Merge,
    /// The windows that the merge has closed, until they are out.
    closed: VecDeque<Batch>,
    /// For each key that is still filled, the end of its last window with rows, and then the key.
    recent: Batch,
    /// Windows that end by this time are out, and those that end by the next are due.
    emitted: i64,
    horizon: i64,
    /// The end of the last window that holds any row of the input, which is as far as its end fills.
    last_end: i64,
    is_ending: bool,
}

impl Filled {
    pub(crate) fn new(aggregation: Arc<Aggregation>, limit: i64) -> Self {
        Filled {
            limit,
            merge: Merge::new(aggregation.clone()),
            closed: VecDeque::new(),
            recent: Batch::of_no_rows(&recent_types(&aggregation)),
            emitted: i64::MIN,
            horizon: i64::MIN,
            last_end: i64::MIN,
            is_ending: false,
            aggregation,
        }
    }

    /// The bounds of the next window, if any key is to be filled in it.
    fn next_gap(&self) -> Option<(i64, i64)> {
        let start = self.aggregation.window.first_start(self.emitted);
        let end = self.aggregation.window.end(start);
        let is_wanted = !(self.recent.is_empty() || self.is_ending && end > self.last_end);
        (is_wanted && end > self.emitted).then_some((start, end))
    }

    /// Emits a window that has these `rows`, with the marks among them dropped.
    fn emit(
        &mut self,
        start: i64,
        end: i64,
        rows: &Batch,
        out: &mut Output,
    ) -> Result<(), OperatorError> {
        let Aggregation { keys, calls, .. } = &*self.aggregation;
        let counts = rows.columns()[FIRST_KEY + keys.len() - 1].as_boolean();
        let rows = rows.keep(|row| counts.value(row));
        let columns: Vec<_> = [END]
            .into_iter()
            .chain((FIRST_KEY..).take(keys.len()))
            .collect();
        let present = rows.select(&columns);

        let mut index = Keys::new(keys.iter().map(Expr::ty));
        index.assign(&present.columns()[1..], present.rows());
        let found = index.find(&self.recent.columns()[1..], self.recent.rows());
        let lasts = self.recent.integers(0);
        let is_filled =
            |row: usize| found[row].is_none() && end.saturating_sub(lasts[row]) <= self.limit;
        let absent = self.recent.keep(is_filled);

        let values =
            Batch::new(Groups::values_of_no_rows(calls), 1).take(&vec![0; absent.rows()])?;
        let empty = absent.columns_from(1).beside(&values);
        out.emit(rows);
        out.emit(stamped(
            &[start, end],
            empty.columns().to_vec(),
            empty.rows(),
        ));
        self.recent = Batch::concat(&[absent, present])?.expect("there are two");
        self.emitted = end;
        Ok(())
    }
}

fn recent_types(aggregation: &Aggregation) -> Vec<Type> {
    let keys = aggregation.keys.iter().map(Expr::ty);
    [Type::Timestamp].into_iter().chain(keys).collect()
}

impl Operator for Filled {
    fn push(
        &mut self,
        input: usize,
        states: &Batch,
        out: &mut Output,
    ) -> Result<(), OperatorError> {
        let window = self.aggregation.window;
        let last = states.integers(0).iter().max();
        let end = last.map(|&pane| window.end(window.last_start(pane)));
        self.last_end = self.last_end.max(end.unwrap_or(i64::MIN));
        self.merge.push(input, states, out)
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        self.merge.advance(watermark, out)?;
        self.closed.extend(out.batches.drain(..));
        self.horizon = self.aggregation.clock.earliest(watermark);
        self.resume(out)
    }

    fn expect_end(&mut self) {
        self.is_ending = true;
    }

    fn resume(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        let Aggregation { calls, .. } = &*self.aggregation;
        let mut types = recent_types(&self.aggregation);
        types.insert(0, Type::Timestamp);
        types.extend(calls.iter().map(AggregateCall::ty));
        let (none, mut count) = (Batch::of_no_rows(&types), 0);
        while count < PIECE_ROWS {
            let gap = self.next_gap().filter(|&(_, end)| end <= self.horizon);
            let is_next =
                |rows: &mut Batch| gap.is_none_or(|(_, end)| rows.integers(END)[0] <= end);
            match (self.closed.pop_front_if(is_next), gap) {
                (Some(rows), _) => {
                    self.emit(rows.integers(0)[0], rows.integers(END)[0], &rows, out)?
                }
                (None, Some((start, end))) => self.emit(start, end, &none, out)?,
                (None, None) => return Ok(()),
            }
            count += self.recent.rows();
        }
        out.has_more = true;
        Ok(())
    }

    fn snapshot(&self) -> Option<State> {
        let State {
            mut numbers,
            batches,
        } = self.merge.snapshot()?;
        numbers.extend([self.emitted, self.last_end]);
        let mut state = State {
            numbers,
            batches: Vec::new(),
        };
        batches
            .iter()
            .for_each(|panes| state.add_part(PANES, panes));
        if !self.recent.is_empty() {
            state.add_part(RECENT, &self.recent);
        }
        Some(state)
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        let [ref numbers @ .., emitted, last_end] = state.numbers[..] else {
            return Err(OperatorError::WrongState);
        };
        (self.emitted, self.last_end) = (emitted, last_end);
        if let Some(recent) = Batch::concat(&state.part(RECENT, &recent_types(&self.aggregation))?)?
        {
            self.recent = recent;
        }
        self.merge.restore(State {
            numbers: numbers.to_vec(),
            batches: state.part(PANES, &Vec::from_iter(self.aggregation.state_types()))?,
        })
    }

    fn start_after(&mut self, seen: i64) {
        self.merge.start_after(seen);
    }

    fn closed(&self) -> i64 {
        self.merge.closed()
    }

    fn next_due(&self) -> i64 {
        let gap = self
            .next_gap()
            .map(|(_, end)| self.aggregation.clock.reached_at(end));
        self.merge.next_due().min(gap.unwrap_or(i64::MAX))
    }

    fn state_bytes(&self) -> usize {
        self.merge.state_bytes() + self.recent.bytes()
    }
}

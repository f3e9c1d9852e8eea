//! Adds up partial states, wherever they were made, and emits each window as it closes.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_select::take::take_arrays;

use crate::aggregate::{Aggregation, Groups};
use crate::arrays::{Native, for_each_valid};
use crate::expr::Expr;
use crate::{Batch, Operator, OperatorError, Output, State, Type};

/// Its rows hold the window's start and end, the keys, then each aggregate's value.
pub struct Merge {
    aggregation: Arc<Aggregation>,
    panes: BTreeMap<i64, Groups>,
    /// Windows that end at or before this time are closed.
    closed: i64,
    /// Windows that start before this time would lack rows, so they are never emitted.
    first_start: i64,
    late_rows: i64,
}

impl Merge {
    pub fn new(aggregation: Arc<Aggregation>) -> Self {
        Merge {
            aggregation,
            panes: BTreeMap::new(),
            closed: i64::MIN,
            first_start: i64::MIN,
            late_rows: 0,
        }
    }

    /// Takes in `rows` states of one pane. `columns` are the keys, then the state columns.
    fn absorb(
        &mut self,
        pane: i64,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<(), OperatorError> {
        let Aggregation {
            window,
            keys,
            calls,
            ..
        } = &*self.aggregation;
        if pane < self.first_start {
            return Ok(());
        }
        if window.end(pane) <= self.closed {
            let counts = &columns[keys.len() + Aggregation::ROW_COUNT];
            let values = i64::values(counts);
            for_each_valid(counts, |row| {
                self.late_rows = self.late_rows.saturating_add(values[row].max(0));
            });
            return Ok(());
        }
        let fresh = || Groups::new(keys.iter().map(Expr::ty), calls);
        self.panes
            .entry(pane)
            .or_insert_with(fresh)
            .merge(columns, rows)
    }

    fn absorb_all(&mut self, states: &Batch) -> Result<(), OperatorError> {
        let window = self.aggregation.window;
        let (panes, columns) = (&states.columns()[0], &states.columns()[1..]);
        let starts = i64::values(panes);
        // A row without a time is in no window.
        let mut order = Vec::with_capacity(states.rows());
        for_each_valid(panes, |row| {
            order.push((window.pane_of(starts[row]), row as u64))
        });

        let columns = if panes.null_count() == 0 && order.is_sorted() {
            columns.to_vec()
        } else {
            order.sort_unstable();
            let rows = UInt64Array::from_iter_values(order.iter().map(|&(_, row)| row));
            take_arrays(columns, &rows, None)?
        };
        let sorted = Batch::new(columns, order.len());
        let mut offset = 0;
        for run in order.chunk_by(|a, b| a.0 == b.0) {
            self.absorb(
                run[0].0,
                sorted.slice(offset, run.len()).columns(),
                run.len(),
            )?;
            offset += run.len();
        }
        Ok(())
    }
}

/// `columns` of `rows` rows, after one constant column for each of `times`.
fn stamped(times: &[i64], columns: Vec<ArrayRef>, rows: usize) -> Batch {
    let stamps = times
        .iter()
        .map(|&time| i64::array(Type::Timestamp, vec![time; rows], None));
    Batch::new(stamps.chain(columns).collect(), rows)
}

impl Operator for Merge {
    fn push(&mut self, _: usize, batch: &Batch, _: &mut Output) -> Result<(), OperatorError> {
        self.absorb_all(batch)
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) {
        while let Some(oldest) = self.panes.first_entry() {
            let end = self.aggregation.window.end(*oldest.key());
            if end > watermark {
                break;
            }
            let (start, groups) = oldest.remove_entry();
            let columns = groups.finish(&mut out.failures);
            out.emit(stamped(&[start, end], columns, groups.len()));
            self.closed = self.closed.max(end);
        }
        // The end of input closes only what it emitted: another edge may yet bring later rows.
        if watermark < i64::MAX {
            self.closed = self.closed.max(watermark);
        }
    }

    fn snapshot(&self) -> Option<State> {
        let panes = self.panes.iter();
        Some(State {
            numbers: vec![self.closed, self.first_start, self.late_rows],
            batches: panes
                .map(|(&pane, groups)| stamped(&[pane], groups.state(), groups.len()))
                .collect(),
        })
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        let [closed, first_start, late_rows @ 0..=i64::MAX] = state.numbers[..] else {
            return Err(OperatorError::WrongState);
        };
        (self.closed, self.first_start, self.late_rows) = (closed, first_start, late_rows);
        for batch in &state.batches {
            let actual = batch
                .columns()
                .iter()
                .map(|array| array.data_type().clone());
            if !self.aggregation.state_types().map(Type::arrow).eq(actual) {
                return Err(OperatorError::WrongState);
            }
            self.absorb_all(batch)?;
        }
        Ok(())
    }

    fn start_after(&mut self, seen: i64) {
        self.first_start = seen.saturating_add(1);
    }

    fn late_rows(&self) -> u64 {
        self.late_rows.unsigned_abs()
    }

    fn state_bytes(&self) -> usize {
        self.panes.values().map(Groups::bytes).sum()
    }
}

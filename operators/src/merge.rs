//! Adds up partial states, wherever they were made, and emits each window as it closes.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};

use crate::aggregate::Aggregation;
use crate::arrays::{Native, for_each_valid};
use crate::panes::Panes;
use crate::window::align;
use crate::{Batch, Operator, OperatorError, Output, State, Type, Window, end_of_input};

/// Its rows hold the window's start and end, the keys, then each aggregate's value.
pub struct Merge {
    aggregation: Arc<Aggregation>,
    panes: Panes,
    /// Windows that end at or before this time are closed.
    closed: i64,
    /// Windows that start before this time would lack rows, so they are never emitted.
    first_start: i64,
    late_rows: i64,
}

impl Merge {
    pub fn new(aggregation: Arc<Aggregation>) -> Self {
        Merge {
            panes: Panes::new(aggregation.clone()),
            aggregation,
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
        let window = self.aggregation.window;
        let last_start = window.last_start(pane);
        if last_start < self.first_start {
            return Ok(());
        }
        if window.end(window.first_start(pane)) <= self.closed {
            self.late_rows = self
                .late_rows
                .saturating_add(self.aggregation.rows_in(columns));
        }
        if window.end(last_start) <= self.closed {
            return Ok(());
        }
        // Where windows do not overlap, all of a window's panes are kept as one.
        self.panes.merge(
            if window.is_tumbling() {
                last_start
            } else {
                pane
            },
            columns,
            rows,
        )
    }

    /// Emits the oldest window that has rows, if the watermark allows that, and gives its bounds.
    fn close_next(
        &mut self,
        watermark: i64,
        out: &mut Output,
    ) -> Result<Option<(i64, i64)>, OperatorError> {
        let window = self.aggregation.window;
        let Some(oldest) = self.panes.first() else {
            return Ok(None);
        };
        let start = match window {
            Window::Fixed { slide, size } if slide < size => {
                window.first_start(oldest.max(self.closed))
            }
            _ => oldest,
        };
        let end = window.end(start);
        if end > watermark {
            return Ok(None);
        }
        let groups = if window.is_tumbling() {
            self.panes.pop()
        } else {
            let total = self.panes.total(start..end)?;
            let is_spent = |pane| window.end(window.last_start(pane)) <= end.max(self.closed);
            // At the far ends of time windows are cut short and may not move on, but panes must.
            if end <= self.closed.max(oldest) {
                self.panes.pop();
            }
            while self.panes.first().is_some_and(is_spent) {
                self.panes.pop();
            }
            Some(total)
        };
        if let Some(groups) = groups.filter(|_| start >= self.first_start) {
            let columns = groups.finish(&mut out.failures);
            out.emit(stamped(&[start, end], columns, groups.len()));
        }
        self.closed = self.closed.max(end);
        Ok(Some((start, end)))
    }

    fn absorb_all(&mut self, states: &Batch) -> Result<(), OperatorError> {
        let pane = self.aggregation.window.pane();
        let (panes, columns) = (&states.columns()[0], &states.columns()[1..]);
        let starts = i64::values(panes);
        // A row without a time is in no window.
        let mut order = Vec::with_capacity(states.rows());
        for_each_valid(panes, |row| order.push((align(starts[row], pane), row)));

        let mut sorted = Batch::new(columns.to_vec(), states.rows());
        if panes.null_count() > 0 || !order.is_sorted() {
            order.sort_unstable();
            sorted = sorted.take(&order.iter().map(|&(_, row)| row).collect::<Vec<_>>())?;
        }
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

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let watermark = self.aggregation.clock.earliest(watermark);
        let (closed, mut emitted) = (self.closed, Vec::new());
        while let Some(bounds) = self.close_next(watermark, out)? {
            emitted.push(bounds);
        }
        self.closed = match watermark {
            i64::MAX => end_of_input::close(closed, emitted),
            _ => self.closed.max(watermark),
        };
        Ok(())
    }

    fn snapshot(&self) -> Option<State> {
        let panes = self.panes.iter();
        Some(State {
            numbers: vec![self.closed, self.first_start, self.late_rows],
            batches: panes
                .map(|(pane, groups)| stamped(&[pane], groups.state(), groups.len()))
                .collect(),
        })
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        let [closed, first_start, late_rows @ 0..=i64::MAX] = state.numbers[..] else {
            return Err(OperatorError::WrongState);
        };
        for batch in &state.batches {
            batch.check_state(self.aggregation.state_types())?;
            self.absorb_all(batch)?;
        }
        // Only now, or panes that outlive their first windows would count as late.
        (self.closed, self.first_start, self.late_rows) = (closed, first_start, late_rows);
        Ok(())
    }

    fn start_after(&mut self, seen: i64) {
        self.first_start = self.aggregation.clock.latest(seen).saturating_add(1);
    }

    fn late_rows(&self) -> u64 {
        self.late_rows.unsigned_abs()
    }

    fn state_bytes(&self) -> usize {
        self.panes.bytes()
    }
}

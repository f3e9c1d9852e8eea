//! Adds up partial states, wherever they were made, and emits each window as it closes.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};

use crate::aggregate::{Aggregation, Groups};
use crate::arrays::{Native, for_each_valid};
use crate::fill::Filled;
use crate::lazy::SharedGroups;
use crate::panes::Panes;
use crate::sessions::Sessions;
use crate::window::align;
use crate::{Batch, LazyBatch, Operator, OperatorError, Output, State, Type, Window};

/// Its rows hold the window's start and end, the keys, then each aggregate's value.
pub(crate) struct Merge {
    aggregation: Arc<Aggregation>,
    panes: Panes,
    /// Windows that end at or before this time are closed.
    closed: i64,
    /// Windows that start before this time would lack rows, so they are never emitted.
    first_start: i64,
}

/// The operator that finishes an aggregation from its partial's states.
pub fn merging(aggregation: Arc<Aggregation>) -> Box<dyn Operator> {
    match (aggregation.window, aggregation.fill) {
        (Window::Session { .. }, _) => Box::new(Sessions::new(aggregation)),
        (_, Some(limit)) => Box::new(Filled::new(aggregation, limit)),
        (_, None) => Box::new(Merge::new(aggregation)),
    }
}

impl Merge {
    pub(crate) fn new(aggregation: Arc<Aggregation>) -> Self {
        Merge {
            panes: Panes::new(aggregation.clone()),
            aggregation,
            closed: i64::MIN,
            first_start: i64::MIN,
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

    /// The bounds of the oldest window that has rows.
    fn next_window(&self) -> Option<(i64, i64)> {
        let (window, oldest) = (self.aggregation.window, self.panes.first()?);
        let start = match window {
            Window::Fixed { slide, size } if slide < size => {
                window.first_start(oldest.max(self.closed))
            }
            _ => oldest,
        };
        Some((start, window.end(start)))
    }

    /// Emits the oldest window that has rows, and says whether the watermark allowed that.
    fn close_next(&mut self, watermark: i64, out: &mut Output) -> Result<bool, OperatorError> {
        let window = self.aggregation.window;
        let due = self.next_window().filter(|&(_, end)| end <= watermark);
        let Some(((start, end), oldest)) = due.zip(self.panes.first()) else {
            return Ok(false);
        };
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
            Some(SharedGroups::new(total))
        };
        if let Some(groups) = groups.filter(|_| start >= self.first_start) {
            groups.read(|groups| {
                let columns = groups.finish(&mut out.failures);
                out.emit(stamped(&[start, end], columns, groups.len()));
            });
        }
        self.closed = self.closed.max(end);
        Ok(true)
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
pub(crate) fn stamped(times: &[i64], columns: Vec<ArrayRef>, rows: usize) -> Batch {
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
        let Aggregation {
            time, keys, calls, ..
        } = &*self.aggregation;
        // With no window and no keys there is one group, even if it has no rows.
        let is_last = watermark == i64::MAX && self.closed < watermark;
        if is_last && time.is_constant() && keys.is_empty() && self.panes.first().is_none() {
            out.emit(stamped(&[0, 1], Groups::values_of_no_rows(calls), 1));
        }
        while self.close_next(watermark, out)? {}
        self.closed = self.closed.max(watermark);
        Ok(())
    }

    fn snapshot(&self) -> Option<State> {
        Some(self.lazy_snapshot()?.map(|batch| batch.get()))
    }

    fn lazy_snapshot(&self) -> Option<State<LazyBatch>> {
        let stamp = |(pane, state): (i64, LazyBatch)| {
            state.map(move |state| stamped(&[pane], state.columns().to_vec(), state.rows()))
        };
        Some(State {
            numbers: vec![self.closed, self.first_start, 0],
            batches: self.panes.states().map(stamp).collect(),
        })
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        let [closed, first_start, _] = state.numbers[..] else {
            return Err(OperatorError::WrongState);
        };
        for batch in &state.batches {
            batch.check_state(self.aggregation.state_types())?;
            self.absorb_all(batch)?;
        }
        // Only now, or panes that outlive their first windows would be dropped.
        (self.closed, self.first_start) = (closed, first_start);
        Ok(())
    }

    fn start_after(&mut self, seen: i64) {
        self.first_start = self.aggregation.clock.latest(seen).saturating_add(1);
    }

    fn closed(&self) -> i64 {
        self.aggregation.clock.reached_at(self.closed)
    }

    fn next_due(&self) -> i64 {
        let end = self.next_window().map_or(i64::MAX, |(_, end)| end);
        self.aggregation.clock.reached_at(end)
    }

    fn state_bytes(&self) -> usize {
        self.panes.bytes()
    }
}

//! Joins each key's rows into sessions, and emits a session once its gap has passed.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};

use crate::aggregate::{Aggregation, Keys};
use crate::arrays::Native;
use crate::expr::Expr;
use crate::{Batch, Operator, OperatorError, Output, State, Type};

/// The columns before a span's keys: its start and its end.
const BOUNDS: usize = 2;

/// Spans are joined when they have grown by this much and have also doubled.
const SLACK_BYTES: usize = 1 << 20;

/// Takes a partial's states, whose panes are instants. Its rows are those of a
/// [`Merge`](crate::Merge).
pub(crate) struct Sessions {
    aggregation: Arc<Aggregation>,
    /// Rows of a start, an end, the keys and the state columns. A key's spans may still overlap.
    spans: Vec<Batch>,
    bytes: usize,
    bytes_after_join: usize,
    /// No session ends before this.
    next_end: i64,
    /// A row before this time may belong to a session that has been emitted.
    closed: i64,
    /// Sessions that start before this time may lack rows, so they are never emitted.
    first_start: i64,
    late_rows: i64,
}

impl Sessions {
    pub(crate) fn new(aggregation: Arc<Aggregation>) -> Self {
        Sessions {
            aggregation,
            spans: Vec::new(),
            bytes: 0,
            bytes_after_join: 0,
            next_end: i64::MAX,
            closed: i64::MIN,
            first_start: i64::MIN,
            late_rows: 0,
        }
    }

    fn keep(&mut self, spans: Batch) {
        if let Some(&end) = i64::values(&spans.columns()[1]).iter().min() {
            self.next_end = self.next_end.min(end);
            self.bytes += spans.bytes();
            self.spans.push(spans);
        }
    }

    /// Takes out all spans, each with the bounds of the session that it is part of.
    fn take_sessions(&mut self) -> Result<Option<Batch>, OperatorError> {
        (self.bytes, self.next_end) = (0, i64::MAX);
        let Some(spans) = Batch::concat(&std::mem::take(&mut self.spans))? else {
            return Ok(None);
        };
        let (bounds, rest) = spans.columns().split_at(BOUNDS);
        let (mut starts, mut ends) = (
            i64::values(&bounds[0]).to_vec(),
            i64::values(&bounds[1]).to_vec(),
        );
        let keys = &self.aggregation.keys;
        let owners = Keys::new(keys.iter().map(Expr::ty)).assign(&rest[..keys.len()], spans.rows());
        let mut order: Vec<_> = (0..spans.rows()).collect();
        order.sort_unstable_by_key(|&row| (owners[row], starts[row]));
        let mut remaining = &order[..];
        while let [first, others @ ..] = remaining {
            let (start, mut end) = (starts[*first], ends[*first]);
            let joined = others.iter().take_while(|&&row| {
                let overlaps = owners[row] == owners[*first] && starts[row] < end;
                end = if overlaps { end.max(ends[row]) } else { end };
                overlaps
            });
            let (session, later) = remaining.split_at(1 + joined.count());
            session
                .iter()
                .for_each(|&row| (starts[row], ends[row]) = (start, end));
            remaining = later;
        }
        Ok(Some(bounded(starts, ends, rest)))
    }

    /// Emits the sessions that have ended by `watermark`, and leaves one span for each other one.
    fn settle(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let Some(spans) = self.take_sessions()? else {
            return Ok(());
        };
        let [starts, ends] = [0, 1].map(|bound| i64::values(&spans.columns()[bound]));
        let (mut ended, open): (Vec<_>, Vec<_>) =
            (0..spans.rows()).partition(|&row| ends[row] <= watermark);
        if watermark == i64::MAX {
            let emitted = ended.iter().map(|&row| (starts[row], ends[row]));
            self.closed = crate::end_of_input::close(self.closed, emitted.collect());
        }
        ended.retain(|&row| starts[row] >= self.first_start);
        ended.sort_by_key(|&row| ends[row]);
        let total = |rows: &[usize]| {
            let mut groups = self.aggregation.groups(BOUNDS);
            groups
                .merge(spans.take(rows)?.columns(), rows.len())
                .map(|()| groups)
        };
        let (ended, open) = (total(&ended)?, total(&open)?);
        let columns = ended.finish(&mut out.failures);
        out.emit(Batch::new(columns, ended.len()));
        self.keep(Batch::new(open.state(), open.len()));
        self.bytes_after_join = self.bytes;
        Ok(())
    }
}

fn bounded(starts: Vec<i64>, ends: Vec<i64>, rest: &[ArrayRef]) -> Batch {
    let rows = starts.len();
    let bounds = [starts, ends].map(|times| i64::array(Type::Timestamp, times, None));
    Batch::new([&bounds, rest].concat(), rows)
}

impl Operator for Sessions {
    fn push(&mut self, _: usize, states: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let instants = &states.columns()[0];
        let timed = (0..states.rows()).filter(|&row| instants.is_valid(row));
        let (open, late): (Vec<_>, Vec<_>) =
            timed.partition(|&row| i64::values(instants)[row] >= self.closed);
        let late = self
            .aggregation
            .rows_in(&states.take(&late)?.columns()[1..]);
        self.late_rows = self.late_rows.saturating_add(late);

        let states = states.take(&open)?;
        let starts = i64::values(&states.columns()[0]);
        let ends = starts
            .iter()
            .map(|&start| self.aggregation.window.end(start));
        self.keep(bounded(
            starts.to_vec(),
            ends.collect(),
            &states.columns()[1..],
        ));
        if self.bytes > 2 * self.bytes_after_join + SLACK_BYTES {
            self.settle(i64::MIN, out)?;
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let watermark = self.aggregation.clock.earliest(watermark);
        if watermark >= self.next_end {
            self.settle(watermark, out)?;
        }
        if watermark < i64::MAX {
            self.closed = self.closed.max(watermark);
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<State> {
        Some(State {
            numbers: vec![self.closed, self.first_start, self.late_rows],
            batches: self.spans.clone(),
        })
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        let [closed, first_start, late_rows @ 0..=i64::MAX] = state.numbers[..] else {
            return Err(OperatorError::WrongState);
        };
        (self.closed, self.first_start, self.late_rows) = (closed, first_start, late_rows);
        for spans in state.batches {
            spans.check_state(
                [Type::Timestamp]
                    .into_iter()
                    .chain(self.aggregation.state_types()),
            )?;
            self.keep(spans);
        }
        Ok(())
    }

    fn start_after(&mut self, seen: i64) {
        self.first_start = self
            .aggregation
            .window
            .end(self.aggregation.clock.latest(seen));
    }

    fn late_rows(&self) -> u64 {
        self.late_rows.unsigned_abs()
    }

    fn state_bytes(&self) -> usize {
        self.bytes
    }
}

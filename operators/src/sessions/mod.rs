//! Joins each key's rows into sessions, and emits a session once its gap has passed.

mod open;

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};

use crate::aggregate::{Aggregation, Groups, Keys};
use crate::arrays::Native;
use crate::expr::Expr;
use crate::{Batch, Operator, OperatorError, Output, State, Type};
use open::{OpenSessions, Session};

/// The columns before a span's keys: its start and its end.
const BOUNDS: usize = 2;

/// Spans are folded when they have grown by this much and have also doubled.
const SLACK_BYTES: usize = 128 << 10;

/// Takes a partial's states, whose panes are instants. Its rows are those of a
/// [`Merge`](crate::merge::Merge).
pub(crate) struct Sessions {
    aggregation: Arc<Aggregation>,
    spans: Spans,
    bytes_after_fold: usize,
    /// A row before this time may belong to a session that has been emitted.
    closed: i64,
    /// Sessions that start before this time may lack rows, so they are never emitted.
    first_start: i64,
}

/// What has come since the last fold, the spans of sessions that have ended since included.
struct Spans {
    /// Rows of a start, an end, the keys and the state columns.
    batches: Vec<Batch>,
    rows: usize,
    bytes: usize,
    keys: Keys,
    open: OpenSessions,
}

impl Spans {
    fn new(aggregation: &Aggregation) -> Self {
        Spans {
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
            keys: Keys::new(aggregation.keys.iter().map(Expr::ty)),
            open: OpenSessions::default(),
        }
    }

    fn add(&mut self, batch: Batch) {
        if batch.is_empty() {
            return;
        }
        let (bounds, rest) = batch.columns().split_at(BOUNDS);
        let [starts, ends] = [0, 1].map(|bound| i64::values(&bounds[bound]));
        let keys = self
            .keys
            .assign(&rest[..self.keys.column_count()], batch.rows());
        for (row, key) in keys.into_iter().enumerate() {
            self.open
                .add(key, starts[row], ends[row], (self.batches.len(), row));
        }
        self.rows += batch.rows();
        self.bytes += batch.bytes();
        self.batches.push(batch);
    }
}

impl Sessions {
    pub(crate) fn new(aggregation: Arc<Aggregation>) -> Self {
        Sessions {
            spans: Spans::new(&aggregation),
            aggregation,
            bytes_after_fold: 0,
            closed: i64::MIN,
            first_start: i64::MIN,
        }
    }

    /// One group for each of `sessions`, in their order.
    fn total(&self, sessions: &[Session]) -> Result<Groups, OperatorError> {
        let mut groups = self.aggregation.groups(BOUNDS);
        let places: Vec<_> = sessions
            .iter()
            .flat_map(|session| &session.spans)
            .copied()
            .collect();
        let columns = BOUNDS..1 + self.aggregation.state_types().count();
        if let Some(spans) = Batch::gather(&self.spans.batches, places, columns)? {
            let bounds = sessions.iter();
            let bounds = bounds
                .flat_map(|session| repeat_n((session.start, session.end), session.spans.len()));
            let (starts, ends) = bounds.unzip();
            let spans = bounded(starts, ends, spans.columns());
            groups.merge(spans.columns(), spans.rows())?;
        }
        Ok(groups)
    }

    /// Leaves one span for each open session. It waits until as much has come or gone as there
    /// is to fold, so its cost for each row is constant.
    fn fold_if_due(&mut self) -> Result<(), OperatorError> {
        let has_grown = self.state_bytes() > 2 * self.bytes_after_fold + SLACK_BYTES;
        if has_grown || self.spans.rows > 2 * self.spans.open.spans() {
            let open = self.spans.open.take_ended(i64::MAX);
            let groups = self.total(&open)?;
            self.spans = Spans::new(&self.aggregation);
            self.spans.add(Batch::new(groups.state(), groups.len()));
            self.bytes_after_fold = self.state_bytes();
        }
        Ok(())
    }
}

fn bounded(starts: Vec<i64>, ends: Vec<i64>, rest: &[ArrayRef]) -> Batch {
    let rows = starts.len();
    let bounds = [starts, ends].map(|times| i64::array(Type::Timestamp, times, None));
    Batch::new([&bounds, rest].concat(), rows)
}

impl Operator for Sessions {
    fn push(&mut self, _: usize, states: &Batch, _: &mut Output) -> Result<(), OperatorError> {
        let instants = &states.columns()[0];
        let is_open =
            |&row: &usize| instants.is_valid(row) && i64::values(instants)[row] >= self.closed;
        let states = states.take(&Vec::from_iter((0..states.rows()).filter(is_open)))?;
        let starts = i64::values(&states.columns()[0]);
        let ends = starts
            .iter()
            .map(|&start| self.aggregation.window.end(start));
        self.spans.add(bounded(
            starts.to_vec(),
            ends.collect(),
            &states.columns()[1..],
        ));
        self.fold_if_due()
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let watermark = self.aggregation.clock.earliest(watermark);
        let mut ended = self.spans.open.take_ended(watermark);
        self.closed = self.closed.max(watermark);
        ended.retain(|session| session.start >= self.first_start);
        if !ended.is_empty() {
            let groups = self.total(&ended)?;
            let columns = groups.finish(&mut out.failures);
            out.emit(Batch::new(columns, groups.len()));
        }
        self.fold_if_due()
    }

    fn snapshot(&self) -> Option<State> {
        let mut places: Vec<_> = self.spans.open.places().collect();
        places.sort_unstable();
        let batches = places.chunk_by(|a, b| a.0 == b.0).map(|places| {
            let rows: Vec<_> = places.iter().map(|&(_, row)| row).collect();
            let open = self.spans.batches[places[0].0].take(&rows);
            open.expect("some of a batch's rows fit a batch")
        });
        Some(State {
            numbers: vec![self.closed, self.first_start, 0],
            batches: batches.collect(),
        })
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        let [closed, first_start, _] = state.numbers[..] else {
            return Err(OperatorError::WrongState);
        };
        (self.closed, self.first_start) = (closed, first_start);
        for spans in state.batches {
            spans.check_state(
                [Type::Timestamp]
                    .into_iter()
                    .chain(self.aggregation.state_types()),
            )?;
            self.spans.add(spans);
        }
        Ok(())
    }

    fn start_after(&mut self, seen: i64) {
        self.first_start = self
            .aggregation
            .window
            .end(self.aggregation.clock.latest(seen));
    }

    fn closed(&self) -> i64 {
        self.aggregation.clock.reached_at(self.closed)
    }

    fn next_due(&self) -> i64 {
        let end = self.spans.open.first_end().unwrap_or(i64::MAX);
        self.aggregation.clock.reached_at(end)
    }

    fn state_bytes(&self) -> usize {
        self.spans.bytes + self.spans.keys.bytes() + self.spans.open.bytes()
    }
}

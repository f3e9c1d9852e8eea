//! Rows that wait until all others with their time, or in their window, have come.

use std::borrow::Cow;

use arrow_array::Array;

use crate::{Batch, Clock, OperatorError, State, Type};

/// Batches that take less than this together are kept as one.
const SMALL_BYTES: usize = 32 << 10;

/// An operator's input, and the column of it that tells when a row may go on.
#[derive(Clone, Debug)]
pub struct Timed {
    pub types: Vec<Type>,
    /// `None` if all rows wait for the end of input.
    pub column: Option<usize>,
    pub clock: Clock,
}

impl Timed {
    pub fn at_end(types: Vec<Type>) -> Timed {
        Timed {
            types,
            column: None,
            clock: Clock::default().at_end(),
        }
    }

    /// The lowest watermark that has passed the rows with this time.
    pub fn released_at(&self, time: i64) -> i64 {
        self.clock.reached_at(time.saturating_add(1))
    }

    pub fn times<'a>(&self, batch: &'a Batch) -> Cow<'a, [i64]> {
        match self.column {
            Some(column) => batch.integers(column).into(),
            None => vec![0; batch.rows()].into(),
        }
    }

    /// The rows whose times are `wanted`, and the others. Either may be empty.
    pub(crate) fn partition(
        &self,
        batch: Batch,
        wanted: impl Fn(i64) -> bool,
    ) -> Result<[Batch; 2], OperatorError> {
        let times = self.times(&batch);
        let leading = times.iter().take_while(|&&time| wanted(time)).count();
        if leading == batch.rows() {
            let none = batch.slice(0, 0);
            return Ok([batch, none]);
        }
        if !times[leading..].iter().any(|&time| wanted(time)) {
            let rest = batch.slice(leading, batch.rows() - leading);
            return Ok([batch.slice(0, leading).compact(), rest.compact()]);
        }
        let (these, others): (Vec<_>, Vec<_>) =
            (0..batch.rows()).partition(|&row| wanted(times[row]));
        Ok([batch.take(&these)?, batch.take(&others)?])
    }
}

pub(crate) struct Held {
    input: Timed,
    /// Each with its earliest time.
    batches: Vec<(i64, Batch)>,
    bytes: usize,
    /// Times under this have been released.
    closed: i64,
    /// Times under this would lack rows, so they are dropped.
    first: i64,
}

impl Held {
    pub(crate) fn new(input: Timed) -> Self {
        Held {
            input,
            batches: Vec::new(),
            bytes: 0,
            closed: i64::MIN,
            first: i64::MIN,
        }
    }

    pub(crate) fn push(&mut self, batch: &Batch) -> Result<(), OperatorError> {
        let times = self.input.times(batch);
        let nulls = (self.input.column).and_then(|column| batch.columns()[column].nulls());
        let least = self.first.max(self.closed);
        let counts =
            |&row: &usize| nulls.is_none_or(|nulls| nulls.is_valid(row)) && times[row] >= least;
        let open = match (0..batch.rows()).all(|row| counts(&row)) {
            true => batch.compact(),
            false => batch.take(&Vec::from_iter((0..batch.rows()).filter(counts)))?,
        };
        self.keep(open);
        Ok(())
    }

    pub(crate) fn keep(&mut self, batch: Batch) {
        if let Some(&earliest) = self.input.times(&batch).iter().min() {
            self.bytes += batch.bytes();
            self.batches.push((earliest, batch));
            self.join_last_two();
        }
    }

    /// A live source may bring one row at a time, and each batch costs memory and a look at
    /// every watermark.
    fn join_last_two(&mut self) {
        if let [.., (earliest, older), (also, newer)] = &self.batches[..]
            && let bytes @ ..SMALL_BYTES = older.bytes() + newer.bytes()
            && let Ok(Some(joined)) = Batch::concat(&[older.clone(), newer.clone()])
        {
            let earliest = *earliest.min(also);
            self.bytes = self.bytes - bytes + joined.bytes();
            self.batches.truncate(self.batches.len() - 2);
            self.batches.push((earliest, joined));
        }
    }

    /// Takes out the rows with times under `frontier`, after which more such rows are late.
    pub(crate) fn release(&mut self, frontier: i64) -> Result<Vec<Batch>, OperatorError> {
        self.closed = self.closed.max(frontier);
        self.take_before(frontier)
    }

    /// Takes out the rows with times under `frontier`, or all of them if that is `i64::MAX`.
    fn take_before(&mut self, frontier: i64) -> Result<Vec<Batch>, OperatorError> {
        if frontier == i64::MIN {
            return Ok(Vec::new());
        }
        let is_due = |time: i64| time < frontier || frontier == i64::MAX;
        let due: Vec<_> = self
            .batches
            .extract_if(.., |(earliest, _)| is_due(*earliest))
            .collect();
        let mut taken = Vec::new();
        for (_, batch) in due {
            self.bytes -= batch.bytes();
            let [now, later] = self.input.partition(batch, is_due)?;
            taken.push(now);
            self.keep(later);
        }
        Ok(taken)
    }

    /// Takes out the batches that came last, until it holds at most `bytes`.
    pub(crate) fn take_after(&mut self, bytes: usize) -> Vec<Batch> {
        let mut taken = Vec::new();
        while let Some((_, batch)) = self.batches.pop_if(|_| self.bytes > bytes) {
            self.bytes -= batch.bytes();
            taken.push(batch);
        }
        taken.reverse();
        taken
    }

    pub(crate) fn start_after(&mut self, seen: i64) {
        self.first = self.input.clock.latest(seen).saturating_add(1);
    }

    /// Adds itself to `state` as its `part`-th part. Parts must be saved in order.
    pub(crate) fn save(&self, part: usize, state: &mut State) {
        state.numbers.extend([self.closed, self.first, 0]);
        self.batches
            .iter()
            .for_each(|(_, batch)| state.add_part(part, batch));
    }

    pub(crate) fn load(&mut self, part: usize, state: &State) -> Result<(), OperatorError> {
        let Some(&[closed, first, _]) = state.numbers.chunks(3).nth(part) else {
            return Err(OperatorError::WrongState);
        };
        (self.closed, self.first) = (closed, first);
        state
            .part(part, &self.input.types)?
            .iter()
            .try_for_each(|batch| self.push(batch))
    }

    /// Times under this have been released.
    pub(crate) fn frontier(&self) -> i64 {
        self.closed
    }

    /// The watermark that has released all that has gone.
    pub(crate) fn closed(&self) -> i64 {
        self.input.clock.reached_at(self.closed)
    }

    /// The watermark that releases the first row.
    pub(crate) fn next_due(&self) -> i64 {
        if self.input.clock.is_at_end() {
            return i64::MAX;
        }
        let earliest = self.batches.iter().map(|&(earliest, _)| earliest).min();
        earliest.map_or(i64::MAX, |time| self.input.released_at(time))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

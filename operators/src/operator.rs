//! What every operator has in common.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::ArrowError;

use crate::arrays::Native;
use crate::{Batch, LazyBatch, Type};

/// One step of a job. Only operators that hold rows back need more than `push`.
pub trait Operator: Send {
    /// Takes a batch from the operator's `input`-th input. It has that input's schema, but its
    /// values may be anything.
    ///
    /// After [`OperatorError::BatchTooLarge`] nothing has changed, so it can take the rows in
    /// smaller batches.
    fn push(&mut self, input: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError>;

    /// Emits what is final now that no row older than `watermark` is expected.
    /// `i64::MAX` is the end of all input.
    fn advance(&mut self, _watermark: i64, _out: &mut Output) -> Result<(), OperatorError> {
        Ok(())
    }

    /// Tells it that the watermarks from now on only lead to the end of input.
    fn expect_end(&mut self) {}

    /// Emits more of what the last `push` or `advance` gave rise to, after it set
    /// [`Output::has_more`]. So what multiplies rows need not hold them all.
    fn resume(&mut self, _out: &mut Output) -> Result<(), OperatorError> {
        Ok(())
    }

    /// What a checkpoint must hold, if anything.
    fn snapshot(&self) -> Option<State> {
        None
    }

    /// The same, for a reader that takes one batch at a time, perhaps later and on another thread.
    fn lazy_snapshot(&self) -> Option<State<LazyBatch>> {
        self.snapshot().map(|state| state.map(LazyBatch::from))
    }

    /// Gives a new operator the snapshot of its predecessor, which may have been damaged.
    fn restore(&mut self, _state: State) -> Result<(), OperatorError> {
        Ok(())
    }

    /// Tells a new operator that it has missed rows with times up to `seen`.
    fn start_after(&mut self, _seen: i64) {}

    /// A second instance, from an operator whose memory never changes and so can serve both.
    fn share(&self) -> Option<Box<dyn Operator>> {
        None
    }

    /// The watermark through which it has emitted. It drops the rows that it is given behind that.
    fn closed(&self) -> i64 {
        i64::MIN
    }

    /// No watermark under this makes it emit anything.
    fn next_due(&self) -> i64 {
        i64::MAX
    }

    fn state_bytes(&self) -> usize {
        0
    }
}

/// What operators produce.
#[derive(Debug, Default)]
pub struct Output {
    /// None of these is empty.
    pub batches: Vec<Batch>,
    /// How often an expression failed on a row and gave NULL.
    pub failures: u64,
    /// Whether [`Operator::resume`] must be called before the operator is given anything else.
    pub has_more: bool,
}

impl Output {
    pub fn emit(&mut self, batch: Batch) {
        if !batch.is_empty() {
            self.batches.push(batch);
        }
    }
}

/// An operator's state, in terms that a checkpoint can store without knowing the operator.
#[derive(Clone, Debug, PartialEq)]
pub struct State<B = Batch> {
    /// Three for each input: where it has closed, where it starts, and one that is reserved.
    pub numbers: Vec<i64>,
    pub batches: Vec<B>,
}

impl Default for State {
    fn default() -> Self {
        State {
            numbers: Vec::new(),
            batches: Vec::new(),
        }
    }
}

impl<B> State<B> {
    pub(crate) fn map<C>(self, convert: impl FnMut(B) -> C) -> State<C> {
        State {
            numbers: self.numbers,
            batches: self.batches.into_iter().map(convert).collect(),
        }
    }
}

impl State {
    /// Adds rows to one of several parts. A last column names the part, since a checkpoint may
    /// split batches.
    pub(crate) fn add_part(&mut self, part: usize, rows: &Batch) {
        self.batches.push(rows.with(i64::array(
            Type::BIGINT,
            vec![part as i64; rows.rows()],
            None,
        )));
    }

    /// The batches of `part`, in order, which must have columns of `types`.
    pub(crate) fn part(&self, part: usize, types: &[Type]) -> Result<Vec<Batch>, OperatorError> {
        let mut found = Vec::new();
        for batch in &self.batches {
            let (parts, columns) = batch
                .columns()
                .split_last()
                .ok_or(OperatorError::WrongState)?;
            let parts = parts
                .as_primitive_opt::<Int64Type>()
                .ok_or(OperatorError::WrongState)?;
            if parts.values().first() == Some(&(part as i64)) {
                let rows = Batch::new(columns.to_vec(), batch.rows());
                rows.check_state(types.iter().copied())?;
                found.push(rows);
            }
        }
        Ok(found)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    /// Never of a single row.
    #[error("a batch would take too much memory or time at once")]
    BatchTooLarge,
    #[error("one row, window or state would hold more than 2 GB of text or distinct values")]
    TooMuchText,
    #[error("the function `{0}` keeps running out of fuel")]
    OutOfFuel(String),
    #[error("the saved state does not fit the operator")]
    WrongState,
    #[error(transparent)]
    Arrow(ArrowError),
}

impl From<ArrowError> for OperatorError {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::OffsetOverflowError(_) => OperatorError::TooMuchText,
            _ => OperatorError::Arrow(error),
        }
    }
}

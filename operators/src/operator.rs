//! What every operator has in common.

use arrow_schema::ArrowError;

use crate::Batch;

/// One step of a job. Only operators that hold rows back need more than `push`.
pub trait Operator: Send {
    /// Takes a batch from the operator's `input`-th input. It has that input's schema, but its
    /// values may be anything.
    fn push(&mut self, input: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError>;

    /// Emits what is final now that no row older than `watermark` is expected.
    ///
    /// The watermark may fall, and `i64::MAX` is the end of the input known so far.
    fn advance(&mut self, _watermark: i64, _out: &mut Output) {}

    /// What a checkpoint must hold, if anything.
    fn snapshot(&self) -> Option<State> {
        None
    }

    /// Gives a new operator the snapshot of its predecessor, which may have been damaged.
    fn restore(&mut self, _state: State) -> Result<(), OperatorError> {
        Ok(())
    }

    /// Tells a new operator that it has missed rows with times up to `seen`.
    fn start_after(&mut self, _seen: i64) {}

    /// The rows that came after their window had closed.
    fn late_rows(&self) -> u64 {
        0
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
}

impl Output {
    pub fn emit(&mut self, batch: Batch) {
        if !batch.is_empty() {
            self.batches.push(batch);
        }
    }
}

/// An operator's state, in terms that a checkpoint can store without knowing the operator.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub numbers: Vec<i64>,
    pub batches: Vec<Batch>,
}

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error("one batch or window would hold more than 2 GB of text")]
    TooMuchText,
    #[error("the saved state does not fit the operator")]
    WrongState,
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

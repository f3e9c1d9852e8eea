//! Ends an engine's work early, where its results matter less than the process that it runs in.

use std::sync::OnceLock;

use fogline_base::units::ByteSize;

/// Once it has a cause, every call to the engine returns soon, and no result is to be trusted.
pub struct Interrupt {
    /// For any one operator. It is looked at every few rows.
    pub(super) state_limit: ByteSize,
    cause: OnceLock<Overrun>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overrun {
    Time,
    State,
}

impl Interrupt {
    pub fn new(state_limit: ByteSize) -> Self {
        let cause = OnceLock::new();
        Interrupt { state_limit, cause }
    }

    /// The first cause stands.
    pub fn raise(&self, cause: Overrun) {
        self.cause.set(cause).ok();
    }

    pub fn cause(&self) -> Option<Overrun> {
        self.cause.get().copied()
    }
}

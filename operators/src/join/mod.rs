//! Hash joins: of a stream with a lookup table, and of two streams window by window.

mod index;
mod lookup;
mod probe;
mod window;

pub use lookup::{Lookup, LookupJoin, ViewStep};
pub use window::{Pairing, WindowJoin};

use crate::expr::Expr;

/// Which rows pair up. A pair has the left row's columns, then the right row's.
#[derive(Clone, Debug)]
pub struct Condition {
    /// Expressions on the left rows that must equal `right_keys` on the right rows.
    pub left_keys: Vec<Expr>,
    pub right_keys: Vec<Expr>,
    /// What else must be true of a pair.
    pub rest: Option<Expr>,
    /// Whether a left row without a partner is paired with NULLs.
    pub keeps_left: bool,
    pub keeps_right: bool,
}

//! What all the expressions of one job share.

use crate::functions::WasmFunctions;

#[derive(Default)]
pub(crate) struct Scope {
    /// The size of all expressions so far.
    pub terms: usize,
    pub functions: WasmFunctions,
}

//! The operator graph G, its replicable part Grep, and the cuts through Grep.

mod grep;
mod op_set;

pub use grep::{Grep, GrepOp, GrepRole};
pub use op_set::{OpId, OpSet};

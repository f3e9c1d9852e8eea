//! The operator graph G, its replicable part Grep, and the cuts through Grep.

mod cuts;
mod grep;
mod lane;
mod min_cut;
mod op_set;
#[cfg(test)]
pub(crate) mod shapes;
mod table;

pub use cuts::{cuts, saturate};
pub use grep::{Grep, GrepOp, GrepRole};
pub use lane::{Lane, LaneId};
pub use min_cut::min_cut;
pub use op_set::{OpId, OpSet};
pub use table::{Preset, Query, Table, TableKey, TableKind};

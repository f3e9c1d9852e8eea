//! The operator graph G, its replicable part Grep, and the cuts through Grep.

mod grep;
mod lane;
mod op_set;
mod table;

pub use grep::{Grep, GrepOp, GrepRole};
pub use lane::{Lane, LaneId};
pub use op_set::{OpId, OpSet};
pub use table::{Preset, Query, Table, TableKey, TableKind};

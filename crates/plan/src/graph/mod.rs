//! The operator graph, its replicable part, and the cuts through that.

mod cuts;
mod demand;
mod explain;
mod fingerprint;
pub mod flink;
mod identity;
mod job;
mod lane;
pub mod lane_layout;
mod lane_time;
mod min_cut;
mod narrow;
mod node;
mod op_set;
pub mod options;
mod plan;
mod prune;
mod pushdown;
mod reach;
mod replicable;
mod row_key;
#[cfg(any(test, feature = "test-shapes"))]
pub mod shapes;
mod table;
pub mod target;
mod units;
mod unnest;

pub use cuts::{cuts, saturate};
pub use demand::TooManyOperators;
pub use explain::Explanation;
pub use fingerprint::table_key;
use fogline_base::hash::stable_hash;
pub use job::Job;
pub use lane::{Lane, LaneId};
pub use lane_time::LaneTime;
pub use min_cut::min_cut;
pub use node::{Node, Origin, Step};
pub use op_set::{OpId, OpSet};
pub use plan::Plan;
pub use reach::{Emission, Reach};
pub use replicable::{Replicable, ReplicableOp, ReplicableRole};
pub use table::{ColumnDefault, Preset, Query, Table, TableKey, TableKind};
pub use target::{Corrections, Escape, FileFormat, Target, TargetOptions, TargetRules};
pub use units::{Unit, Units};

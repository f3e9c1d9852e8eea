//! Expressions, aggregates and operators on columnar batches.
//!
//! This crate knows nothing of SQL text, sockets, clocks or tiers.

pub mod aggregate;
mod arrays;
mod batch;
mod clock;
mod digest;
mod due;
pub mod expr;
mod fill;
mod filter;
mod held;
pub mod join;
mod lazy;
mod merge;
mod nested;
mod operator;
mod order;
pub mod over;
mod panes;
mod partial;
mod project;
mod schema;
mod sessions;
mod union;
mod unnest;
mod value;
mod whole;
mod window;
mod zone;

pub use batch::Batch;
pub use clock::Clock;
pub use filter::Filter;
pub use held::Timed;
pub use lazy::LazyBatch;
pub use merge::merging;
pub use nested::Nested;
pub use operator::{Operator, OperatorError, Output, State};
pub use order::Direction;
pub use partial::{Partial, PartialInput};
pub use project::Project;
pub use schema::{Column, Schema, Type};
pub use union::Union;
pub use unnest::{Unnest, Unnesting};
pub use whole::WholeAggregate;
pub use window::{DAY, Window};
pub use zone::Zone;

//! Expressions, aggregates and operators on columnar batches.
//!
//! This crate knows nothing of SQL text, sockets, clocks or tiers.

pub mod aggregate;
mod arrays;
mod batch;
pub mod expr;
mod filter;
mod merge;
mod operator;
mod partial;
mod project;
mod schema;
mod window;

pub use batch::Batch;
pub use filter::Filter;
pub use merge::Merge;
pub use operator::{Operator, OperatorError, Output, State};
pub use partial::Partial;
pub use project::Project;
pub use schema::{Column, Schema, Type};
pub use window::Window;

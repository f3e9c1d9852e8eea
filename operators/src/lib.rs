//! Expressions, aggregates and operators on columnar batches.
//!
//! This crate knows nothing of SQL text, sockets, clocks or tiers.

mod batch;
mod schema;

pub use batch::Batch;
pub use schema::{Column, Schema, Type};

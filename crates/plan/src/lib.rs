//! A job as a graph of operators, and the engine that runs any part of it.

pub mod engine;
pub mod graph;

//! What several topics need.

pub mod answers;
pub mod shared;

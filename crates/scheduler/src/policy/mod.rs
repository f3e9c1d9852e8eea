//! The policies, one to a file, and the round that they work on.

pub mod adaptive;
pub mod backlog;
pub mod fixed;
mod margin;
mod payback;
pub mod quota;
pub mod rcs;
mod round;
pub mod soo;

pub use round::{Round, Site};

//! What nodes say to each other and keep on disk, and the state machines that decide it.

pub mod columns;
pub mod encoding;
pub mod status;

//! What nodes say to each other and keep on disk, and the state machines that decide it.
//!
//! `docs/protocol.md` gives the rules and the reason for each.

pub mod checkpoint;
pub mod cloud;
pub mod columns;
pub mod cores;
mod delta;
pub mod edge;
pub mod fog;
pub mod frame;
pub mod half;
pub mod job_change;
pub mod link;
pub mod loaded_job;
pub mod message;
mod meters;
pub mod packets;
pub mod progress;
pub mod sample;
pub mod shipped_job;
pub mod status;

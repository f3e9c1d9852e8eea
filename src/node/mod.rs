//! The tokio drivers of the three roles.

pub mod broker;
pub mod budget;
mod cgroup;
pub mod cloud;
pub mod cores;
pub mod descriptors;
pub mod edge;
pub mod fog;
pub mod host;
pub mod journal;
pub mod lab;
mod pipe;
mod process;
pub mod results;
pub mod sd_card;
mod targets;
pub mod upstream;

pub use process::{StopSignals, wall_time};

//! The tokio drivers of the three roles.

mod cgroup;
pub mod cloud;
pub mod edge;
pub mod fog;
pub mod host;
mod process;
mod upstream;

pub use process::StopSignals;

//! The tokio drivers of the three roles.

mod cgroup;
pub mod host;

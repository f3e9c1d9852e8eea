//! A node's HTTP port: `/metrics`, `/healthz`, `/api/v1` and the cloud's dashboard.
//!
//! The port has no state of its own. Each request asks the node for a snapshot, so the port
//! cannot disagree with the node, and a fog that has gone leaves no series behind.

mod api;
mod client;
mod dashboard;
mod download;
mod editor;
mod latest;
mod metrics;
mod preview;
mod process;
mod refusal;
mod relay;
mod result_files;
mod rows;
mod server;
mod standby;
#[cfg(test)]
mod tests;
mod views;

pub use api::{Request, TopicPin};
pub use client::{Client, ClientError};
pub use fogline_connectors::Token;
pub use latest::{LatestResults, Update};
pub use process::ProcessStatus;
pub use relay::pack;
pub use result_files::{CommitLock, QueryFiles};
pub use server::{CLOUD_ADDRESS, Options, serve_cloud, serve_node};
pub use standby::Standby;
pub use views::TopicHistory;

/// The `version` in every JSON answer. Adding a field does not change it.
pub const API_VERSION: u32 = 1;

//! A node's HTTP port: `/metrics`, `/healthz` and `/api/v1`.
//!
//! Nothing here has state of its own. Each request asks the node for a snapshot, so the port
//! cannot disagree with the node, and a fog that has gone leaves no series behind.

mod api;
mod client;
mod guard;
mod latest;
mod metrics;
mod process;
mod refusal;
mod relay;
mod server;
#[cfg(test)]
mod tests;
mod views;

pub use api::{Request, TopicPin};
pub use client::{Client, ClientError};
pub use guard::Token;
pub use latest::LatestResults;
pub use relay::pack;
pub use server::{CLOUD_ADDRESS, Options, ServeError, serve_cloud, serve_node};

/// The `version` in every JSON answer. Adding a field does not change it.
pub const API_VERSION: u32 = 1;

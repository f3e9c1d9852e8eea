//! Topics: brokers, the latency model, placement, and the control loop that joins them.

mod block;
pub mod broker;
pub mod channel;
mod config;
pub mod controller;
mod correction;
mod delivery;
pub mod experiment;
pub mod message;
pub mod model;
pub mod place;
mod prefixes;
pub mod profile;
pub mod status;
#[cfg(test)]
mod tests;

pub use block::{Block, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Packer};
pub use config::{BrokerSpec, Config, ConfigError, DEFAULT_K, MAX_TOPICS, Processing, TopicSpec};
pub use delivery::{Client, Continuity, Delivery, Form, Sequences, StreamId};

/// For what every message is looked up in. Its order is the same in each run, as the simulator needs.
type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// The precision of the timers of brokers and of their controller.
const TICK: std::time::Duration = std::time::Duration::from_millis(250);

/// What a fog's job leaves of its cores. Topics keep a part, so that they go on until something has moved.
pub fn cores_for_topics(cores: f64, job_cores: f64) -> f64 {
    (cores - job_cores).max(cores / 5.0)
}

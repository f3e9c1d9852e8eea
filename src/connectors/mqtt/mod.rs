//! MQTT 3.1.1, at QoS 1 in both directions.
//!
//! Each connection gets a fresh client. The library would otherwise carry packet ids over from the
//! last one, and forget unacknowledged messages when a broker has lost its session.

mod broker;
mod publisher;
mod source;
mod subscription;

pub use broker::MqttAccess;
pub use publisher::Publisher;
pub use source::{MqttInbox, Receipt};

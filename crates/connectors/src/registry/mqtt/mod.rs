//! MQTT 5, or 3.1.1 where the broker has no 5, at QoS 1 in both directions.
//!
//! The library only encodes and decodes packets. Its client hides what the guarantees rest on: packet
//! ids across connections, reason codes, and keep-alives while messages are not being read.

mod broker;
mod connection;
mod packet;
mod redelivery;
mod session;
mod sink;
mod source;
mod subscription;
mod template;
mod url;
mod window;

use crate::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[source::KIND],
    sinks: &[sink::KIND],
    secrets: Some(broker::SECRETS),
};

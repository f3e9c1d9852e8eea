//! Plain ZeroMQ sockets: PULL and SUB in, PUSH and PUB out. None of them acknowledges.

mod sinks;
mod sources;

use crate::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[sources::PULL, sources::SUB],
    sinks: &[sinks::PUB, sinks::PUSH],
    secrets: None,
};

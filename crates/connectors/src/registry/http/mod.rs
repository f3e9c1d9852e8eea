//! HTTP/1.1, with or without TLS.

mod client;
mod sink;
mod target;

use crate::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[],
    sinks: &[sink::KIND],
    secrets: Some(target::SECRETS),
};

//! HTTP/1.1, with or without TLS.

mod client;
mod sink;
mod source;
mod target;

use crate::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[source::KIND],
    sinks: &[sink::KIND],
    secrets: Some(target::SECRETS),
};

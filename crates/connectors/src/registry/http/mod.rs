//! HTTP.

mod source;

use crate::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[source::KIND],
    sinks: &[],
    secrets: None,
};

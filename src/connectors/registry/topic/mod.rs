//! The topics of the fogs' own brokers.

mod sink;
mod source;

use crate::connectors::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[source::KIND],
    sinks: &[sink::KIND],
    secrets: None,
};

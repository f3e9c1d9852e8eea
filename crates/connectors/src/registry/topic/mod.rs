//! The topics of the fogs' own brokers.

mod sink;
mod source;

use crate::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[source::KIND],
    sinks: &[sink::KIND],
    secrets: None,
};

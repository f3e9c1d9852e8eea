//! `connector = 'postgres'`: keeps a table in line with a query's results, exactly once.

mod commit;
mod copy;
mod server;
mod sink;
mod table;
mod url;

use crate::connector::Connector;

pub const CONNECTOR: Connector = Connector {
    sources: &[],
    sinks: &[sink::KIND],
    secrets: Some(server::SECRETS),
};

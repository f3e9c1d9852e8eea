//! Every connector. This list and each one's own folder are the only places that name it.

mod http;
mod mqtt;
mod postgres;
mod prometheus;
mod topic;
mod zeromq;

use super::connector::{Connector, SecretFlag, SecretRules, SinkKind, SourceKind};
use fogline_plan::graph::{Query, Target, TargetRules};

static CONNECTORS: &[Connector] = &[
    mqtt::CONNECTOR,
    zeromq::CONNECTOR,
    topic::CONNECTOR,
    http::CONNECTOR,
    prometheus::CONNECTOR,
    postgres::CONNECTOR,
];

/// Those of every live input.
pub(crate) fn schemes() -> impl Iterator<Item = &'static str> {
    sources().flat_map(|kind| kind.schemes).copied()
}

pub fn source(scheme: &str) -> Option<&'static SourceKind> {
    sources().find(|kind| kind.schemes.contains(&scheme))
}

/// `None` for a file, and for a connector that this build lacks.
pub fn sink(query: &Query) -> Option<&'static SinkKind> {
    let Target::Connector(name) = &query.target else {
        return None;
    };
    sinks().find(|kind| kind.rules.connector == name)
}

/// What the planner checks targets with.
pub fn target_rules() -> Vec<TargetRules> {
    sinks().map(|kind| kind.rules).collect()
}

pub fn secret_flags() -> impl Iterator<Item = &'static SecretFlag> {
    secret_rules().flat_map(|rules| rules.flags)
}

/// The scheme, host and port of `url`, if its connector takes secrets.
pub(super) fn origin(url: &str) -> Option<(String, &'static SecretRules)> {
    secret_rules().find_map(|rules| Some(((rules.origin)(url)?, rules)))
}

fn sources() -> impl Iterator<Item = &'static SourceKind> {
    CONNECTORS.iter().flat_map(|connector| connector.sources)
}

fn sinks() -> impl Iterator<Item = &'static SinkKind> {
    CONNECTORS.iter().flat_map(|connector| connector.sinks)
}

fn secret_rules() -> impl Iterator<Item = &'static SecretRules> {
    CONNECTORS.iter().flat_map(|connector| &connector.secrets)
}

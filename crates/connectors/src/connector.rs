//! What a connector declares, and what it is given to open a source or a sink.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::secrets::Secret;
use super::{Gauges, InputError, Secrets, Sink, Source, Token};
use fogline_plan::graph::{Query, TargetOptions, TargetRules};
use fogline_topics::Block;
use fogline_transport::Security;

/// All that the rest of Fogline knows of one kind of system.
pub struct Connector {
    pub sources: &'static [SourceKind],
    pub sinks: &'static [SinkKind],
    pub secrets: Option<SecretRules>,
}

/// A kind of `--input`.
pub struct SourceKind {
    pub schemes: &'static [&'static str],
    pub parse: fn(&str) -> Result<SourceAddress, String>,
    /// Finds what would keep those URLs from opening, without a socket.
    pub check: fn(&[&str], &Access) -> Result<Listens, InputError>,
    /// Opens one table's URLs that have the same connection. It waits for no peer.
    pub open: fn(&[&str], &Access, Option<Session>) -> OpenedSource,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceAddress {
    /// The URL without any password.
    pub shown: String,
    /// The same for URLs that one source reads together.
    pub connection: String,
}

/// A kind of target.
pub struct SinkKind {
    pub rules: TargetRules,
    /// Finds what would keep the sink from opening, without a socket.
    pub check: fn(&Query, &Access) -> Result<Listens, InputError>,
    /// It waits for no peer. `None` if the target is part of a node, and this process has none.
    pub open: fn(&Query, &Access) -> OpenedSink,
}

type OpenedSource = Result<Box<dyn Source>, InputError>;
type OpenedSink = Result<Option<Box<dyn Sink>>, InputError>;

/// The endpoint that a source or a sink would bind, if any.
pub type Listens = Option<String>;

/// What a connector reads from the operator's [`Secrets`].
pub struct SecretRules {
    /// `SCHEME://HOST:PORT` in one spelling, if the URL is this connector's.
    pub origin: fn(&str) -> Option<String>,
    /// Finds keys of one origin that do not go together.
    pub check: fn(&str, &Secret) -> Result<(), String>,
    /// Those that end in `-file` are paths.
    pub keys: &'static [&'static str],
    pub flags: &'static [SecretFlag],
}

/// A flag that stands for a key of the secrets file, and names a file.
#[derive(Debug)]
pub struct SecretFlag {
    pub name: &'static str,
    pub help: &'static str,
    pub key: &'static str,
    /// Whether it may serve hosts that the operator has not named.
    pub is_public: bool,
}

/// How an edge's source takes up where it left off.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    /// Unique to the edge and the input, so a sender can keep messages under it.
    pub name: &'a str,
    /// For a data directory that is older than such names, the one that it has used.
    pub former_name: Option<&'a str>,
    /// What [`Source::position`] gave for the last stored message. Empty at first.
    pub position: &'a [u8],
}

/// What a node knows and can reach, and a job cannot say.
#[derive(Clone, Default)]
pub struct Access {
    pub security: Security,
    pub secrets: Arc<Secrets>,
    /// What a client of an HTTP input must show.
    pub token: Option<Token>,
    /// Only in a cloud.
    pub brokers: Option<PublishToBrokers>,
    /// Those that the node's HTTP port serves. `None` where there is no port.
    pub gauges: Option<Gauges>,
    /// Whether sources only look: they keep no session, and leave each message with its sender if they can.
    pub is_peeking: bool,
}

/// Has a fog's broker publish messages to a topic. The answer tells whether it has them.
pub type PublishToBrokers = Arc<dyn Fn(&str, Vec<Block>) -> oneshot::Receiver<bool> + Send + Sync>;

impl SourceAddress {
    /// For a URL that holds no password and has a connection to itself.
    pub fn plain(url: &str) -> Result<Self, String> {
        Ok(SourceAddress {
            shown: url.into(),
            connection: url.into(),
        })
    }
}

/// Takes `SCHEME://HOST:PORT/PREFIX` apart into `tcp://HOST:PORT` and the prefix, which may be missing.
pub(crate) fn endpoint_and_prefix(url: &str) -> (String, &str) {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (address, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    (format!("tcp://{address}"), prefix)
}

/// The check for a source that connects to the endpoint of [`endpoint_and_prefix`].
pub fn check_dial(urls: &[&str], access: &Access) -> Result<Listens, InputError> {
    access
        .security
        .check_dial(&endpoint_and_prefix(urls[0]).0)?;
    Ok(None)
}

/// The option that says where a target is, which most connectors need.
pub const URL: &str = "url";

pub(crate) fn target_url(options: &TargetOptions) -> Result<&str, String> {
    let url = options.get(URL).ok_or("this connector needs a `url`")?;
    Ok(url)
}

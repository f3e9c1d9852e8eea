//! Why a socket could not be made.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error("`{0}` is not an endpoint such as tcp://127.0.0.1:7400")]
    Endpoint(String),
    #[error("cannot connect to {0}: name one host and one port")]
    Wildcard(String),
    #[error(
        "{0} is not a loopback address, so it needs --keys DIR (see `fogline init`), or --insecure"
    )]
    Unprotected(String),
    #[error("cannot use {}: {reason}", path.display())]
    Key { path: PathBuf, reason: String },
    #[error("cannot listen on {endpoint}: {reason}")]
    Bind { endpoint: String, reason: String },
    #[error("the socket has closed")]
    Closed,
}

impl TransportError {
    /// Whether the call or the config is at fault, rather than the machine.
    pub fn is_usage(&self) -> bool {
        !matches!(self, Self::Bind { .. } | Self::Closed)
    }

    pub(super) fn key(path: impl Into<PathBuf>, reason: impl ToString) -> Self {
        Self::Key {
            path: path.into(),
            reason: reason.to_string(),
        }
    }

    pub(super) fn bind(endpoint: &str, error: omq_tokio::Error) -> Self {
        let reason = match error {
            omq_tokio::Error::Io(error) if error.kind() == io::ErrorKind::AddrInUse => {
                "the address is already in use".to_owned()
            }
            other => other.to_string(),
        };
        let endpoint = endpoint.to_owned();
        Self::Bind { endpoint, reason }
    }
}

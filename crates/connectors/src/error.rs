//! Why an input cannot be read at all. A single bad row is not an error.

use std::fmt::Display;
use std::io;
use std::path::Path;

use fogline_store::StoreError;
use fogline_transport::TransportError;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    /// The call or the job does not fit the input.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Socket(TransportError),
    /// Only from [`Intake::open_presorted`](crate::Intake::open_presorted).
    #[error("the input is not in event-time order")]
    Unsorted,
    /// Only with [`IntakeOptions::is_strict`](crate::IntakeOptions::is_strict).
    #[error("{0}")]
    Rejected(String),
}

impl InputError {
    /// Whether the user has to change the call or the job.
    pub fn is_usage(&self) -> bool {
        matches!(self, InputError::Usage(_))
    }

    pub(super) fn opening(path: &Path, cause: io::Error) -> Self {
        InputError::Usage(format!("cannot open {}: {cause}", path.display()))
    }

    pub(super) fn reading(name: &str, cause: impl Display) -> Self {
        InputError::Failed(format!("cannot read {name}: {cause}"))
    }

    pub(super) fn writing(path: &Path, cause: impl Display) -> Self {
        InputError::Failed(format!("cannot write to {}: {cause}", path.display()))
    }
}

impl From<TransportError> for InputError {
    fn from(error: TransportError) -> Self {
        if error.is_usage() {
            InputError::Usage(error.to_string())
        } else {
            InputError::Socket(error)
        }
    }
}

impl From<StoreError> for InputError {
    fn from(error: StoreError) -> Self {
        InputError::Failed(error.to_string())
    }
}

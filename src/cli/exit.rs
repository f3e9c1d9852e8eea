//! Turns a subcommand's outcome into a message and an exit status.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use super::logging::Style;
use crate::node::cloud::ForeignCloud;
use crate::node::cloud::hand_off::HandOffError;
use crate::observe::ClientError;
use fogline_connectors::InputError;
use fogline_plan::graph::flink;
use fogline_protocol::status::CommandError;
use fogline_transport::TransportError;

/// A wrong call, job or config. Anywhere in an error's chain, it makes the exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

const USAGE_STATUS: u8 = 2;

pub(super) fn report(outcome: anyhow::Result<()>, style: &Style) -> ExitCode {
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    if let Some(error) = error.downcast_ref::<clap::Error>() {
        error.exit();
    }
    // `fogline run | head` has done what was asked of it.
    let io_kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if io_kind == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message = format!("{error:#}");
    // A rendered SQL error brings its own heading.
    let message = message.strip_prefix("error: ").unwrap_or(&message);
    // With stderr closed, the status is the only report left.
    let _ = writeln!(io::stderr(), "{}", style.fatal_error(message.trim_end()));
    if error.is::<Usage>() || error.chain().any(is_usage) {
        ExitCode::from(USAGE_STATUS)
    } else {
        ExitCode::FAILURE
    }
}

fn is_usage(cause: &(dyn Error + 'static)) -> bool {
    cause.is::<Usage>()
        || cause.is::<CommandError>()
        || cause.is::<flink::Refusal>()
        || matches!(
            cause.downcast_ref(),
            Some(HandOffError::Occupied(_) | HandOffError::Missing(_))
        )
        || cause.is::<ForeignCloud>()
        || cause.downcast_ref().is_some_and(InputError::is_usage)
        || cause.downcast_ref().is_some_and(TransportError::is_usage)
        || cause.downcast_ref().is_some_and(ClientError::is_usage)
}

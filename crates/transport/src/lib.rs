//! ZeroMQ sockets, and the only module that knows which library makes them.
//!
//! A socket delivers in order while its connection lasts, and promises nothing across connections.
//! Numbering, replay, liveness and credit belong to `protocol`.

mod blocking;
mod connection;
mod dial;
mod dialer;
mod error;
mod gate;
mod grant;
mod handshakes;
mod inlets;
pub mod keys;
mod limits;
mod listener;
mod outlets;
mod port;
mod route;
mod security;
mod send_queue;
mod task;
#[cfg(test)]
mod tests;
pub mod topic;
mod zmtp;

pub use blocking::Push;
pub use dialer::{DialEvent, DialFailure, Dialer};
pub use error::TransportError;
pub use grant::{Grant, Role};
pub use inlets::{Pull, Sub};
pub use limits::{MAX_FRAME_BYTES, MAX_INPUT_BYTES, MAX_PEERS, SPARE_DESCRIPTORS};
pub use listener::{Event, Listener};
pub use outlets::{PubOutlet, PushOutlet};
pub use security::{CLOUD, Purpose, Security};

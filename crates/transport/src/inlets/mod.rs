//! PULL and SUB for code that runs on an ordinary thread. Each has an I/O thread of its own.
//!
//! The library's sockets discard what they have read when a connection breaks, and hold messages
//! where a reader that does not wait cannot get them. So these use only its handshake, framing and
//! CURVE.

mod pull;
mod receive_queue;
mod sub;
#[cfg(test)]
mod tests;

pub use pull::Pull;
pub use sub::Sub;

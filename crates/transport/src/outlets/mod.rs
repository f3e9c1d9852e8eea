//! PUB and PUSH for results.
//!
//! The library's sockets cannot tell when a message has been written, nor which subscriber has
//! stalled. So these use only its handshake, framing and CURVE.

mod publish;
mod push;
#[cfg(test)]
mod tests;

pub use publish::PubOutlet;
pub use push::PushOutlet;

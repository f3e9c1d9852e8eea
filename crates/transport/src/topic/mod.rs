//! The sockets between a broker and its clients.
//!
//! They look like ZeroMQ's XSUB and XPUB, and use the library's handshake, framing and CURVE. The
//! queues are ours: the library's count messages rather than bytes, drop without saying for whom,
//! and cannot hold back one publisher alone.

mod client;
mod format;
mod heartbeat_search;
mod publishers;
mod sorter;
mod subscribers;
#[cfg(test)]
mod tests;

pub use client::{Publisher, Subscriber};
pub use publishers::{PublishPort, PublishedMessages};
pub use subscribers::{QueueLimits, SubscribePort, Subscription};

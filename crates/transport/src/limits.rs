//! A bound on everything that a peer can make a socket hold.

use std::time::Duration;

use omq_tokio::{KeepAlive, Options, ReconnectPolicy, SocketType};

use super::zmtp::Profile;
use fogline_topics::MAX_MESSAGE_BYTES;

/// The largest message between nodes. The protocol sends anything larger in pieces.
pub const MAX_FRAME_BYTES: usize = 64_000;
/// The largest message of rows that an edge takes from a publisher.
pub const MAX_INPUT_BYTES: usize = 8_000_000;
/// Clients of one port. With the pending handshakes, they fit the usual 1,024 descriptors.
pub const MAX_PEERS: usize = 512;
/// A listener takes this many connections more than its owner does, who can then tell them why not.
pub(super) const SPARE_PEERS: usize = 256;
/// What a listener may hold besides one descriptor for each peer that its owner takes.
pub const SPARE_DESCRIPTORS: usize = SPARE_PEERS + MAX_PENDING_HANDSHAKES;

pub(super) const MAX_PENDING_HANDSHAKES: usize = 128;
/// As the library has it for its own sockets.
pub(super) const MAX_PENDING_FROM_HOST: usize = 16;
/// From one subscriber.
pub(super) const MAX_SUBSCRIPTIONS: usize = 10_000;
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The library counts its own bookkeeping for each frame towards a message's size.
const BOOKKEEPING_BYTES: usize = 256;

/// How long closing a link waits for its last messages to leave.
pub(super) const LINGER: Duration = Duration::from_millis(500);
/// How soon a change to the keys directory takes effect.
pub(super) const KEY_CHECK_INTERVAL: Duration = Duration::from_millis(500);
pub(super) const FIRST_RETRY: Duration = Duration::from_millis(50);
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// Finds a peer that vanished without closing, on a connection that only listens.
pub(super) const KEEP_ALIVE: KeepAlive = KeepAlive::Enabled {
    idle: Duration::from_secs(60),
    intvl: Duration::from_secs(15),
    cnt: 4,
};

/// Links have their own heartbeats, and a carrier bills for probes. So these are only for a peer
/// that vanished before it had a link, or after it was refused one.
const LINK_KEEP_ALIVE: KeepAlive = KeepAlive::Enabled {
    idle: Duration::from_secs(2 * 3_600),
    intvl: Duration::from_secs(15),
    cnt: 4,
};

/// For the sockets between nodes.
pub(super) fn link() -> Options {
    Options {
        send_hwm: 2048,
        recv_hwm: 256,
        tcp_keepalive: LINK_KEEP_ALIVE,
        // A link that gives up on its peer says so. If the peer has vanished, that frame is never
        // acknowledged, and this frees the descriptor.
        tcp_user_timeout: Some(Duration::from_secs(60)),
        ..bounded(MAX_FRAME_BYTES)
    }
}

/// For rows from publishers, which may be held back for any length of time.
pub(super) fn input() -> Options {
    Options {
        send_hwm: 32,
        recv_hwm: 32,
        ..bounded(MAX_INPUT_BYTES)
    }
}

/// For a broker and its clients.
pub(super) fn topic(kind: SocketType) -> Profile {
    // The largest message, at the end of a full block.
    let max_bytes = MAX_MESSAGE_BYTES + 100_000;
    Profile { kind, max_bytes }
}

/// For a socket that takes rows from publishers.
pub(super) fn inlet(kind: SocketType) -> Profile {
    let max_bytes = MAX_INPUT_BYTES + BOOKKEEPING_BYTES;
    Profile { kind, max_bytes }
}

/// For a socket that sends results, and hears only heartbeats and subscriptions.
pub(super) fn outlet(kind: SocketType) -> Profile {
    let max_bytes = MAX_FRAME_BYTES;
    Profile { kind, max_bytes }
}

fn bounded(message_bytes: usize) -> Options {
    Options {
        max_message_size: Some(message_bytes + BOOKKEEPING_BYTES),
        max_pending_handshakes: MAX_PENDING_HANDSHAKES,
        handshake_timeout: Some(HANDSHAKE_TIMEOUT),
        reconnect: ReconnectPolicy::Exponential {
            min: FIRST_RETRY,
            max: LONGEST_RETRY,
        },
        tcp_keepalive: KEEP_ALIVE,
        ..Options::default()
    }
}

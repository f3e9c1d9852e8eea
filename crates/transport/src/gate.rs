//! Watches over a listening socket: evicts peers that lost their key or are one too many.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use omq_tokio::{
    DisconnectReason, MonitorEvent, MonitorRecvError, MonitorStream, Options, PeerInfo, Socket,
    SocketType,
};
use tokio::time::{Instant, MissedTickBehavior};

use super::limits::KEY_CHECK_INTERVAL;
use super::security::Authorization;
use super::task::Task;
use super::{Security, TransportError};

/// A listening socket with its gate running.
pub(super) struct Bound {
    pub socket: Socket,
    /// With the port that the system chose, if it was asked to.
    pub endpoint: String,
    pub gate: Task,
}

pub(super) async fn bind(
    kind: SocketType,
    options: Options,
    endpoint: &str,
    security: &Security,
    max_peers: usize,
) -> Result<Bound, TransportError> {
    let address = security.endpoint(endpoint)?;
    let socket = Socket::new(kind, security.server(options));
    let monitor = socket.monitor();
    let bound = socket.bind(address).await;
    let bound = bound.map_err(|error| TransportError::bind(endpoint, error))?;
    let gate = Gate {
        socket: socket.clone(),
        security: security.clone(),
        max_peers,
        peers: BTreeSet::new(),
        quiet_until: Instant::now(),
        unlogged: 0,
    };
    Ok(Bound {
        socket,
        endpoint: bound.to_string(),
        gate: Task(tokio::spawn(gate.run(monitor))),
    })
}

struct Gate {
    socket: Socket,
    security: Security,
    max_peers: usize,
    /// Kept from event to event, so that a handshake costs the same however many there are.
    peers: BTreeSet<u64>,
    quiet_until: Instant,
    unlogged: u64,
}

impl Gate {
    async fn run(mut self, mut monitor: MonitorStream) {
        let mut checks = tokio::time::interval(KEY_CHECK_INTERVAL);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = checks.tick() => {
                    self.security.refresh_accepted();
                    self.evict().await;
                }
                event = monitor.recv() => match event {
                    Ok(event) => self.notice(event).await,
                    Err(MonitorRecvError::Lagged(_)) => self.evict().await,
                    Err(_) => return,
                },
            }
        }
    }

    async fn notice(&mut self, event: MonitorEvent) {
        if let MonitorEvent::Disconnected { peer, .. } = &event {
            self.peers.remove(&peer.connection_id);
        }
        match event {
            MonitorEvent::HandshakeSucceeded { peer, .. } => self.judge(&peer).await,
            MonitorEvent::HandshakeFailed {
                peer_ident, reason, ..
            } => self.log(peer_ident, &reason),
            MonitorEvent::Disconnected {
                peer,
                reason: DisconnectReason::Error(reason),
                ..
            } if !reason.starts_with("io error") => self.log(address(&peer), &reason),
            _ => {}
        }
    }

    async fn evict(&mut self) {
        let connections = self.socket.connections().await.unwrap_or_default();
        let mut peers: Vec<_> = connections.into_iter().flat_map(|c| c.peer_info).collect();
        // Those already at work first, so that a crowd cannot push them out.
        let known = std::mem::take(&mut self.peers);
        peers.sort_by_key(|peer| (!known.contains(&peer.connection_id), peer.connection_id));
        for peer in peers {
            self.judge(&peer).await;
        }
    }

    async fn judge(&mut self, peer: &PeerInfo) {
        let (id, limit) = (peer.connection_id, self.max_peers);
        if self.security.authorization(peer) == Authorization::Revoked {
            self.log(address(peer), "its key has been removed");
        } else if self.peers.len() >= limit && !self.peers.contains(&id) {
            let reason = format!("the limit of {limit} connections is reached");
            self.log(address(peer), &reason);
        } else {
            self.peers.insert(id);
            return;
        }
        // This fails only if the peer has left by itself.
        let _ = self.socket.disconnect_peer(id).await;
    }

    /// At most one line a second, or a stranger could fill the disk with them.
    fn log(&mut self, peer: impl Display, reason: &str) {
        let now = Instant::now();
        if now < self.quiet_until {
            self.unlogged += 1;
            return;
        }
        self.quiet_until = now + Duration::from_secs(1);
        let reason = reason.escape_debug();
        match std::mem::take(&mut self.unlogged) {
            0 => tracing::warn!("turned away {peer}: {reason}"),
            more => tracing::warn!("turned away {peer}: {reason} (and {more} not logged)"),
        }
    }
}

fn address(peer: &PeerInfo) -> String {
    let address = peer.peer_address;
    address.map_or_else(|| "a peer".to_owned(), |address| address.to_string())
}

//! The ROUTER end of a link, which many peers dial.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{Identity, Message, Socket, SocketType};
use tokio::sync::oneshot;

use super::security::Authorization;
use super::task::Task;
use super::{Security, TransportError, gate, limits};

/// A search for leavers looks at every peer. Each makes it wait this much longer, so that a crowd
/// that comes or goes shares a few searches.
const SEARCH_DELAY: Duration = Duration::from_micros(50);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Message {
        /// One number for each connection, never reused.
        peer: u64,
        /// The name that the peer's key is filed under; `None` if keys are not in use.
        name: Option<Arc<str>>,
        bytes: Bytes,
    },
    /// A peer that had sent something is no longer connected.
    Gone { peer: u64 },
}

pub struct Listener {
    socket: Socket,
    endpoint: String,
    security: Security,
    peers: BTreeMap<u64, Peer>,
    /// Disconnected, but reported only once their last messages have been.
    leaving: BTreeSet<u64>,
    /// The state of the socket's connections that `peers` was last compared with.
    checked: Option<u64>,
    /// On a task of its own, so that it outlives a cancelled wait.
    search: Option<(oneshot::Receiver<Vec<u64>>, Task)>,
    _gate: Task,
}

struct Peer {
    route: Bytes,
    name: Option<Arc<str>>,
}

impl Listener {
    /// Its owner takes at most `max_peers`. Some more are let in, to be told so.
    pub async fn bind(
        endpoint: &str,
        security: &Security,
        max_peers: usize,
    ) -> Result<Self, TransportError> {
        let (options, limit) = (
            limits::link(),
            max_peers.saturating_add(limits::SPARE_PEERS),
        );
        let bound = gate::bind(SocketType::Router, options, endpoint, security, limit).await?;
        Ok(Self {
            socket: bound.socket,
            endpoint: bound.endpoint,
            security: security.clone(),
            peers: BTreeMap::new(),
            leaving: BTreeSet::new(),
            checked: None,
            search: None,
            _gate: bound.gate,
        })
    }

    /// Where it listens, with the port that the system chose if it was given port 0.
    pub fn endpoint(&self) -> String {
        self.endpoint.clone()
    }

    /// Waits for the next event. Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> Event {
        loop {
            if let Some(event) = self.try_recv() {
                return event;
            }
            let generation = self.socket.connections_generation();
            if self.search.is_none() && self.checked.replace(generation) != Some(generation) {
                self.search_for_leavers();
            }
            let is_searching = self.search.is_some();
            let leavers = async { (&mut self.search.as_mut()?.0).await.ok() };
            tokio::select! {
                Ok(message) = self.socket.recv() => {
                    if let Some(event) = self.admit(message) {
                        return event;
                    }
                }
                leavers = leavers, if is_searching => {
                    self.search = None;
                    self.leaving.extend(leavers.unwrap_or_default());
                }
                Ok(_) = self.socket.connections_changed(generation), if !is_searching => {}
                // The socket closes before its owner only as the runtime shuts down.
                else => std::future::pending().await,
            }
        }
    }

    pub fn try_recv(&mut self) -> Option<Event> {
        while let Ok(message) = self.socket.try_recv() {
            if let Some(event) = self.admit(message) {
                return Some(event);
            }
        }
        let peer = self.leaving.pop_first()?;
        self.peers.remove(&peer);
        Some(Event::Gone { peer })
    }

    /// Never waits: a message for a peer that is gone or stalled is dropped.
    pub fn send(&mut self, peer: u64, bytes: Bytes) {
        if let Some(peer) = self.peers.get(&peer) {
            let _ = self.socket.try_send_to(&peer.route, Message::single(bytes));
        }
    }

    /// Gives queued messages a moment to leave.
    pub async fn close(self) {
        let _ = self.socket.close_with_linger(Some(limits::LINGER)).await;
    }

    fn admit(&mut self, mut message: Message) -> Option<Event> {
        let sender: Identity = message.pop_identity()?;
        let bytes = message.into_bytes().ok()?;
        let Authorization::Admitted(name) = self.security.authorization(sender.peer_info()) else {
            return None;
        };
        let peer = sender.peer_info().connection_id;
        let known = self.peers.entry(peer).or_insert_with(|| {
            // It may have come and gone since the last comparison.
            self.checked = None;
            Peer {
                route: sender.to_bytes(),
                name: name.clone(),
            }
        });
        // Renaming a key's file takes the old name away from its holder.
        (known.name == name).then_some(Event::Message { peer, name, bytes })
    }

    fn search_for_leavers(&mut self) {
        let (socket, mut known) = (
            self.socket.clone(),
            Vec::from_iter(self.peers.keys().copied()),
        );
        let (found, leavers) = oneshot::channel();
        let search = async move {
            tokio::time::sleep(SEARCH_DELAY * known.len() as u32).await;
            let connections = socket.connections().await.unwrap_or_default();
            let connected: BTreeSet<_> = connections.iter().map(|c| c.connection_id).collect();
            known.retain(|peer| !connected.contains(peer));
            let _ = found.send(known);
        };
        self.search = Some((leavers, Task(tokio::spawn(search))));
    }
}

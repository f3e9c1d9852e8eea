//! Connections that delay, lose and swallow messages, but like TCP never reorder them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use fogline_protocol::link::PeerId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Cloud,
    Fog(usize),
    Edge(usize),
}

/// A frame, or `None` when the other end has closed the connection.
pub type Packet = Option<Bytes>;

struct Connection {
    dialer: Node,
    listener: Node,
    /// Towards the listener, and towards the dialer.
    queues: [VecDeque<(Duration, Packet)>; 2],
    /// A connection to a machine that lost power, or through a NAT that forgot it.
    swallows: bool,
}

pub struct Network {
    rng: Rng,
    connections: BTreeMap<PeerId, Connection>,
    current: BTreeMap<Node, PeerId>,
    next_id: PeerId,
    pub loss: f64,
    /// Dialers that can reach nobody.
    pub partitioned: BTreeSet<Node>,
    pub lost: u64,
    pub swallowed: u64,
}

impl Network {
    pub fn new(rng: Rng) -> Self {
        Network {
            rng,
            connections: BTreeMap::new(),
            current: BTreeMap::new(),
            next_id: 0,
            loss: 0.0,
            partitioned: BTreeSet::new(),
            lost: 0,
            swallowed: 0,
        }
    }

    pub fn dial(&mut self, now: Duration, dialer: Node, listener: Node) {
        if let Some(old) = self.current.insert(dialer, self.next_id) {
            self.send(now, old, dialer, None);
        }
        let connection = Connection {
            dialer,
            listener,
            queues: Default::default(),
            swallows: false,
        };
        self.connections.insert(self.next_id, connection);
        self.next_id += 1;
    }

    pub fn send_up(&mut self, now: Duration, dialer: Node, frame: Bytes) {
        if let Some(&id) = self.current.get(&dialer) {
            self.send(now, id, dialer, Some(frame));
        }
    }

    pub fn send(&mut self, now: Duration, id: PeerId, from: Node, packet: Packet) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        if connection.swallows || self.partitioned.contains(&connection.dialer) {
            self.swallowed += 1;
        } else if self.rng.f64() < self.loss {
            self.lost += 1;
        } else {
            let delay = Duration::from_millis(self.rng.u64(0..40));
            connection.queues[usize::from(from == connection.listener)]
                .push_back((now + delay, packet));
        }
    }

    /// A killed process has its connections closed by the kernel. A dead machine says nothing.
    pub fn remove(&mut self, now: Duration, node: Node, closes: bool) {
        let ends = self
            .connections
            .iter()
            .filter(|(_, c)| c.dialer == node || c.listener == node);
        for id in ends.map(|(&id, _)| id).collect::<Vec<_>>() {
            if closes {
                self.send(now, id, node, None);
            }
            let connection = self.connections.get_mut(&id).unwrap();
            connection.swallows = true;
            connection.queues[usize::from(node == connection.dialer)].clear();
        }
        self.current.remove(&node);
    }

    /// The dialer's connection stays open and carries nothing more. A new one works.
    pub fn swallow(&mut self, dialer: Node) {
        if let Some(connection) = self
            .current
            .get(&dialer)
            .and_then(|id| self.connections.get_mut(id))
        {
            connection.swallows = true;
        }
    }

    /// What has arrived for `node` as a listener.
    pub fn accept(&mut self, now: Duration, node: Node) -> Vec<(PeerId, Packet)> {
        let mut arrived = Vec::new();
        self.connections.retain(|&id, connection| {
            if connection.listener == node {
                arrived.extend(due(&mut connection.queues[0], now).map(|packet| (id, packet)));
            }
            self.current.get(&connection.dialer) == Some(&id) || !connection.queues[0].is_empty()
        });
        arrived
    }

    /// What has arrived for `node` as a dialer.
    pub fn receive(&mut self, now: Duration, node: Node) -> Vec<Packet> {
        let connection = self
            .current
            .get(&node)
            .and_then(|id| self.connections.get_mut(id));
        connection.map_or(Vec::new(), |connection| {
            due(&mut connection.queues[1], now).collect()
        })
    }
}

fn due(queue: &mut VecDeque<(Duration, Packet)>, now: Duration) -> impl Iterator<Item = Packet> {
    std::iter::from_fn(move || {
        queue
            .pop_front_if(|(at, _)| *at <= now)
            .map(|(_, packet)| packet)
    })
}

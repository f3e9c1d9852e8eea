//! Connections that delay, lose and swallow messages, but like TCP never reorder them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use fogline_protocol::link::PeerId;
use fogline_protocol::packets::Packets;

use crate::nodes::FRAMING;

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
    /// By dialer, what its connections have carried up and down, with headers and acknowledgements.
    pub bytes: BTreeMap<Node, [u64; 2]>,
    /// The bytes a second that some dialers' links carry each way.
    pub rates: BTreeMap<Node, f64>,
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
            bytes: BTreeMap::new(),
            rates: BTreeMap::new(),
        }
    }

    pub fn hang_up(&mut self, now: Duration, dialer: Node) {
        if let Some(old) = self.current.remove(&dialer) {
            self.send(now, old, dialer, None);
        }
    }

    pub fn dial(&mut self, now: Duration, dialer: Node, listener: Node) {
        self.hang_up(now, dialer);
        self.current.insert(dialer, self.next_id);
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
            let way = usize::from(from == connection.listener);
            let packets = Packets::of(packet.as_ref().map_or(0, Bytes::len), FRAMING);
            let bytes = self.bytes.entry(connection.dialer).or_default();
            bytes[way] += packets.bytes();
            bytes[1 - way] += packets.billed() - packets.bytes();
            let mut arrival = now + Duration::from_millis(self.rng.u64(0..40));
            if let Some(rate) = self.rates.get(&connection.dialer) {
                let before = connection.queues[way]
                    .back()
                    .map_or(now, |(at, _)| now.max(*at));
                arrival = before + Duration::from_secs_f64(packets.bytes() as f64 / rate);
            }
            connection.queues[way].push_back((arrival, packet));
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

//! The cloud's side of topics: it keeps the table, relays between brokers, and moves topics.
//!
//! A restarted cloud restores the table from its [`PlacementSnapshot`]. One that has none takes it
//! back from the first broker to return.

mod assignments;
mod brokers;
mod control;
mod snapshot;
mod summary;
mod watch;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;

use self::assignments::ListedTopic;
use self::brokers::{Connection, KnownBroker};
pub use self::snapshot::PlacementSnapshot;
use super::channel::{CLOUD, Packet};
use super::message::{Down, Session, Up};
use super::model::Models;
use super::status::MoveSummary;
use super::{Block, Config};

const PERIOD: Duration = Duration::from_secs(1);

/// Results on their way to a broker.
pub struct Publication {
    peer: u64,
    connection: u64,
    mark: u64,
}

pub struct TopicController {
    k: usize,
    models: Models,
    link_timeout: Duration,
    rng: fastrand::Rng,
    connections: BTreeMap<u64, Connection>,
    brokers: BTreeMap<Session, KnownBroker>,
    topics: Vec<ListedTopic>,
    /// The table has changed since it was last sent.
    is_stale: bool,
    /// Until a broker has said hello, none is given up for lost: its topics have nowhere to go.
    is_greeted: bool,
    ticked: Duration,
    decided: Duration,
    /// When a topic last moved or missed its target.
    disturbed: Duration,
    /// The broker that publishes the job's results. Keeping to one keeps their order.
    outlet: Option<Session>,
    frames: Vec<(u64, Bytes)>,
    /// Bytes from each fog since they were last taken.
    uplink_bytes: BTreeMap<String, u64>,
    decisions: VecDeque<MoveSummary>,
    moves: u64,
    restarts: u64,
    relayed_bytes: u64,
}

impl TopicController {
    pub fn new(config: Config, models: Models, link_timeout: Duration, seed: u64) -> Self {
        TopicController {
            k: config.k,
            models,
            // Brokers report once a period, however short the timeout of other links.
            link_timeout: link_timeout.max(3 * PERIOD),
            rng: fastrand::Rng::with_seed(seed),
            connections: BTreeMap::new(),
            brokers: BTreeMap::new(),
            topics: config.topics.into_iter().map(ListedTopic::new).collect(),
            is_stale: true,
            is_greeted: false,
            ticked: Duration::ZERO,
            decided: Duration::ZERO,
            disturbed: Duration::ZERO,
            outlet: None,
            frames: Vec::new(),
            uplink_bytes: BTreeMap::new(),
            decisions: VecDeque::new(),
            moves: 0,
            restarts: 0,
            relayed_bytes: 0,
        }
    }

    /// `key_name` is the name that the sender's key is filed under, if keys are in use.
    pub fn handle_frame(
        &mut self,
        now: Duration,
        peer: u64,
        key_name: Option<&str>,
        frame: Bytes,
        framing: u64,
    ) {
        let Ok(packet) = Packet::decode(&frame) else {
            return;
        };
        let bytes = frame.len() as u64 + framing;
        if packet.to == CLOUD {
            self.hear(now, peer, key_name, packet);
        } else if self
            .brokers
            .get(&packet.from)
            .is_some_and(|record| record.peer == Some(peer))
            && let Some(to) = self.brokers.get(&packet.to).and_then(|record| record.peer)
        {
            self.relayed_bytes += bytes;
            self.frames.push((to, frame));
        }
        if let Some(record) = self
            .session_of(peer)
            .and_then(|session| self.brokers.get_mut(&session))
        {
            record.silence = Duration::ZERO;
            *self
                .uplink_bytes
                .entry(record.member.name.clone())
                .or_default() += bytes;
        }
    }

    fn hear(&mut self, now: Duration, peer: u64, key_name: Option<&str>, packet: Packet) {
        let connection = self.connections.entry(peer).or_default();
        if connection.id != packet.from {
            *connection = Connection {
                id: packet.from,
                ..Connection::default()
            };
        }
        connection.channel.receive(now, packet);
        let messages: Vec<Up> = std::iter::from_fn(|| connection.channel.next_message())
            .flatten()
            .collect();
        for message in messages {
            match (message, self.session_of(peer)) {
                (Up::Hello { member, known }, _)
                    if key_name.is_none_or(|name| name == member.name) =>
                {
                    self.greet(now, peer, member, known);
                }
                (Up::Holding(assignment), Some(from)) => {
                    self.confirm(from, assignment.stream, assignment.epoch)
                }
                (Up::Report(report), Some(from)) => self.take_report(now, from, report),
                (Up::Leaving, Some(from)) => self.let_leave(from),
                _ => {}
            }
        }
        self.assign_topics(now);
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self, _now: Duration) -> Duration {
        self.ticked + crate::TICK
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        self.check_brokers(now);
        self.assign_topics(now);
        if now - self.decided >= PERIOD {
            self.decided = now;
            self.control(now);
        }
    }

    /// Has a broker publish results of the job. `None` if there is no broker.
    pub fn publish(&mut self, topic: &Bytes, blocks: Vec<Block>) -> Option<Publication> {
        let is_usable = |record: &KnownBroker| record.peer.is_some() && !record.is_leaving;
        if !self
            .outlet
            .and_then(|session| self.brokers.get(&session))
            .is_some_and(is_usable)
        {
            self.outlet = self
                .brokers
                .iter()
                .find(|(_, record)| is_usable(record))
                .map(|(&session, _)| session);
        }
        let peer = self.brokers.get(&self.outlet?)?.peer?;
        let outlet = self.connections.get_mut(&peer)?;
        for block in blocks {
            let topic = topic.clone();
            outlet.channel.send(&Down::Publish { topic, block });
        }
        Some(Publication {
            peer,
            connection: outlet.id,
            mark: outlet.channel.mark(),
        })
    }

    /// Whether the broker has those results. `None` if its connection has closed, so that it never will.
    pub fn has_arrived(&self, publication: &Publication) -> Option<bool> {
        let outlet = self.connections.get(&publication.peer);
        let outlet = outlet.filter(|outlet| outlet.id == publication.connection)?;
        Some(outlet.channel.has_reached(publication.mark))
    }

    /// Frames to send, each with its connection.
    pub fn poll_effects(&mut self, now: Duration) -> Vec<(u64, Bytes)> {
        self.announce();
        for (&peer, connection) in &mut self.connections {
            while let Some(frame) = connection.channel.next_frame(now, CLOUD, connection.id) {
                self.frames.push((peer, frame));
            }
        }
        std::mem::take(&mut self.frames)
    }

    /// What each fog's broker has sent since the last call, which counts towards B.
    pub fn poll_uplink_bytes(&mut self) -> BTreeMap<String, u64> {
        std::mem::take(&mut self.uplink_bytes)
    }
}

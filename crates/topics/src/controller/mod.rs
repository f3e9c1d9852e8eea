//! The cloud's side of topics: it keeps the table, relays between brokers, and moves topics.
//!
//! A restarted cloud restores the table from its [`PlacementSnapshot`]. One that has none takes it
//! back from the first broker to return.

mod assignments;
mod brokers;
mod control;
mod feedback;
mod headroom;
mod history;
mod miss;
mod rate;
mod snapshot;
mod summary;
mod watch;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use self::assignments::ListedTopic;
use self::brokers::{Connection, KnownBroker};
use self::headroom::Headroom;
pub use self::history::LatencyPast;
pub use self::snapshot::PlacementSnapshot;
use super::channel::Packet;
use super::message::{Down, LinkEvent, Session, TopicFrame, Up};
use super::model::Models;
use super::status::MoveSummary;
use super::{Block, Config, StreamId};
use fogline_base::encoding;

const PERIOD: Duration = Duration::from_secs(1);

/// Results on their way to a broker.
pub struct Publication {
    peer: u64,
    /// The numbers of its blocks.
    blocks: Range<u64>,
}

pub struct TopicController {
    k: usize,
    models: Models,
    link_timeout: Duration,
    rng: fastrand::Rng,
    connections: BTreeMap<u64, Connection>,
    brokers: BTreeMap<Session, KnownBroker>,
    topics: Vec<ListedTopic>,
    /// The index of each topic that has a stream.
    streams: BTreeMap<StreamId, usize>,
    /// Brokers that have gained or lost a topic, so that what was measured there no longer holds.
    unsettled: BTreeSet<Session>,
    /// The table has changed since it was last sent.
    is_stale: bool,
    /// Some broker may be due a table although it has not changed.
    is_table_owed: bool,
    /// Until a broker has said hello, none is given up for lost: its topics have nowhere to go.
    is_greeted: bool,
    ticked: Duration,
    decided: Duration,
    headroom: Headroom,
    /// When it next looks for a broker to free.
    next_consolidation: Duration,
    /// When a crowded broker may next be evened out.
    next_shedding: Duration,
    /// The broker that publishes the job's results. Keeping to one keeps their order.
    outlet: Option<Session>,
    frames: Vec<(u64, TopicFrame)>,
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
            // A restarted cloud waits this long for its brokers, whose fogs may be backing off.
            link_timeout: link_timeout.max(3 * PERIOD),
            rng: fastrand::Rng::with_seed(seed),
            connections: BTreeMap::new(),
            brokers: BTreeMap::new(),
            topics: config.topics.into_iter().map(ListedTopic::new).collect(),
            streams: BTreeMap::new(),
            unsettled: BTreeSet::new(),
            is_stale: true,
            is_table_owed: false,
            is_greeted: false,
            ticked: Duration::ZERO,
            decided: Duration::ZERO,
            headroom: Headroom::default(),
            next_consolidation: Duration::ZERO,
            next_shedding: Duration::ZERO,
            outlet: None,
            frames: Vec::new(),
            decisions: VecDeque::new(),
            moves: 0,
            restarts: 0,
            relayed_bytes: 0,
        }
    }

    /// `peer` is the number of a link, and is never used for another.
    pub fn handle_link(&mut self, now: Duration, peer: u64, event: LinkEvent) {
        match event {
            LinkEvent::Joined(name) => drop(self.connections.insert(peer, Connection::new(name))),
            LinkEvent::Delay(delay) => {
                (self.connections.entry(peer)).and_modify(|connection| connection.delay = delay);
            }
            LinkEvent::Frame(TopicFrame::Relayed(frame)) => self.relay(peer, frame),
            LinkEvent::Frame(TopicFrame::Control(bytes)) => {
                if let Ok(message) = encoding::decode(&bytes) {
                    self.hear(now, peer, message);
                }
            }
            LinkEvent::Closed => self.close(peer, false),
            LinkEvent::Gone => self.close(peer, true),
        }
    }

    fn relay(&mut self, peer: u64, frame: Bytes) {
        if let Ok(packet) = Packet::decode(&frame)
            && self.session_of(peer) == Some(packet.from)
            && let Some(to) = self.brokers.get(&packet.to).and_then(|record| record.peer)
        {
            self.relayed_bytes += frame.len() as u64;
            self.frames.push((to, TopicFrame::Relayed(frame)));
        }
    }

    fn hear(&mut self, now: Duration, peer: u64, message: Up) {
        let Some(connection) = self.connections.get_mut(&peer) else {
            return;
        };
        match (message, connection.session) {
            (
                Up::Hello {
                    member,
                    has_clients,
                    known,
                },
                None,
            ) if member.name == connection.name => {
                self.greet(now, peer, member, has_clients, known);
                self.assign_topics(now);
            }
            (Up::Following, _) => {
                connection.owes_answer = false;
                self.is_table_owed |= connection.lacks_table;
            }
            (Up::Published(number), _) => drop(connection.unanswered.remove(&number)),
            (Up::Holding(held), Some(from)) => {
                for (stream, epoch) in held {
                    self.confirm(from, stream, epoch);
                }
            }
            (Up::Report(report), Some(from)) => self.take_report(now, from, report),
            (Up::Leaving, Some(from)) => {
                self.let_leave(from);
                self.assign_topics(now);
            }
            _ => {}
        }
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
        let is_listed = |record: &KnownBroker| is_usable(record) && self.is_in_table(record);
        if !(self.outlet.and_then(|session| self.brokers.get(&session))).is_some_and(is_listed) {
            let usable = self.brokers.iter().filter(|(_, record)| is_usable(record));
            let best = usable.min_by_key(|(_, record)| !record.has_clients);
            self.outlet = best.map(|(&session, _)| session);
        }
        let peer = self.brokers.get(&self.outlet?)?.peer?;
        let outlet = self.connections.get_mut(&peer)?;
        let first = outlet.published;
        for block in blocks {
            let topic = topic.clone();
            let frame = TopicFrame::control(&Down::Publish { topic, block });
            self.frames.push((peer, frame));
            outlet.unanswered.insert(outlet.published);
            outlet.published += 1;
        }
        let blocks = first..outlet.published;
        Some(Publication { peer, blocks })
    }

    /// Whether the broker has those results. `None` if its link has ended, so that it never will.
    pub fn has_arrived(&self, publication: &Publication) -> Option<bool> {
        let outlet = self.connections.get(&publication.peer)?;
        let mut unanswered = outlet.unanswered.range(publication.blocks.clone());
        Some(unanswered.next().is_none())
    }

    /// Frames to send, each with its link.
    pub fn poll_effects(&mut self, now: Duration) -> Vec<(u64, TopicFrame)> {
        self.restart_windows(now);
        self.announce();
        std::mem::take(&mut self.frames)
    }
}

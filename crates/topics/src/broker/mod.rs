//! One fog's broker.
//!
//! A listed topic has one home, which orders, processes and numbers its messages. Any broker takes
//! publishers and subscribers, sends blocks to their topic's home, and tells the others what its
//! subscribers want. A topic that is not listed has no home: it goes straight to its subscribers.

mod flow;
mod home;
mod moving;
mod peers;
mod reports;
mod routing;
mod totals;
mod uplink;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;

pub use self::flow::Limits;
use self::flow::{ActiveSenders, Credit};
use self::home::Home;
pub use self::peers::Path;
use self::peers::Peers;
use self::reports::{Reports, Unreported};
use self::totals::Totals;
use self::uplink::Uplink;
use super::channel::{Body, Packet};
use super::message::{
    Assignment, Member, PeerMessage, SequencedPublish, Session, Table, TopicCounters, UplinkEffect,
};
use super::prefixes::Prefixes;
use super::status::{BrokerCounters, BrokerStatus};
use super::{Block, Client, Delivery, Processing, Sequences, StreamId};
use crate::HashMap;

/// Publishers are held back while the queue that they feed is longer than this.
const CONGESTED_BYTES: usize = 4_000_000;
/// What waits for a broker that has stalled, or for news from a lost one, is dropped past this.
const QUEUE_BYTES: usize = 16_000_000;
/// How long a broker waits for something that only a crash or a partition can have lost.
const PATIENCE: Duration = Duration::from_secs(5);

/// The most that a processor may stop with. A handoff has to fit a channel's largest message.
pub const MAX_STATE_BYTES: usize = 200_000_000;

#[derive(Debug)]
pub enum Effect {
    /// On a direct connection.
    Send(Path, Bytes),
    Uplink(UplinkEffect),
    /// Keep a connection to each of these brokers, and to no other.
    Dial(BTreeMap<Session, String>),
    Deliver(Vec<Client>, Delivery),
    /// Start a processor, with the state that the last one stopped with.
    Start {
        stream: StreamId,
        processing: Processing,
        state: Bytes,
    },
    /// To be answered with [`Broker::handle_processed`].
    Process(StreamId, Block),
    /// To be answered with [`Broker::handle_stopped`].
    Stop(StreamId),
}

/// What a processor made of a block.
#[derive(Debug, Default)]
pub struct Processed {
    pub output: Vec<Block>,
    pub rejected: u64,
    pub cpu: Duration,
    /// It has held too much, and rejects every message from now on.
    pub is_stopped: bool,
}

/// A listed topic, as any broker knows it.
struct Topic {
    name: Bytes,
    processing: Processing,
    target: Duration,
    assignment: Assignment,
    /// Publishes sent for this broker's publishers.
    publishes: u64,
    credit: Credit,
    home: Option<Home>,
    /// Publishes that came before an earlier one, or before the handoff, and when they came.
    early: BTreeMap<(Session, u64), (Duration, SequencedPublish)>,
    early_bytes: usize,
    /// Of this second.
    counters: TopicCounters,
    unreported: Unreported,
}

pub struct Broker {
    member: Member,
    has_clients: bool,
    pub limits: Limits,
    /// What the fog's job takes, which the cloud must not count on for topics.
    pub job_cores: f32,
    rng: fastrand::Rng,
    uplink: Uplink,
    reports: Reports,
    /// The cloud's last word, which stands while the cloud is away.
    known: Option<(Session, Table)>,
    peers: Peers,
    topics: HashMap<StreamId, Topic>,
    streams: HashMap<Bytes, StreamId>,
    /// The stream and the next number of each unlisted topic that was published here.
    unlisted: BTreeMap<Bytes, (StreamId, u64)>,
    /// Messages about streams that the next table may explain, and when they came.
    strays: Vec<(Duration, PeerMessage)>,
    stray_bytes: usize,
    /// Topics that are being handed off.
    leaving: Vec<StreamId>,
    /// Topics whose output waits for the path to a broker, by that broker.
    paused: BTreeMap<Session, VecDeque<StreamId>>,
    senders: ActiveSenders,
    /// How many topics live here, and what all their queues hold.
    homed: usize,
    queued_bytes: usize,
    clients: Prefixes<Client>,
    delivered: Sequences,
    totals: Totals,
    counters: BrokerCounters,
    effects: Vec<Effect>,
    next_tick: Duration,
}

impl Broker {
    /// It `has_clients` if publishers or subscribers can connect to it.
    pub fn new(member: Member, has_clients: bool, seed: u64) -> Self {
        Broker {
            member,
            has_clients,
            limits: Limits::default(),
            job_cores: 0.0,
            rng: fastrand::Rng::with_seed(seed),
            uplink: Uplink::default(),
            reports: Reports::default(),
            known: None,
            peers: Peers::default(),
            topics: HashMap::default(),
            streams: HashMap::default(),
            unlisted: BTreeMap::new(),
            strays: Vec::new(),
            stray_bytes: 0,
            leaving: Vec::new(),
            paused: BTreeMap::new(),
            senders: ActiveSenders::default(),
            homed: 0,
            queued_bytes: 0,
            clients: Prefixes::default(),
            delivered: Sequences::default(),
            totals: Totals::default(),
            counters: BrokerCounters::default(),
            effects: Vec::new(),
            next_tick: Duration::ZERO,
        }
    }

    /// Until the cloud has said which topics are listed, nothing can be published.
    pub fn is_ready(&self) -> bool {
        self.known.is_some()
    }

    fn session(&self) -> Session {
        self.known.as_ref().map_or(0, |(session, _)| *session)
    }

    /// `key_name` is the name that the sender's key is filed under, if that is known.
    pub fn handle_frame(
        &mut self,
        now: Duration,
        path: Path,
        key_name: Option<&str>,
        frame: &[u8],
    ) {
        let Ok(packet) = Packet::decode(frame) else {
            self.counters.refusals += 1;
            return;
        };
        let is_unwelcome = self.is_overfull() && matches!(packet.body, Body::Segment { .. });
        if packet.to == self.session() && !is_unwelcome {
            let from = packet.from;
            self.peers
                .receive(now, path, key_name, packet, &self.clients);
            while let Some(message) = self.peers.next_message(from) {
                match message {
                    Ok(message) => self.handle(now, message),
                    Err(_) => self.counters.refusals += 1,
                }
            }
        }
    }

    /// A direct connection has closed, so its peer is reached through the cloud for now.
    pub fn handle_close(&mut self, path: Path) {
        self.peers.path_gone(path);
    }

    pub fn subscribe(&mut self, client: Client, prefix: Bytes) {
        if self.clients.insert(prefix.clone(), client) {
            self.peers.broadcast(&PeerMessage::Subscribe(prefix));
        }
    }

    pub fn cancel(&mut self, client: Client, prefix: Bytes) {
        if self.clients.remove(&prefix, client) {
            self.peers.broadcast(&PeerMessage::Cancel(prefix));
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self, _now: Duration) -> Duration {
        self.next_tick
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        if now < self.next_tick {
            return;
        }
        self.next_tick = now + crate::TICK;
        self.give_up_waiting(now);
        self.report(now);
        for (path, frame) in self.peers.probe(now, self.session()) {
            self.send(path, frame);
        }
    }

    fn send(&mut self, path: Path, frame: Bytes) {
        match path {
            Path::Cloud => self.uplink.relay(frame),
            _ => self.effects.push(Effect::Send(path, frame)),
        }
    }

    pub fn poll_effects(&mut self, now: Duration) -> Vec<Effect> {
        self.continue_handoffs(now);
        // Each would take all the room that a full path gains.
        if self.paused.is_empty() || self.rng.bool() {
            self.publish_results(now);
        }
        self.resume_paused(now);
        self.publish_results(now);
        for (path, frame) in self.peers.transmit(now, self.session(), self.uplink.room()) {
            self.send(path, frame);
        }
        let effects = self.uplink.effects.drain(..).map(Effect::Uplink);
        self.effects.extend(effects);
        std::mem::take(&mut self.effects)
    }

    pub fn status(&self) -> BrokerStatus {
        let mut totals = self.totals.clone();
        (self.topics.values()).for_each(|topic| totals.add(&topic.name, &topic.counters));
        BrokerStatus {
            homed: self.homed,
            topics: totals.0,
            counters: self.counters,
            ..BrokerStatus::default()
        }
    }
}

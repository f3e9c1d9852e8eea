//! One fog's broker.
//!
//! A listed topic has one home, which orders, processes and numbers its messages. Any broker takes
//! publishers and subscribers, sends blocks to their topic's home, and tells the others what its
//! subscribers want. A topic that is not listed has no home: it goes straight to its subscribers.

mod home;
mod moving;
mod peers;
mod routing;
mod uplink;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use self::home::Home;
pub use self::peers::Path;
use self::peers::Peers;
use self::uplink::Uplink;
use super::channel::Packet;
use super::message::{
    Assignment, Member, PeerMessage, SequencedPublish, Session, Table, TopicCounters,
};
use super::prefixes::Prefixes;
use super::status::{BrokerCounters, BrokerStatus};
use super::{Block, Client, Delivery, Processing, Sequences, StreamId};
use fogline_base::pacer::Pacer;
use fogline_base::timer::PACING_TICK;

/// Publishers are held back while the queue that they feed is longer than this.
const CONGESTED_BYTES: usize = 4_000_000;
/// What comes from other brokers cannot be held back, and is dropped from a queue this long.
const QUEUE_BYTES: usize = 16_000_000;
/// How long a broker waits for something that only a crash or a partition can have lost.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Effect {
    Send(Path, Bytes),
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
}

/// A listed topic, as any broker knows it.
struct Topic {
    name: Bytes,
    processing: Processing,
    assignment: Assignment,
    /// Publishes sent for this broker's publishers.
    publishes: u64,
    home: Option<Home>,
    /// Publishes that came before an earlier one, or before the handoff, and when they came.
    early: BTreeMap<(Session, u64), (Duration, SequencedPublish)>,
    early_bytes: usize,
    /// Since the last report.
    counters: TopicCounters,
}

pub struct Broker {
    member: Member,
    rng: fastrand::Rng,
    uplink: Uplink,
    /// Holds what goes by way of the cloud to this broker's part of a hard cap.
    pacer: Pacer,
    /// The cloud's last word, which stands while the cloud is away.
    known: Option<(Session, Table)>,
    peers: Peers,
    topics: BTreeMap<StreamId, Topic>,
    streams: BTreeMap<Bytes, StreamId>,
    /// The stream and the next number of each unlisted topic that was published here.
    unlisted: BTreeMap<Bytes, (StreamId, u64)>,
    /// Messages about streams that the next table may explain, and when they came.
    strays: Vec<(Duration, PeerMessage)>,
    stray_bytes: usize,
    /// Topics that are being handed off.
    leaving: Vec<StreamId>,
    clients: Prefixes<Client>,
    delivered: Sequences,
    totals: BTreeMap<Bytes, TopicCounters>,
    counters: BrokerCounters,
    effects: Vec<Effect>,
    next_tick: Duration,
}

impl Broker {
    pub fn new(member: Member, seed: u64) -> Self {
        let mut broker = Broker {
            member,
            rng: fastrand::Rng::with_seed(seed),
            uplink: Uplink::default(),
            pacer: Pacer::default(),
            known: None,
            peers: Peers::default(),
            topics: BTreeMap::new(),
            streams: BTreeMap::new(),
            unlisted: BTreeMap::new(),
            strays: Vec::new(),
            stray_bytes: 0,
            leaving: Vec::new(),
            clients: Prefixes::default(),
            delivered: Sequences::default(),
            totals: BTreeMap::new(),
            counters: BrokerCounters::default(),
            effects: Vec::new(),
            next_tick: Duration::ZERO,
        };
        broker.handle_cloud_close();
        broker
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
        if path == Path::Cloud && packet.to == self.uplink.id {
            self.receive_from_cloud(now, packet);
        } else if packet.to == self.session() {
            let from = packet.from;
            self.peers.receive(now, path, key_name, packet);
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
    pub fn poll_timeout(&self, now: Duration) -> Duration {
        if self.pacer.is_open() {
            self.next_tick
        } else {
            self.next_tick.min(now + PACING_TICK)
        }
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        if now < self.next_tick {
            return;
        }
        self.next_tick = now + crate::TICK;
        self.give_up_waiting(now);
        self.report(now);
        self.peers.probe(now, self.session(), &mut self.effects);
    }

    /// Limits what it sends to the cloud to `rate` bytes a second on the wire.
    pub fn set_pace(&mut self, rate: Option<f64>, framing: fn(usize) -> u64) {
        self.pacer.set(rate, framing);
    }

    pub fn poll_effects(&mut self, now: Duration) -> Vec<Effect> {
        self.continue_handoffs(now);
        self.uplink.transmit(now, &mut self.effects);
        // Reports and probes are paid for but never held back, or the broker would be taken for lost.
        self.pacer.refill(now);
        for effect in &self.effects {
            if let Effect::Send(Path::Cloud, frame) = effect {
                self.pacer.spend(frame.len());
            }
        }
        self.peers
            .transmit(now, self.session(), &mut self.pacer, &mut self.effects);
        std::mem::take(&mut self.effects)
    }

    pub fn status(&self) -> BrokerStatus {
        let topics = self.topics.values().map(|topic| {
            let mut counters = self.totals.get(&topic.name).cloned().unwrap_or_default();
            counters.merge(&topic.counters);
            (String::from_utf8_lossy(&topic.name).into_owned(), counters)
        });
        BrokerStatus {
            homed: self
                .topics
                .values()
                .filter(|topic| topic.home.is_some())
                .count(),
            topics: topics
                .filter(|(_, counters)| *counters != TopicCounters::default())
                .collect(),
            counters: self.counters,
            ..BrokerStatus::default()
        }
    }
}

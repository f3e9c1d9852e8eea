//! What brokers say to one another over their channels, and to the cloud over their fogs' links.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Block, Delivery, Processing, StreamId};
use fogline_base::encoding;
use fogline_base::histogram::Histogram;

/// One stay of one broker in the cloud's table. A broker that was given up for lost gets a new one.
pub type Session = u64;

/// Microseconds on the monotonic clock of whoever holds the value. A channel translates it.
pub type Moment = i64;

pub fn moment(now: Duration) -> Moment {
    now.as_micros() as Moment
}

/// Every broker, and where every listed topic lives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub members: BTreeMap<Session, Member>,
    pub topics: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// Where other brokers may dial it.
    pub advertise: Option<String>,
    pub cores: f64,
    /// Its processor, which decides the model for it.
    pub hardware: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub processing: Processing,
    pub target: Duration,
    pub assignment: Assignment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub stream: StreamId,
    /// Counts the stream's moves. At 0 its home starts it; later, its home waits for a handoff.
    pub epoch: u64,
    pub home: Session,
}

/// What a fog's link carries for topics, unread.
#[derive(Clone, Debug, PartialEq)]
pub enum TopicFrame {
    /// An encoded [`Up`] or [`Down`].
    Control(Bytes),
    /// A packet from one broker to another.
    Relayed(Bytes),
}

impl TopicFrame {
    pub fn control(message: &impl Serialize) -> Self {
        TopicFrame::Control(encoding::encode(message).into())
    }
}

/// From a fog to its broker.
#[derive(Clone, Debug, PartialEq)]
pub enum UplinkEvent {
    /// The cloud has accepted the link with this id.
    Opened(u32),
    Closed,
    Frame(TopicFrame),
    /// So many bytes of relayed packets have left on this link.
    Relayed(u64),
}

/// From a broker to its fog.
#[derive(Clone, Debug, PartialEq)]
pub enum UplinkEffect {
    /// On the link with this id, and on no later one.
    Send(u32, TopicFrame),
    /// Likewise, unless much is waiting already.
    Report(u32, TopicFrame),
    /// Whether it has topics or subscribers, for whose sake a dead link must be noticed soon.
    Busy(bool),
    /// Whether what waits to be relayed has failed to shrink of late.
    FallingBehind(bool),
}

/// What the cloud tells the controller of one fog's link.
#[derive(Clone, Debug, PartialEq)]
pub enum LinkEvent {
    /// With the fog's name, which no other link has.
    Joined(String),
    /// Half a round trip.
    Delay(Duration),
    Frame(TopicFrame),
    /// The link has ended, and the fog may be making another.
    Closed,
    /// It has ended because the fog has stopped, or has been silent for a link timeout.
    Gone,
}

/// From a broker to the cloud.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    /// With what it was last told, from which a restarted cloud carries on.
    Hello {
        member: Member,
        /// Whether publishers or subscribers can connect to it.
        has_clients: bool,
        known: Option<(Session, Table)>,
    },
    /// It has started these streams, or their handoffs have arrived. Each has its epoch.
    Holding(Vec<(StreamId, u64)>),
    Report(Report),
    /// It is stopping, and wants its topics moved.
    Leaving,
    /// Answers a table.
    Following,
    /// Answers the block of results with this number, from 0 on each link.
    Published(u64),
}

/// From the cloud to a broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    Table {
        you: Session,
        table: Table,
    },
    /// Results of the job, to publish.
    Publish {
        topic: Bytes,
        block: Block,
    },
}

/// From one broker to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PeerMessage {
    Subscribe(Bytes),
    Cancel(Bytes),
    Publish(SequencedPublish),
    Deliver {
        born: Moment,
        delivery: Delivery,
    },
    Handoff(Handoff),
    /// From a topic's home: so many bytes may be sent to it in all.
    Credit {
        stream: StreamId,
        through: u64,
    },
}

/// A block on its way to its topic's home.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SequencedPublish {
    /// Where its sender believes that the topic lives.
    pub assignment: Assignment,
    /// The broker that it was published to, and its number among that broker's for the stream.
    pub origin: (Session, u64),
    /// When it reached that broker.
    pub born: Moment,
    pub block: Block,
    /// Asks for credit, with the bytes that the origin has sent so far.
    pub sent: Option<u64>,
}

/// All that a topic's home knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handoff {
    pub assignment: Assignment,
    pub next_number: u64,
    pub next_publishes: BTreeMap<Session, u64>,
    pub credit_requests: BTreeMap<Session, u64>,
    /// Blocks in order, not yet processed, and when each was born.
    pub queue: Vec<(Moment, Block)>,
    /// The open windows of a SQL topic.
    pub state: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// How often a topic that is not in trouble gets its turn.
    pub interval: Duration,
    /// The cores that the fog's job takes.
    pub job_cores: f32,
    /// Half a round trip to each broker that it reaches directly.
    pub direct_delays: Vec<(Session, Duration)>,
    /// Some of the topics that live here or had traffic here.
    pub topics: Vec<TopicReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicReport {
    pub stream: StreamId,
    /// The milliseconds that the counters cover.
    pub span: u32,
    /// The epoch, if the topic lives here.
    pub held: Option<u64>,
    /// Whether its SQL has been stopped for holding too much.
    pub is_stopped: bool,
    /// Messages waiting to be processed.
    pub queued: u64,
    pub counters: TopicCounters,
}

/// What one broker saw of one topic, in messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TopicCounters {
    /// By publishers attached to this broker.
    pub published: u64,
    /// At this broker as the topic's home.
    pub arrived: u64,
    pub processed: u64,
    /// Not rows of the topic's table, or late.
    pub rejected: u64,
    /// Handed to subscribers of this broker, each message counted once.
    pub delivered: u64,
    pub cpu_micros: u64,
    pub latency: Histogram,
}

impl TopicCounters {
    pub fn merge(&mut self, other: &TopicCounters) {
        self.published += other.published;
        self.arrived += other.arrived;
        self.processed += other.processed;
        self.rejected += other.rejected;
        self.delivered += other.delivered;
        self.cpu_micros += other.cpu_micros;
        self.latency.merge(&other.latency);
    }
}

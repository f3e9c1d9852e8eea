//! What brokers and the cloud say about topics, for `topics status`, the API and the metrics.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::message::TopicCounters;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BrokerStatus {
    /// How many topics live here.
    pub homed: usize,
    /// The listed topics that have had traffic here. Past 500, the rest are added up under an empty name.
    pub topics: BTreeMap<String, TopicCounters>,
    pub counters: BrokerCounters,
    pub clients: ClientCounters,
}

/// In messages, of listed and unlisted topics alike.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct BrokerCounters {
    pub published: u64,
    /// Another broker had stalled, or the topic's stream had ended.
    pub dropped_in_transit: u64,
    /// The topic was started afresh, or they came too late for their turn.
    pub dropped_at_home: u64,
    /// Packets and messages from other nodes that made no sense.
    pub refusals: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ClientCounters {
    pub subscribers: usize,
    /// Messages queued for subscribers, counted once for each.
    pub deliveries: u64,
    /// Messages that a subscriber missed because its queue was full.
    pub dropped_slow: u64,
    /// Published messages of the wrong shape or size.
    pub malformed: u64,
    /// Messages and subscriptions for topics that the client's key is not good for.
    #[serde(default)]
    pub forbidden: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TopicsStatus {
    pub brokers: Vec<BrokerSummary>,
    pub topics: Vec<TopicSummary>,
    /// A broker is given a topic only if it could bear rates higher by this share.
    #[serde(default)]
    pub headroom: f64,
    pub moves: u64,
    /// Topics that were started afresh because their broker was lost.
    pub restarts: u64,
    pub relayed_bytes: u64,
    /// The latest moves, oldest first.
    pub decisions: Vec<MoveSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BrokerSummary {
    pub name: String,
    pub connected: bool,
    pub cores: f64,
    /// Those of them that the fog's job uses.
    #[serde(default)]
    pub job_cores: f64,
    pub topics: usize,
    /// The cores that its topics use.
    pub load: f64,
    /// The brokers that it reaches without the cloud.
    pub direct: Vec<String>,
    /// Where predictions for it come from.
    pub model: String,
}

/// Times are in seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicSummary {
    pub name: String,
    pub broker: Option<String>,
    pub moving: bool,
    /// Its SQL has held more than its fog allows, and rejects every message until the topic moves.
    #[serde(default)]
    pub stopped: bool,
    pub pinned: bool,
    /// While that fog is down, the topic is on another.
    #[serde(default)]
    pub pinned_to: Option<String>,
    /// Messages a second, as measured over the last few seconds.
    pub rate: f64,
    /// The rate that it is placed for: that of the topics file, until it has had traffic.
    #[serde(default)]
    pub planned_rate: f64,
    pub work_seconds: f64,
    pub target_seconds: f64,
    /// The worst of any fog, unless the topic has been silent of late.
    pub p90_seconds: Option<f64>,
    /// Its last, until it has met its target for a while.
    #[serde(default)]
    pub miss: Option<Miss>,
    /// Unless its broker is predicted to fall ever further behind.
    pub predicted_seconds: Option<f64>,
    /// The factor by which measurement has corrected the model.
    pub correction: f64,
    pub queued: u64,
}

/// A p90 that was over its target.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Miss {
    /// Since the cloud started.
    pub at_seconds: f64,
    pub p90_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveSummary {
    /// Counts from 1, so a reader can tell which it has seen.
    pub number: u64,
    pub at_seconds: f64,
    pub topic: String,
    /// Unless that broker was lost.
    pub from: Option<String>,
    pub to: String,
    pub reason: String,
}

impl fmt::Display for MoveSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` goes to {}: {}",
            self.topic,
            self.to.escape_debug(),
            self.reason
        )
    }
}

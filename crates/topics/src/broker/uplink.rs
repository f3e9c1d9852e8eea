//! A broker's dealings with the cloud: tables come down, and reports go up.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::peers::Peers;
use super::{Broker, Effect, Path, Topic};
use crate::channel::{CLOUD, Channel, Packet};
use crate::message::{Down, Entry, Report, Session, Table, TopicCounters, TopicReport, Up};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// A channel that lasts as long as one connection to the cloud.
#[derive(Default)]
pub(super) struct Uplink {
    pub id: u64,
    pub channel: Channel,
    is_welcome: bool,
    reported: Duration,
}

impl Uplink {
    pub fn transmit(&mut self, now: Duration, effects: &mut Vec<Effect>) {
        while let Some(frame) = self.channel.next_frame(now, self.id, CLOUD) {
            effects.push(Effect::Send(Path::Cloud, frame));
        }
    }
}

impl Broker {
    /// The connection to the cloud has closed, and another is being made.
    pub fn handle_cloud_close(&mut self) {
        self.uplink = Uplink {
            id: self.rng.u32(1..).into(),
            reported: self.uplink.reported,
            ..Uplink::default()
        };
        self.say_hello();
    }

    fn say_hello(&mut self) {
        self.uplink.is_welcome = false;
        self.uplink.channel.send(&Up::Hello {
            member: self.member.clone(),
            known: self.known.clone(),
        });
    }

    /// Asks the cloud to move this broker's topics elsewhere.
    pub fn leave(&mut self) {
        self.uplink.channel.send(&Up::Leaving);
    }

    /// Whether stopping now would lose nothing that waiting could save.
    pub fn may_stop(&self) -> bool {
        let others = self
            .known
            .as_ref()
            .map_or(0, |(_, table)| table.members.len().saturating_sub(1));
        let can_move = self.uplink.is_welcome && others > 0;
        self.peers.are_drained()
            && !(can_move && self.topics.values().any(|topic| topic.home.is_some()))
    }

    pub(super) fn receive_from_cloud(&mut self, now: Duration, packet: Packet) {
        self.uplink.channel.receive(now, packet);
        while let Some(message) = self.uplink.channel.next_message() {
            match message {
                Ok(Down::Table { you, table }) => {
                    self.uplink.is_welcome = true;
                    self.follow(now, you, table);
                }
                Ok(Down::Rejoin) => self.say_hello(),
                Ok(Down::Publish { topic, block }) => self.publish(now, topic, block),
                Err(_) => self.counters.refusals += 1,
            }
        }
    }

    /// Takes up a table. A broker that is being profiled is given one directly.
    pub fn follow(&mut self, now: Duration, me: Session, table: Table) {
        if me != self.session() {
            // The others have forgotten our channels and our publishes.
            self.peers = Peers::default();
            self.topics
                .values_mut()
                .for_each(|topic| topic.publishes = 0);
        }
        let mut others = table.members.clone();
        others.remove(&me);
        let prefixes: Vec<Bytes> = self.clients.prefixes().cloned().collect();
        let dial = self.peers.update(others, &prefixes);
        self.effects.push(dial);

        let entries = table.topics.clone();
        self.known = Some((me, table));
        let mut before = std::mem::take(&mut self.topics);
        self.streams.clear();
        for entry in entries {
            let (stream, assignment) = (entry.assignment.stream, entry.assignment);
            let topic = before.remove(&stream).unwrap_or_else(|| Topic::new(entry));
            self.streams.insert(topic.name.clone(), stream);
            self.topics.insert(stream, topic);
            self.reassign(now, assignment);
        }
        before.into_values().for_each(|topic| self.abandon(topic));
        self.totals
            .retain(|name, _| self.streams.contains_key(name));

        self.stray_bytes = 0;
        for (came, message) in std::mem::take(&mut self.strays) {
            self.handle_since(now, came, message);
        }
    }

    pub(super) fn report(&mut self, now: Duration) {
        let span = now - self.uplink.reported;
        if span < REPORT_INTERVAL {
            return;
        }
        self.uplink.reported = now;
        let mut topics = Vec::new();
        for (&stream, topic) in &mut self.topics {
            let counters = std::mem::take(&mut topic.counters);
            if topic.home.is_some() || counters != TopicCounters::default() {
                self.totals
                    .entry(topic.name.clone())
                    .or_default()
                    .merge(&counters);
                let (held, queued) = topic
                    .home
                    .as_ref()
                    .map(|home| (home.epoch, home.queued))
                    .unzip();
                topics.push(TopicReport {
                    stream,
                    held,
                    queued: queued.unwrap_or(0),
                    counters,
                });
            }
        }
        // Without listed topics there is nothing to decide, and the uplink is left to the job.
        let channel = &mut self.uplink.channel;
        if self.uplink.is_welcome
            && !self.topics.is_empty()
            && channel.backlog() < super::CONGESTED_BYTES
        {
            let (cloud_delay, direct_delays) = (channel.skew.delay(), self.peers.direct_delays());
            channel.send(&Up::Report(Report {
                span,
                cloud_delay,
                direct_delays,
                topics,
            }));
        }
    }
}

impl Topic {
    fn new(entry: Entry) -> Self {
        Topic {
            name: entry.name.into(),
            processing: entry.processing,
            assignment: entry.assignment,
            publishes: 0,
            home: None,
            early: BTreeMap::new(),
            early_bytes: 0,
            counters: TopicCounters::default(),
        }
    }
}

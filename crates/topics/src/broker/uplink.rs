//! A broker's dealings with the cloud: tables and results come down, and relayed packets go both ways.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;

use super::reports::Unreported;
use super::{Broker, CONGESTED_BYTES, Path, Topic};
use crate::Block;
use crate::message::{
    Down, Entry, Session, Table, TopicCounters, TopicFrame, Up, UplinkEffect, UplinkEvent,
};
use fogline_base::encoding;

/// What waits to be relayed is compared with what waited this long before.
const BACKLOG_INTERVAL: Duration = Duration::from_secs(3);

/// How much of what it relays may wait on the fog's link.
const RELAY_BYTES: u64 = 128_000;

/// The broker's streams on its fog's link.
#[derive(Default)]
pub(super) struct Uplink {
    link: Option<OpenLink>,
    pub effects: Vec<UplinkEffect>,
    /// When it last looked at what waits to be relayed, how much that was, and whether that was no less.
    backlog: (Duration, usize, bool),
    is_leaving: bool,
}

#[derive(Default)]
struct OpenLink {
    id: u32,
    has_table: bool,
    /// The bytes of relayed packets that it has been given, and those that have left.
    relayed: (u64, u64),
    /// Results that wait for room, by topic, each after its number and the time that it came. Those that
    /// are not answered come again on the next link.
    results: BTreeMap<Bytes, VecDeque<(u64, Duration, Block)>>,
    result_count: u64,
}

impl Uplink {
    /// Without a link it is dropped. A hello and the next report make up for that.
    pub fn send(&mut self, message: &Up) {
        let send = |link: &OpenLink| match message {
            Up::Report(_) => UplinkEffect::Report(link.id, TopicFrame::control(message)),
            _ => UplinkEffect::Send(link.id, TopicFrame::control(message)),
        };
        self.effects.extend(self.link.as_ref().map(send));
    }

    pub fn relay(&mut self, packet: Bytes) {
        if let Some(link) = &mut self.link {
            link.relayed.0 += packet.len() as u64;
            let frame = TopicFrame::Relayed(packet);
            self.effects.push(UplinkEffect::Send(link.id, frame));
        }
    }

    pub fn room(&self) -> usize {
        let room = |link: &OpenLink| (link.relayed.1 + RELAY_BYTES).saturating_sub(link.relayed.0);
        // Until the table comes, its session may be one that the cloud has given up.
        let link = self.link.as_ref().filter(|link| link.has_table);
        link.map_or(0, room) as usize
    }

    pub fn has_results(&self) -> bool {
        (self.link.as_ref()).is_some_and(|link| !link.results.is_empty())
    }

    pub fn has_table(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.has_table)
    }
}

impl Broker {
    pub fn handle_uplink(&mut self, now: Duration, event: UplinkEvent) {
        match event {
            UplinkEvent::Opened(id) => {
                self.uplink.link = Some(OpenLink {
                    id,
                    ..OpenLink::default()
                });
                self.uplink.send(&Up::Hello {
                    member: self.member.clone(),
                    has_clients: self.has_clients,
                    known: self.known.clone(),
                });
                self.reports.restart();
                let homes = self.topics.values_mut().flat_map(|topic| &mut topic.home);
                homes.for_each(|home| home.is_confirmed = false);
                if self.uplink.is_leaving {
                    self.uplink.send(&Up::Leaving);
                }
            }
            UplinkEvent::Closed => self.uplink.link = None,
            UplinkEvent::Relayed(bytes) => {
                (self.uplink.link.iter_mut()).for_each(|link| link.relayed.1 = bytes)
            }
            UplinkEvent::Frame(TopicFrame::Relayed(packet)) => {
                self.handle_frame(now, Path::Cloud, None, &packet)
            }
            UplinkEvent::Frame(TopicFrame::Control(bytes)) => match encoding::decode(&bytes) {
                Ok(Down::Table { you, table }) => {
                    (self.uplink.link.iter_mut()).for_each(|link| link.has_table = true);
                    self.uplink.send(&Up::Following);
                    self.reports.had_news = now;
                    self.follow(now, you, table);
                    self.confirm_homes(Vec::from_iter(self.topics.keys().copied()));
                }
                Ok(Down::Publish { topic, block }) => {
                    if let Some(link) = &mut self.uplink.link {
                        let waiting = link.results.entry(topic).or_default();
                        waiting.push_back((link.result_count, now, block));
                        link.result_count += 1;
                    }
                }
                Err(_) => self.counters.refusals += 1,
            },
        }
    }

    pub(super) fn publish_results(&mut self, now: Duration) {
        let Some(link) = &mut self.uplink.link else {
            return;
        };
        let mut results = std::mem::take(&mut link.results);
        results.retain(|topic, waiting| {
            while let Some((number, came, block)) =
                waiting.pop_front_if(|_| !self.is_congested(topic))
            {
                self.uplink.send(&Up::Published(number));
                self.publish_since(now, came, topic.clone(), block);
            }
            !waiting.is_empty()
        });
        if let Some(link) = &mut self.uplink.link {
            link.results = results;
        }
    }

    /// Asks the cloud to move this broker's topics elsewhere.
    pub fn leave(&mut self) {
        self.uplink.is_leaving = true;
        self.uplink.send(&Up::Leaving);
    }

    /// Whether stopping now would lose nothing that waiting could save.
    pub fn may_stop(&self) -> bool {
        let others = self
            .known
            .as_ref()
            .map_or(0, |(_, table)| table.members.len().saturating_sub(1));
        let can_move = self.uplink.has_table() && others > 0;
        self.peers.are_drained() && !(can_move && self.homed > 0)
    }

    /// Takes up a table. A broker that is being profiled is given one directly.
    pub fn follow(&mut self, now: Duration, me: Session, table: Table) {
        if me != self.session() {
            // The others have forgotten our channels and our publishes.
            self.counters.dropped_in_transit += std::mem::take(&mut self.peers).unconfirmed();
            self.topics
                .values_mut()
                .for_each(|topic| topic.publishes = 0);
        }
        let mut others = table.members.clone();
        others.remove(&me);
        let prefixes: Vec<Bytes> = self.clients.prefixes().cloned().collect();
        let before = self.peers.unconfirmed();
        let dial = self.peers.update(others, &prefixes);
        self.counters.dropped_in_transit += before - self.peers.unconfirmed();
        self.effects.push(dial);

        let entries = table.topics.clone();
        self.known = Some((me, table));
        let mut before = std::mem::take(&mut self.topics);
        self.streams.clear();
        for entry in entries {
            let (stream, assignment) = (entry.assignment.stream, entry.assignment);
            let target = entry.target;
            let topic = before
                .remove(&stream)
                .unwrap_or_else(|| Topic::new(now, entry));
            let topic = Topic { target, ..topic };
            self.streams.insert(topic.name.clone(), stream);
            self.topics.insert(stream, topic);
            self.reassign(now, assignment);
        }
        before.into_values().for_each(|topic| self.abandon(topic));
        (self.totals.0)
            .retain(|name, _| name.is_empty() || self.streams.contains_key(name.as_bytes()));

        self.stray_bytes = 0;
        for (came, message) in std::mem::take(&mut self.strays) {
            self.handle_since(now, came, message);
        }
    }

    /// Tells a backlog that is being worked off from topics that their link cannot carry.
    pub(super) fn watch_backlog(&mut self, now: Duration) {
        let (then, before, was_behind) = self.uplink.backlog;
        if now - then < BACKLOG_INTERVAL {
            return;
        }
        let backlog = self.peers.relayed_backlog();
        // Near the point where publishers are held back, it cannot grow.
        let is_held = || self.topics.values().any(|topic| topic.credit.is_spent());
        let is_behind =
            backlog > 0 && (backlog >= before.min(CONGESTED_BYTES * 3 / 4) || is_held());
        self.uplink.backlog = (now, backlog, is_behind);
        if is_behind != was_behind {
            (self.uplink.effects).push(UplinkEffect::FallingBehind(is_behind));
        }
    }
}

impl Topic {
    fn new(now: Duration, entry: Entry) -> Self {
        Topic {
            name: entry.name.into(),
            processing: entry.processing,
            target: entry.target,
            assignment: entry.assignment,
            publishes: 0,
            credit: Default::default(),
            home: None,
            early: BTreeMap::new(),
            early_bytes: 0,
            counters: TopicCounters::default(),
            unreported: Unreported::since(now),
        }
    }
}

//! A broker's dealings with the cloud: tables come down, and reports go up.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::{Broker, CONGESTED_BYTES, Path, Topic};
use crate::message::{
    Down, Entry, Report, Session, Table, TopicCounters, TopicFrame, TopicReport, Up, UplinkEffect,
    UplinkEvent,
};
use fogline_base::encoding;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// A broker with nothing to tell stops reporting after this long, by which its topics' rates have decayed.
const IDLE_REPORTS: Duration = Duration::from_secs(60);

/// What waits to be relayed is compared with what waited this long before.
const BACKLOG_INTERVAL: Duration = Duration::from_secs(3);

/// How much of what it relays may wait on the fog's link.
const RELAY_BYTES: u64 = 128_000;

/// The broker's streams on its fog's link.
#[derive(Default)]
pub(super) struct Uplink {
    link: Option<OpenLink>,
    pub effects: Vec<UplinkEffect>,
    reported: Duration,
    /// When it last had anything to tell.
    had_news: Duration,
    /// When it last looked at what waits to be relayed, how much that was, and whether that was no less.
    backlog: (Duration, usize, bool),
    is_busy: bool,
    is_leaving: bool,
}

#[derive(Default)]
struct OpenLink {
    id: u32,
    has_table: bool,
    /// The bytes of relayed packets that it has been given, and those that have left.
    relayed: (u64, u64),
    /// The brokers that the cloud knows this one to reach directly.
    direct: Vec<Session>,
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

    fn has_table(&self) -> bool {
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
                    self.uplink.had_news = now;
                    self.follow(now, you, table);
                }
                Ok(Down::Publish { topic, block }) => {
                    self.uplink.send(&Up::Published);
                    self.publish(now, topic, block)
                }
                Err(_) => self.counters.refusals += 1,
            },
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
        self.peers.are_drained()
            && !(can_move && self.topics.values().any(|topic| topic.home.is_some()))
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

    /// Tells a backlog that is being worked off from topics that their link cannot carry.
    fn watch_backlog(&mut self, now: Duration) {
        let (then, before, was_behind) = self.uplink.backlog;
        if now - then < BACKLOG_INTERVAL {
            return;
        }
        let backlog = self.peers.relayed_backlog();
        // Near the point where publishers are held back, it cannot grow.
        let is_behind = backlog > 0 && backlog >= before.min(CONGESTED_BYTES * 3 / 4);
        self.uplink.backlog = (now, backlog, is_behind);
        if is_behind != was_behind {
            (self.uplink.effects).push(UplinkEffect::FallingBehind(is_behind));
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
        let is_busy =
            self.clients.prefixes().len() > 0 || topics.iter().any(|own| own.held.is_some());
        if std::mem::replace(&mut self.uplink.is_busy, is_busy) != is_busy {
            self.uplink.effects.push(UplinkEffect::Busy(is_busy));
        }
        self.watch_backlog(now);
        let has_news =
            |own: &TopicReport| own.queued > 0 || own.counters != TopicCounters::default();
        if topics.iter().any(has_news) {
            self.uplink.had_news = now;
        } else if now - self.uplink.had_news > IDLE_REPORTS {
            topics.clear();
        }
        // A broker that has nothing to do with any topic leaves its link quiet.
        let direct_delays = self.peers.direct_delays();
        let direct = Vec::from_iter(direct_delays.iter().map(|&(session, _)| session));
        if let Some(link) = self.uplink.link.as_mut().filter(|link| link.has_table)
            && (std::mem::replace(&mut link.direct, direct) != link.direct || !topics.is_empty())
        {
            self.uplink.send(&Up::Report(Report {
                span,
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

//! Which brokers there are.

use std::collections::BTreeMap;
use std::time::Duration;

use super::TopicController;
use super::assignments::ListedTopic;
use crate::channel::Channel;
use crate::correction::Correction;
use crate::message::{Down, Member, Report, Session, Table};

/// How long a broker whose connection closed has to make another.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);
/// A longer pause between ticks is the cloud's own, and no broker's silence.
const LONGEST_TICK: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Connection {
    /// The broker's name for this channel.
    pub id: u64,
    pub channel: Channel,
    /// A broker that waits for another of its name to go.
    pub waiting: Option<Member>,
    pub lacks_table: bool,
    /// The end of the last table in the channel.
    pub table_mark: u64,
}

pub(super) struct KnownBroker {
    pub member: Member,
    pub peer: Option<u64>,
    /// For how long it has owed a report or an acknowledgement.
    pub silence: Duration,
    pub is_leaving: bool,
    pub cloud_delay: Duration,
    pub direct_delays: BTreeMap<Session, Duration>,
    pub correction: Correction,
}

impl KnownBroker {
    fn new(member: Member, peer: Option<u64>) -> Self {
        let cores = if member.cores.is_finite() {
            member.cores.clamp(0.01, 4_096.0)
        } else {
            1.0
        };
        KnownBroker {
            member: Member { cores, ..member },
            peer,
            silence: Duration::ZERO,
            is_leaving: false,
            cloud_delay: Duration::ZERO,
            direct_delays: BTreeMap::new(),
            correction: Correction::default(),
        }
    }
}

impl TopicController {
    pub(super) fn session_of(&self, peer: u64) -> Option<Session> {
        self.brokers
            .iter()
            .find(|(_, record)| record.peer == Some(peer))
            .map(|(&session, _)| session)
    }

    pub(super) fn session_named(&self, name: &str) -> Option<Session> {
        self.brokers
            .iter()
            .find(|(_, record)| record.member.name == name)
            .map(|(&session, _)| session)
    }

    pub(super) fn greet(
        &mut self,
        now: Duration,
        peer: u64,
        member: Member,
        known: Option<(Session, Table)>,
    ) {
        self.is_stale = true;
        if !std::mem::replace(&mut self.is_greeted, true) {
            // Restored assignments could not be confirmed any sooner.
            let handoffs = self.topics.iter_mut().flat_map(|topic| &mut topic.handoff);
            handoffs.for_each(|(_, since)| *since = now);
        }
        // A connection speaks for one broker.
        self.brokers
            .values_mut()
            .for_each(|record| record.peer = record.peer.filter(|&its| its != peer));
        let (session, table) = known.unzip();
        if let Some(table) = table.filter(|_| self.brokers.is_empty()) {
            self.adopt(now, table);
        }
        match session
            .and_then(|session| self.brokers.get_mut(&session))
            .filter(|record| record.member.name == member.name)
        {
            Some(record) => record.peer = Some(peer),
            None => self.admit(now, peer, member),
        }
    }

    /// Carries on from the table of an earlier cloud, whose brokers have yet to connect.
    pub(super) fn adopt(&mut self, now: Duration, table: Table) {
        let members = table.members.into_iter();
        self.brokers
            .extend(members.map(|(session, member)| (session, KnownBroker::new(member, None))));
        self.adopt_assignments(now, table.topics);
    }

    pub(super) fn members(&self) -> BTreeMap<Session, Member> {
        let records = self.brokers.iter();
        records
            .map(|(&session, record)| (session, record.member.clone()))
            .collect()
    }

    /// A namesake that is still connected is sent the table, and is expelled if it does not answer.
    /// One that has gone leaves its topics to the newcomer, which is the same fog restarted.
    fn admit(&mut self, now: Duration, peer: u64, member: Member) {
        let namesake = self.session_named(&member.name);
        let its_peer = namesake.and_then(|namesake| self.brokers[&namesake].peer);
        if its_peer.is_some_and(|other| other != peer) {
            self.connections.entry(peer).or_default().waiting = Some(member);
            return;
        }
        self.is_stale = true;
        // Above any channel's id, so that a packet's address says which it is.
        let session = self.rng.u64(1 << 32..);
        self.brokers
            .insert(session, KnownBroker::new(member, Some(peer)));
        if let Some(namesake) = namesake {
            self.brokers.remove(&namesake);
            self.transfer_topics(now, namesake, session);
        }
    }

    pub fn handle_close(&mut self, peer: u64) {
        self.connections.remove(&peer);
        if let Some(record) = self
            .brokers
            .values_mut()
            .find(|record| record.peer == Some(peer))
        {
            record.peer = None;
            record.silence = if record.is_leaving {
                self.link_timeout
            } else {
                self.link_timeout - RECONNECT_GRACE
            };
        }
    }

    pub(super) fn let_leave(&mut self, session: Session) {
        self.brokers
            .entry(session)
            .and_modify(|record| record.is_leaving = true);
    }

    pub(super) fn check_brokers(&mut self, now: Duration) {
        let elapsed = (now - std::mem::replace(&mut self.ticked, now)).min(LONGEST_TICK);
        if !self.is_greeted {
            return;
        }
        self.brokers.retain(|_, record| {
            let connection = record.peer.and_then(|peer| self.connections.get_mut(&peer));
            if !self.topics.is_empty()
                || connection
                    .as_ref()
                    .is_none_or(|connection| connection.channel.backlog() > 0)
            {
                record.silence += elapsed;
            }
            let is_lost = record.silence > self.link_timeout;
            if let Some(connection) = connection.filter(|_| is_lost) {
                connection.channel.send(&Down::Rejoin);
            }
            self.is_stale |= is_lost;
            !is_lost
        });
        let waiting: Vec<_> = self
            .connections
            .iter_mut()
            .filter_map(|(&peer, connection)| Some((peer, connection.waiting.take()?)))
            .collect();
        waiting
            .into_iter()
            .for_each(|(peer, member)| self.admit(now, peer, member));
    }

    /// A broker is sent a table only once it has the last, so a slow one skips to the latest.
    pub(super) fn announce(&mut self) {
        if std::mem::take(&mut self.is_stale) {
            self.connections
                .values_mut()
                .for_each(|connection| connection.lacks_table = true);
        }
        let is_due = |peer: &u64| {
            self.connections.get(peer).is_some_and(|connection| {
                connection.lacks_table && connection.channel.has_reached(connection.table_mark)
            })
        };
        let due: Vec<(Session, u64)> = (self.brokers.iter())
            .filter_map(|(&you, record)| Some((you, record.peer.filter(is_due)?)))
            .collect();
        for (you, peer) in due {
            let table = Table {
                members: self.members(),
                topics: self.topics.iter().filter_map(ListedTopic::entry).collect(),
            };
            let connection = self.connections.entry(peer).or_default();
            connection.channel.send(&Down::Table { you, table });
            (connection.table_mark, connection.lacks_table) = (connection.channel.mark(), false);
        }
    }

    pub(super) fn take_report(&mut self, now: Duration, from: Session, report: Report) {
        let direct = report
            .direct_delays
            .into_iter()
            .filter(|(other, _)| self.brokers.contains_key(other))
            .collect();
        if let Some(record) = self.brokers.get_mut(&from) {
            (record.cloud_delay, record.direct_delays) = (report.cloud_delay, direct);
        }
        let mut by_stream: BTreeMap<_, _> = report
            .topics
            .into_iter()
            .map(|topic| (topic.stream, topic))
            .collect();
        for topic in &mut self.topics {
            if let Some(heard) = topic
                .assignment
                .and_then(|assignment| by_stream.remove(&assignment.stream))
            {
                self.is_stale |= topic.hear(now, from, report.span, &heard);
            }
        }
    }

    /// One way, in seconds: direct where it can be, and otherwise up to the cloud and down again.
    pub(super) fn delay(&self, from: Session, to: Session) -> f64 {
        match (self.brokers.get(&from), self.brokers.get(&to)) {
            (Some(sender), Some(receiver)) if from != to => {
                let relayed = sender.cloud_delay.saturating_add(receiver.cloud_delay);
                sender
                    .direct_delays
                    .get(&to)
                    .unwrap_or(&relayed)
                    .as_secs_f64()
            }
            _ => 0.0,
        }
    }
}

//! Which brokers there are.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::TopicController;
use super::assignments::ListedTopic;
use crate::correction::Correction;
use crate::message::{Down, Member, Report, Session, Table, TopicFrame};

/// How long a broker whose link has ended has to make another.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);
/// A lost broker's topics are placed again, but it stays in the table for this long, so that nothing
/// which it or the others have queued is dropped. An idle fog takes most of this to redial.
const MEMBERSHIP_GRACE: Duration = Duration::from_secs(60);
/// A longer pause between ticks is the cloud's own, and no broker's absence.
const LONGEST_TICK: Duration = Duration::from_millis(500);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3_600);

/// A fog's link.
#[derive(Default)]
pub(super) struct Connection {
    pub name: String,
    /// Once its broker has said hello.
    pub session: Option<Session>,
    pub delay: Duration,
    pub lacks_table: bool,
    /// Whether the last table has yet to be answered.
    pub owes_answer: bool,
    /// The blocks of results that have been sent, and the numbers of those that have not been answered.
    pub published: u64,
    pub unanswered: BTreeSet<u64>,
}

impl Connection {
    pub fn new(name: String) -> Self {
        Connection {
            name,
            lacks_table: true,
            ..Connection::default()
        }
    }
}

pub(super) struct KnownBroker {
    pub member: Member,
    pub peer: Option<u64>,
    /// For how long it has had no link.
    absence: Duration,
    pub has_clients: bool,
    pub is_leaving: bool,
    pub direct_delays: BTreeMap<Session, Duration>,
    pub correction: Correction,
    pub job_cores: f64,
    /// The most of late, so that a job's bursts move no topic back and forth.
    pub job_peak: f64,
}

impl KnownBroker {
    fn new(member: Member) -> Self {
        let cores = if member.cores.is_finite() {
            member.cores.clamp(0.01, 4_096.0)
        } else {
            1.0
        };
        KnownBroker {
            member: Member { cores, ..member },
            peer: None,
            absence: Duration::ZERO,
            has_clients: true,
            is_leaving: false,
            direct_delays: BTreeMap::new(),
            correction: Correction::default(),
            job_cores: 0.0,
            job_peak: 0.0,
        }
    }

    pub fn cores_for_topics(&self) -> f64 {
        crate::cores_for_topics(self.member.cores, self.job_peak)
    }
}

impl TopicController {
    pub(super) fn session_of(&self, peer: u64) -> Option<Session> {
        self.connections.get(&peer)?.session
    }

    /// Unless it has been without a link for too long to keep its topics.
    pub(super) fn live_broker(&self, session: &Session) -> Option<&KnownBroker> {
        (self.brokers.get(session)).filter(|record| record.absence <= self.link_timeout)
    }

    pub(super) fn session_named(&self, name: &str) -> Option<Session> {
        self.brokers
            .iter()
            .find(|(_, record)| record.member.name == name)
            .map(|(&session, _)| session)
    }

    /// With no topic listed, a broker without clients has no part in any, and nobody need know of it.
    pub(super) fn is_in_table(&self, record: &KnownBroker) -> bool {
        record.has_clients || !self.topics.is_empty()
    }

    pub(super) fn greet(
        &mut self,
        now: Duration,
        peer: u64,
        member: Member,
        has_clients: bool,
        known: Option<(Session, Table)>,
    ) {
        if !std::mem::replace(&mut self.is_greeted, true) {
            // Restored assignments could not be confirmed any sooner.
            let handoffs = self.topics.iter_mut().flat_map(|topic| &mut topic.handoff);
            handoffs.for_each(|(_, since)| *since = now);
        }
        let (claimed, table) = known.unzip();
        if let Some(table) = table.filter(|table| {
            !table.members.is_empty() && !self.brokers.values().any(|own| self.is_in_table(own))
        }) {
            self.adopt(now, table);
        }
        // A namesake with another session is the same fog before it restarted.
        let namesake = self.session_named(&member.name);
        let session = namesake.filter(|_| namesake == claimed);
        let session = session.unwrap_or_else(|| self.rng.u64(1..));
        let record = (self.brokers.entry(session)).or_insert_with(|| KnownBroker::new(member));
        (record.peer, record.absence) = (Some(peer), Duration::ZERO);
        record.has_clients = has_clients;
        (self.connections.entry(peer)).and_modify(|own| own.session = Some(session));
        self.is_table_owed = true;
        if namesake == Some(session) {
            return;
        }
        self.is_stale |= self.is_in_table(&self.brokers[&session]);
        if let Some((lost, record)) = namesake.and_then(|old| self.brokers.remove_entry(&old)) {
            self.is_stale |= self.is_in_table(&record);
            self.transfer_topics(now, lost, session);
        }
    }

    /// Carries on from the table of an earlier cloud, whose brokers have yet to connect.
    pub(super) fn adopt(&mut self, now: Duration, table: Table) {
        let members = table.members.into_iter();
        self.brokers
            .extend(members.map(|(session, member)| (session, KnownBroker::new(member))));
        self.adopt_assignments(now, table.topics);
    }

    pub(super) fn members(&self) -> BTreeMap<Session, Member> {
        let records = self.brokers.iter();
        records
            .filter(|(_, record)| self.is_in_table(record))
            .map(|(&session, record)| (session, record.member.clone()))
            .collect()
    }

    pub(super) fn close(&mut self, peer: u64, is_gone: bool) {
        let session = self.connections.remove(&peer).and_then(|own| own.session);
        if let Some(record) = session.and_then(|session| self.brokers.get_mut(&session)) {
            record.peer = None;
            record.absence = match is_gone || record.is_leaving {
                true => self.link_timeout,
                false => self.link_timeout - RECONNECT_GRACE,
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
        let is_gone = |_: &_, record: &mut KnownBroker| {
            record.absence += elapsed * u32::from(record.peer.is_none());
            let grace = MEMBERSHIP_GRACE * u32::from(!record.is_leaving);
            record.absence > self.link_timeout + grace
        };
        let gone = Vec::from_iter(self.brokers.extract_if(.., is_gone));
        self.is_stale |= gone.iter().any(|(_, record)| self.is_in_table(record));
    }

    /// A broker is sent a table only once it has the last, so a slow one skips to the latest.
    pub(super) fn announce(&mut self) {
        let is_stale = std::mem::take(&mut self.is_stale);
        if !is_stale && !std::mem::take(&mut self.is_table_owed) {
            return;
        }
        let table = Table {
            members: self.members(),
            topics: self.topics.iter().filter_map(ListedTopic::entry).collect(),
        };
        for (&peer, connection) in &mut self.connections {
            let Some(you) = connection.session else {
                continue;
            };
            let is_member = table.members.contains_key(&you);
            connection.lacks_table |= is_stale && is_member;
            if connection.lacks_table && !connection.owes_answer {
                (connection.lacks_table, connection.owes_answer) = (false, true);
                let table = if is_member {
                    table.clone()
                } else {
                    Table::default()
                };
                let frame = TopicFrame::control(&Down::Table { you, table });
                self.frames.push((peer, frame));
            }
        }
    }

    pub(super) fn take_report(&mut self, now: Duration, from: Session, report: Report) {
        let direct = report
            .direct_delays
            .into_iter()
            .filter(|(other, _)| self.brokers.contains_key(other))
            .collect();
        if let Some(record) = self.brokers.get_mut(&from) {
            record.direct_delays = direct;
            record.job_cores = f64::from(report.job_cores.max(0.0)).min(record.member.cores);
        }
        let interval = report.interval.min(LONGEST_INTERVAL);
        for heard in report.topics {
            if let Some(&index) = self.streams.get(&heard.stream) {
                self.is_stale |= self.topics[index].hear(now, from, interval, &heard);
            }
        }
    }

    /// One way, in seconds: direct where it can be, and otherwise up to the cloud and down again.
    pub(super) fn delay(&self, from: Session, to: Session) -> f64 {
        match (self.brokers.get(&from), self.brokers.get(&to)) {
            (Some(sender), Some(receiver)) if from != to => {
                let links = sender.peer.iter().chain(&receiver.peer);
                let links = links.filter_map(|peer| self.connections.get(peer));
                let relayed = links.map(|connection| connection.delay).sum();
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

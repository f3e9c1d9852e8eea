//! What a broker tells the cloud of its topics, in a bounded number of bytes a second.
//!
//! A few topics are all reported every second. Many take turns, and those in trouble go first.

use std::time::Duration;

use super::{Broker, Topic};
use crate::StreamId;
use crate::message::{Report, Session, TopicCounters, TopicReport, Up, UplinkEffect};
use fogline_base::encoding;

const SECOND: Duration = Duration::from_secs(1);
/// For one second's reports of all brokers together. But each may always report so many topics.
const FLEET_BYTES: usize = 6_500;
const LEAST_TOPICS: usize = 12;
/// What a topic takes in a report, at least.
const TOPIC_BYTES: usize = 32;
/// A broker with nothing to tell stops reporting after this long, by which its topics' rates have decayed.
const IDLE_REPORTS: Duration = Duration::from_secs(60);
/// A smaller change in the job's share of the cores is not worth a packet of its own.
const NOTABLE_SHARE: f64 = 0.2;

#[derive(Default)]
pub(super) struct Reports {
    last: Duration,
    /// When it last had anything to tell.
    pub had_news: Duration,
    is_busy: bool,
    /// What a topic took in the last report, on average.
    topic_bytes: usize,
    /// What the cloud has been told on this link.
    direct: Vec<Session>,
    job_cores: f32,
}

impl Reports {
    pub fn restart(&mut self) {
        (self.direct, self.job_cores) = (Vec::new(), 0.0);
    }
}

/// What one topic has done since its last report.
pub(super) struct Unreported {
    counters: TopicCounters,
    since: Duration,
    reported: Duration,
    /// It is in trouble, or its last report said so.
    is_urgent: bool,
    is_troubled: bool,
}

impl Unreported {
    pub fn since(now: Duration) -> Self {
        Unreported {
            counters: TopicCounters::default(),
            since: now,
            reported: now,
            is_urgent: false,
            is_troubled: false,
        }
    }
}

impl Topic {
    /// Adds the counters of the second that began at `then`. Returns whether there is any news.
    fn close_second(&mut self, then: Duration, counters: &TopicCounters) -> bool {
        let (own, target) = (&mut self.unreported, self.target.as_secs_f64());
        let is_late = counters.latency.p90().is_some_and(|p90| p90 > target);
        let home = self.home.as_ref();
        let is_stuck = home.is_some_and(|home| home.queued > 0 && counters.processed == 0);
        let is_troubled = is_late || is_stuck || home.is_some_and(|home| home.is_stopped);
        if is_troubled && !own.is_urgent {
            // Better times would hide it.
            (own.counters, own.since) = (TopicCounters::default(), then);
        }
        own.counters.merge(counters);
        own.is_troubled |= is_troubled;
        own.is_urgent |= is_troubled;
        is_stuck || own.counters != TopicCounters::default()
    }

    fn take_report(&mut self, now: Duration) -> TopicReport {
        let past = std::mem::replace(&mut self.unreported, Unreported::since(now));
        self.unreported.is_urgent = past.is_troubled;
        let home = self.home.as_ref();
        TopicReport {
            stream: self.assignment.stream,
            span: (now - past.since).as_millis().min(u32::MAX.into()) as u32,
            held: home.map(|home| home.epoch),
            is_stopped: home.is_some_and(|home| home.is_stopped),
            queued: home.map_or(0, |home| home.queued),
            counters: past.counters,
        }
    }
}

impl Broker {
    pub(super) fn report(&mut self, now: Duration) {
        if now - self.reports.last < SECOND {
            return;
        }
        let streams = self.close_second(now);
        let is_busy = self.clients.prefixes().len() > 0 || self.homed > 0;
        if std::mem::replace(&mut self.reports.is_busy, is_busy) != is_busy {
            self.uplink.effects.push(UplinkEffect::Busy(is_busy));
        }
        self.watch_backlog(now);
        let (interval, topics) = self.take_due(now, streams);

        // A broker that has nothing to do with any topic leaves its link quiet.
        let direct_delays = self.peers.direct_delays();
        let direct = Vec::from_iter(direct_delays.iter().map(|&(session, _)| session));
        let change = f64::from((self.job_cores - self.reports.job_cores).abs());
        let has_job_changed = !self.topics.is_empty() && change > NOTABLE_SHARE * self.member.cores;
        if self.uplink.has_table()
            && (direct != self.reports.direct || has_job_changed || !topics.is_empty())
        {
            (self.reports.direct, self.reports.job_cores) = (direct, self.job_cores);
            self.uplink.send(&Up::Report(Report {
                interval,
                job_cores: self.job_cores,
                direct_delays,
                topics,
            }));
        }
    }

    /// Returns the topics that live here or have news.
    fn close_second(&mut self, now: Duration) -> Vec<StreamId> {
        let (then, mut streams) = (std::mem::replace(&mut self.reports.last, now), Vec::new());
        for (&stream, topic) in &mut self.topics {
            let counters = std::mem::take(&mut topic.counters);
            self.totals.add(&topic.name, &counters);
            let has_news = topic.close_second(then, &counters);
            if has_news {
                self.reports.had_news = now;
            }
            match has_news || topic.home.is_some() {
                true => streams.push(stream),
                false => topic.unreported = Unreported::since(now),
            }
        }
        streams
    }

    /// Returns how often each has its turn, and the reports of those that have it now.
    fn take_due(&mut self, now: Duration, streams: Vec<StreamId>) -> (Duration, Vec<TopicReport>) {
        let each = self.reports.topic_bytes.max(TOPIC_BYTES);
        let most = (FLEET_BYTES / each / (self.peers.len() + 1)).max(LEAST_TOPICS);
        // It allows for the places that topics in trouble take.
        let interval = match streams.len() {
            count if count <= most => Duration::ZERO,
            count => SECOND * (2 * count / most) as u32,
        };
        if now - self.reports.had_news > IDLE_REPORTS + 2 * interval {
            return (interval, Vec::new());
        }
        let mut due = Vec::from_iter(streams.into_iter().map(|stream| {
            let own = &self.topics[&stream].unreported;
            (!own.is_urgent, own.reported, stream)
        }));
        due.sort_unstable();
        let urgent = due.partition_point(|(is_routine, ..)| !is_routine);
        let places = most - (due.len() - urgent).min(most / 4);
        due.drain(places.min(urgent)..urgent);
        let reports = (due.into_iter().take(most))
            .filter_map(|(_, _, stream)| Some(self.topics.get_mut(&stream)?.take_report(now)));
        let reports = Vec::from_iter(reports);
        self.reports.topic_bytes = encoding::encode(&reports).len() / reports.len().max(1);
        (interval, reports)
    }
}

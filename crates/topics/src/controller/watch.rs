//! What the cloud has measured of one topic.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::history::LatencyHistory;
use super::miss::MissWatch;
use super::rate::RateEstimate;
use crate::TopicSpec;
use crate::message::{Session, TopicReport};
use crate::model::Load;
use fogline_base::histogram::Histogram;

/// A p90 is taken once it has this many messages, or after this long with fewer.
const FULL_WINDOW: u64 = 50;
const LONGEST_WINDOW: Duration = Duration::from_secs(5);
/// How long a fog counts as having a topic's clients after it last reported any.
const CLIENT_MEMORY: Duration = Duration::from_secs(30);
/// A rate or a processing time is averaged over about this many messages, at least.
pub const SMOOTHING_MESSAGES: f64 = 20.0;
/// The rate that is shown is the mean over the reports of about this long, or of the last one.
const RATE_SPAN: Duration = Duration::from_secs(5);

pub struct LatencyWatch {
    pub load: Load,
    rate: RateEstimate,
    /// The guess stands until a message has come, or a late publisher would find its broker taken.
    has_traffic: bool,
    /// The messages in each of its home's latest reports, and the span of that.
    arrivals: VecDeque<(u64, Duration)>,
    pub p90: Option<f64>,
    pub history: LatencyHistory,
    pub miss: MissWatch,
    target: Duration,
    pub queued: u64,
    /// Its queue is long but shortening, so its latency tells of the past.
    pub is_draining: bool,
    window: BTreeMap<Session, Histogram>,
    window_start: Duration,
    /// At fogs whose topics take turns in reports: the last p90, and when the next is due.
    standing: BTreeMap<Session, (f64, Duration)>,
    /// Where its clients are attached, and when that was next to be heard.
    pub publishers: BTreeMap<Session, Duration>,
    pub subscribers: BTreeMap<Session, Duration>,
}

impl LatencyWatch {
    pub fn new(spec: &TopicSpec) -> Self {
        LatencyWatch {
            load: spec.load(),
            rate: RateEstimate::new(spec.load().rate),
            has_traffic: false,
            arrivals: VecDeque::new(),
            p90: None,
            history: LatencyHistory::default(),
            miss: MissWatch::default(),
            target: spec.target,
            queued: 0,
            is_draining: false,
            window: BTreeMap::new(),
            window_start: Duration::ZERO,
            standing: BTreeMap::new(),
            publishers: BTreeMap::new(),
            subscribers: BTreeMap::new(),
        }
    }

    pub(crate) fn hear_clients(
        &mut self,
        now: Duration,
        from: Session,
        interval: Duration,
        report: &TopicReport,
    ) {
        let next = now + interval;
        match report
            .counters
            .latency
            .p90()
            .filter(|_| !interval.is_zero())
        {
            Some(p90) => self.standing.insert(from, (p90, next + super::PERIOD)),
            None => self.standing.remove(&from),
        };
        self.window
            .entry(from)
            .or_default()
            .merge(&report.counters.latency);
        if report.counters.published > 0 {
            self.publishers.insert(from, next);
        }
        if report.counters.delivered > 0 {
            self.subscribers.insert(from, next);
        }
    }

    /// From a broker that has been its home for the whole span.
    pub(crate) fn hear_home(&mut self, span: Duration, report: &TopicReport) {
        let (counters, seconds) = (&report.counters, span.as_secs_f64().max(1e-3));
        self.has_traffic |= counters.arrived > 0;
        self.arrivals.push_back((counters.arrived, span));
        let spans = self
            .arrivals
            .iter()
            .rev()
            .scan(Duration::ZERO, |sum, (_, span)| {
                *sum += (*span).max(crate::TICK);
                Some(*sum)
            });
        let kept = spans.take_while(|&sum| sum < RATE_SPAN).count().max(1);
        self.arrivals.drain(..self.arrivals.len() - kept);
        if self.has_traffic {
            self.load.rate = self.rate.update(counters.arrived as f64 / seconds, seconds);
        }
        if counters.processed > 0 {
            let work = counters.cpu_micros as f64 / 1e6 / counters.processed as f64;
            self.load.work +=
                (counters.processed as f64 / SMOOTHING_MESSAGES).min(0.5) * (work - self.load.work);
        }
        self.is_draining = report.queued < self.queued && self.queued as f64 > self.load.rate / 4.0;
        self.queued = report.queued;
    }

    /// Messages a second. Unlike the rate in `load`, it owes nothing to the topics file.
    pub(crate) fn measured_rate(&self) -> f64 {
        let sum = |(count, seconds), &(more, span): &(u64, Duration)| {
            (count + more as f64, seconds + span.as_secs_f64())
        };
        let (count, seconds): (f64, f64) = self.arrivals.iter().fold((0.0, 0.0), sum);
        count / seconds.max(1e-3)
    }

    /// While the topic has no broker, its last figures must not pass for present ones.
    pub(crate) fn lose_home(&mut self, now: Duration) {
        self.arrivals.clear();
        self.standing.clear();
        self.p90 = None;
        self.history.add(now, None);
    }

    /// Returns the p90 at the fog where it was worst, if there were enough messages to go by.
    pub(crate) fn close_window(&mut self, now: Duration) -> Option<f64> {
        self.publishers.retain(|_, due| now < *due + CLIENT_MEMORY);
        self.subscribers.retain(|_, due| now < *due + CLIENT_MEMORY);
        let count = self
            .window
            .values()
            .map(Histogram::count)
            .max()
            .unwrap_or(0);
        self.standing.retain(|_, (_, due)| now < *due);
        let is_awaited = count == 0 && !self.standing.is_empty() && self.p90.is_some();
        if is_awaited || count < FULL_WINDOW && now - self.window_start < LONGEST_WINDOW {
            return None;
        }
        self.p90 = self
            .window
            .values()
            .filter_map(Histogram::p90)
            .chain(self.standing.values().map(|(p90, _)| *p90))
            .max_by(f64::total_cmp);
        self.history.add(now, self.p90);
        self.miss.add(now, self.p90, self.target);
        self.restart_window(now);
        self.p90.filter(|_| count >= FULL_WINDOW / 10)
    }

    pub(crate) fn restart_window(&mut self, now: Duration) {
        self.window.clear();
        self.window_start = now;
    }
}

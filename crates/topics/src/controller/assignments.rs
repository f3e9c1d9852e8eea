//! Keeps every listed topic on a broker, and carries out moves.

use std::collections::BTreeMap;
use std::time::Duration;

use super::TopicController;
use super::watch::LatencyWatch;
use crate::correction::Correction;
use crate::message::{Assignment, Entry, Session, TopicReport};
use crate::status::MoveSummary;
use crate::{StreamId, TopicSpec};
use fogline_base::spelling;

/// A handoff that takes longer was lost, and its topic starts afresh.
const HANDOFF_TIMEOUT: Duration = Duration::from_secs(60);
const KEPT_DECISIONS: usize = 50;

pub(super) struct ListedTopic {
    pub spec: TopicSpec,
    pub assignment: Option<Assignment>,
    /// Until its home confirms that it has it: the broker that it is leaving, and since when.
    pub handoff: Option<(Session, Duration)>,
    /// When it came to its home.
    pub assigned: Duration,
    pub pin: Option<String>,
    pub watch: LatencyWatch,
    pub correction: Correction,
    /// Windows in a row in which it missed its target.
    pub misses: u32,
    /// When it last missed, and when a topic last came to its broker or left.
    pub missed: Duration,
    pub neighbours_changed: Duration,
    pub is_stopped: bool,
}

impl ListedTopic {
    pub fn new(spec: TopicSpec) -> Self {
        let watch = LatencyWatch::new(&spec);
        ListedTopic {
            spec,
            assignment: None,
            handoff: None,
            assigned: Duration::ZERO,
            pin: None,
            watch,
            correction: Correction::default(),
            misses: 0,
            missed: Duration::ZERO,
            neighbours_changed: Duration::ZERO,
            is_stopped: false,
        }
    }

    pub fn entry(&self) -> Option<Entry> {
        Some(Entry {
            name: self.spec.name.clone(),
            processing: self.spec.processing.clone(),
            target: self.spec.target,
            assignment: self.assignment?,
        })
    }

    /// Returns whether the table was wrong, as one taken from a broker that was behind can be.
    fn confirm(&mut self, home: Session, epoch: u64) -> bool {
        let Some(assignment) = self.assignment.as_mut().filter(|assignment| {
            epoch > assignment.epoch || (epoch, home) == (assignment.epoch, assignment.home)
        }) else {
            return false;
        };
        self.handoff = None;
        std::mem::replace(
            assignment,
            Assignment {
                epoch,
                home,
                ..*assignment
            },
        )
        .epoch
            != epoch
    }

    /// Returns whether the table was wrong.
    pub fn hear(
        &mut self,
        now: Duration,
        from: Session,
        interval: Duration,
        report: &TopicReport,
    ) -> bool {
        self.watch.hear_clients(now, from, interval, report);
        let Some(epoch) = report.held else {
            return false;
        };
        let span = Duration::from_millis(report.span.into());
        self.is_stopped = report.is_stopped;
        if self.handoff.is_none() && now - self.assigned >= span {
            self.watch.hear_home(span, report);
        }
        self.confirm(from, epoch)
    }
}

impl TopicController {
    pub(super) fn confirm(&mut self, home: Session, stream: StreamId, epoch: u64) {
        if let Some(&index) = self.streams.get(&stream) {
            self.is_stale |= self.topics[index].confirm(home, epoch);
        }
    }

    pub(super) fn adopt_assignments(&mut self, now: Duration, entries: Vec<Entry>) {
        let mut entries: BTreeMap<String, Entry> = entries
            .into_iter()
            .map(|entry| (entry.name.clone(), entry))
            .collect();
        for topic in &mut self.topics {
            let entry = entries
                .remove(&topic.spec.name)
                .filter(|entry| entry.processing == topic.spec.processing);
            topic.assignment = entry.map(|entry| entry.assignment);
            (topic.handoff, topic.assigned) = (
                topic.assignment.map(|assignment| (assignment.home, now)),
                now,
            );
        }
        let topics = self.topics.iter().enumerate();
        let streams = topics.filter_map(|(index, topic)| Some((topic.assignment?.stream, index)));
        self.streams = streams.collect();
    }

    /// Holds a topic on one fog, or with `None` gives it back to the controller.
    pub fn pin(&mut self, now: Duration, name: &str, fog: Option<String>) -> Result<(), String> {
        if let Some(fog) = fog.as_ref().filter(|fog| self.session_named(fog).is_none()) {
            let names = self.brokers.values().map(|record| &record.member.name);
            return Err(format!(
                "no fog is named `{fog}`{}",
                spelling::hint(fog, names)
            ));
        }
        let Some(topic) = self.topics.iter_mut().find(|topic| topic.spec.name == name) else {
            let names = self.topics.iter().map(|topic| &topic.spec.name);
            return Err(format!(
                "no topic `{name}` is listed{}",
                spelling::hint(name, names)
            ));
        };
        (topic.pin, self.is_stale) = (fog, true);
        self.assign_topics(now);
        Ok(())
    }

    /// Places topics that have no broker, or one that is lost or leaving, and follows pins.
    pub(super) fn assign_topics(&mut self, now: Duration) {
        let is_staying = |session: &Session| {
            self.live_broker(session)
                .is_some_and(|record| !record.is_leaving)
        };
        let (mut homeless, mut pinned) = (Vec::new(), Vec::new());
        for (index, topic) in self.topics.iter().enumerate() {
            let handoff_failed = topic.handoff.is_some_and(|(from, since)| {
                self.live_broker(&from).is_none() || now - since > HANDOFF_TIMEOUT
            });
            let pin = topic
                .pin
                .as_ref()
                .and_then(|fog| self.session_named(fog))
                .filter(is_staying);
            match topic.assignment.filter(|assignment| {
                self.live_broker(&assignment.home).is_some() && !handoff_failed
            }) {
                None => homeless.push((index, true)),
                Some(_) if topic.handoff.is_some() => {}
                Some(assignment) if !is_staying(&assignment.home) => homeless.push((index, false)),
                Some(assignment) => pinned.extend(
                    pin.filter(|&pin| pin != assignment.home)
                        .map(|pin| (index, pin)),
                ),
            }
        }
        for (topic, to) in pinned {
            self.start_move(now, topic, to, "it is pinned there".into());
        }
        if homeless.is_empty() {
            return;
        }
        let homes = self.find_homes(homeless.iter().map(|(topic, _)| *topic).collect());
        for (topic, is_lost) in homeless {
            match homes.get(&topic) {
                Some(&home) if is_lost => self.start_afresh(now, topic, home),
                Some(&home) => self.start_move(now, topic, home, "its broker is stopping".into()),
                None => {}
            }
        }
    }

    pub(super) fn transfer_topics(&mut self, now: Duration, lost: Session, heir: Session) {
        for index in 0..self.topics.len() {
            if self.topics[index]
                .assignment
                .is_some_and(|assignment| assignment.home == lost)
            {
                self.start_afresh(now, index, heir);
            }
        }
    }

    fn start_afresh(&mut self, now: Duration, index: usize, home: Session) {
        if self.topics[index].assignment.is_some() {
            self.restarts += 1;
            self.unsettled.insert(home);
            self.record(
                now,
                index,
                home,
                "its broker was lost, so it starts afresh".into(),
            );
        }
        let (stream, topic) = (self.rng.u64(..), &mut self.topics[index]);
        if let Some(old) = topic.assignment {
            self.streams.remove(&old.stream);
        }
        self.streams.insert(stream, index);
        (topic.assignment, topic.handoff, topic.assigned) = (
            Some(Assignment {
                stream,
                epoch: 0,
                home,
            }),
            Some((home, now)),
            now,
        );
        self.is_stale = true;
    }

    pub(super) fn start_move(
        &mut self,
        now: Duration,
        index: usize,
        home: Session,
        reason: String,
    ) {
        let Some(assignment) = self.topics[index].assignment else {
            return;
        };
        self.moves += 1;
        self.record(now, index, home, reason);
        self.unsettled.extend([assignment.home, home]);
        let topic = &mut self.topics[index];
        (topic.assignment, topic.handoff, topic.assigned) = (
            Some(Assignment {
                epoch: assignment.epoch.saturating_add(1),
                home,
                ..assignment
            }),
            Some((assignment.home, now)),
            now,
        );
        self.is_stale = true;
    }

    /// Forgets what was measured on the brokers of the latest moves.
    pub(super) fn restart_windows(&mut self, now: Duration) {
        if self.unsettled.is_empty() {
            return;
        }
        let brokers = std::mem::take(&mut self.unsettled);
        for topic in &mut self.topics {
            if (topic.assignment).is_some_and(|own| brokers.contains(&own.home)) {
                (topic.misses, topic.neighbours_changed) = (0, now);
                topic.watch.restart_window(now);
            }
        }
    }

    fn record(&mut self, now: Duration, index: usize, to: Session, reason: String) {
        let topic = &self.topics[index];
        let name = |session| {
            self.brokers
                .get(&session)
                .map(|record| record.member.name.clone())
        };
        self.decisions.push_back(MoveSummary {
            number: self.moves + self.restarts,
            at_seconds: now.as_secs_f64(),
            topic: topic.spec.name.clone(),
            from: topic
                .assignment
                .and_then(|assignment| name(assignment.home)),
            to: name(to).unwrap_or_default(),
            reason,
        });
        self.decisions
            .back()
            .inspect(|decision| tracing::info!("{decision}"));
        self.decisions
            .drain(..self.decisions.len().saturating_sub(KEPT_DECISIONS));
    }
}

//! The cloud's account of brokers and topics.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{LatencyPast, TopicController};
use crate::status::{BrokerSummary, TopicSummary, TopicsStatus};

impl TopicController {
    /// `None` unless the topic is listed.
    pub fn latency_history(
        &self,
        now: Duration,
        name: &str,
        span: Duration,
    ) -> Option<LatencyPast> {
        let topic = self.topics.iter().find(|topic| topic.spec.name == name)?;
        Some(LatencyPast {
            now_seconds: now.as_secs_f64(),
            target_seconds: topic.spec.target.as_secs_f64(),
            points: topic.watch.history.since(now.saturating_sub(span)),
        })
    }

    pub fn status(&self) -> TopicsStatus {
        let predictions = self.layout().predictions();
        let name = |session| {
            self.brokers
                .get(session)
                .map(|record| record.member.name.clone())
        };
        let mut shares = BTreeMap::<_, (usize, f64)>::new();
        for topic in &self.topics {
            if let Some(assignment) = topic.assignment
                && let Some(home) = self.brokers.get(&assignment.home)
            {
                let busy = self.models.on(&home.member.hardware).busy(topic.watch.load);
                let (count, load) = shares.entry(assignment.home).or_default();
                (*count, *load) = (*count + 1, *load + busy);
            }
        }
        let brokers = self.brokers.iter().map(|(session, record)| {
            let (topics, load) = shares.get(session).copied().unwrap_or_default();
            BrokerSummary {
                name: record.member.name.clone(),
                connected: record.peer.is_some(),
                cores: record.member.cores,
                job_cores: record.job_cores,
                topics,
                load,
                direct: record.direct_delays.keys().filter_map(name).collect(),
                model: self.models.on(&record.member.hardware).describe(),
            }
        });
        let mut brokers: Vec<BrokerSummary> = brokers.collect();
        brokers.sort_by(|a, b| a.name.cmp(&b.name));
        let topics = self
            .topics
            .iter()
            .enumerate()
            .map(|(index, topic)| TopicSummary {
                name: topic.spec.name.clone(),
                broker: topic
                    .assignment
                    .as_ref()
                    .and_then(|assignment| name(&assignment.home)),
                moving: topic.handoff.is_some(),
                stopped: topic.is_stopped,
                pinned: topic.pin.is_some(),
                pinned_to: topic.pin.clone(),
                rate: topic.watch.measured_rate(),
                planned_rate: topic.watch.load.rate,
                work_seconds: topic.watch.load.work,
                target_seconds: topic.spec.target.as_secs_f64(),
                p90_seconds: topic.watch.p90,
                miss: topic.watch.miss.last,
                predicted_seconds: predictions
                    .get(&index)
                    .map(|(_, p90)| *p90)
                    .filter(|p90| p90.is_finite()),
                correction: topic.correction.factor(),
                queued: topic.watch.queued,
            });
        TopicsStatus {
            brokers,
            topics: topics.collect(),
            headroom: self.headroom.share(),
            moves: self.moves,
            restarts: self.restarts,
            relayed_bytes: self.relayed_bytes,
            decisions: self.decisions.iter().cloned().collect(),
        }
    }
}

//! Corrects the model and the headroom by the latencies that are measured.

use std::time::Duration;

use super::TopicController;

/// After a move, latencies on its brokers still tell of the placement before it.
const SETTLING: Duration = Duration::from_secs(2);
/// One window over the target may be chance.
const LASTING_MISSES: u32 = 2;
/// The share of an error that a topic's correction takes up in one window, and its broker's.
const LEARNING: (f64, f64) = (0.2, 0.05);
const LEARNING_FROM_MISSES: (f64, f64) = (0.7, 0.3);
/// The share of its correction that an unused broker loses each round, to get another chance.
const FADING: f64 = 0.02;

impl TopicController {
    /// How many have had a p90 of late.
    pub(super) fn active_topics(&self) -> usize {
        let topics = self.topics.iter();
        topics.filter(|topic| topic.watch.p90.is_some()).count()
    }

    pub(super) fn learn(&mut self, now: Duration) {
        let layout = self.layout();
        let expected: Vec<_> = layout
            .predictions()
            .into_iter()
            .map(|(topic, (site, p90))| {
                (
                    topic,
                    layout.sessions[site],
                    p90,
                    layout.problem.sites[site].delay(topic),
                    layout.sets[site].len(),
                )
            })
            .collect();
        drop(layout);
        let active = self.active_topics();
        self.brokers
            .values_mut()
            .for_each(|record| record.correction.fade(FADING));
        for (index, session, predicted, delay, neighbours) in expected {
            let topic = &mut self.topics[index];
            let Some(measured) = topic.watch.close_window(now) else {
                topic.misses *= u32::from(topic.watch.p90.is_some());
                continue;
            };
            if now - topic.neighbours_changed < SETTLING || topic.watch.is_draining {
                continue;
            }
            let is_miss = measured > topic.spec.target.as_secs_f64();
            topic.misses = if is_miss {
                topic.misses.saturating_add(1)
            } else {
                0
            };
            topic.missed = if is_miss { now } else { topic.missed };
            // No headroom would help a topic that is alone, or one that goes on missing.
            if !is_miss || neighbours > 1 && topic.misses <= LASTING_MISSES {
                self.headroom.count_window(is_miss, active);
            }
            // A miss that lasts may be the broker's doing, which only a move away can show.
            let (own, shared) = if topic.misses >= LASTING_MISSES {
                LEARNING_FROM_MISSES
            } else {
                LEARNING
            };
            topic
                .correction
                .learn(measured - delay, predicted - delay, own);
            if let Some(record) = self.brokers.get_mut(&session) {
                record.correction.learn(
                    measured - delay,
                    predicted - delay,
                    shared / neighbours as f64,
                );
            }
        }
    }
}

//! Guesses when a broker has stopped sending because it waits for acknowledgements.
//!
//! A broker sends only so many messages ahead. It need not say how many, nor keep to one number. So
//! a silence that is long for this stream calls for a sync.

use std::time::{Duration, Instant};

use super::packet::Version;

/// Keeps the position that is stored with each batch small.
const MOST_OWED: usize = 1024;
/// In usual gaps. Messages that come at random seldom leave one so long.
const LONG_SILENCE: u32 = 8;
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub struct Window {
    /// No broker waits with fewer messages than this unacknowledged.
    narrowest: usize,
    /// The last arrival or acknowledgement. A broker that was waiting sends at once after the latter.
    last_event: Instant,
    /// A moving average of the time from such an event to the next message.
    gap: Duration,
    pub acknowledge_by: Option<Instant>,
}

impl Window {
    pub fn new(version: Version, now: Instant) -> Self {
        Window {
            // Some brokers send fewer than a client of version 5 asks for, such as 20 or 32.
            narrowest: if version == Version::V5 { 16 } else { 1 },
            last_event: now,
            gap: Duration::ZERO,
            acknowledge_by: None,
        }
    }

    /// With this message, `owed` are waiting.
    pub fn arrived(&mut self, now: Instant, owed: usize) {
        let gap = now - std::mem::replace(&mut self.last_event, now);
        self.gap = (self.gap * 3 + gap.min(LONGEST_WAIT / 4)) / 4;
        let patience = match owed {
            MOST_OWED.. => Duration::ZERO,
            _ => (self.gap * LONG_SILENCE).clamp(SHORTEST_WAIT, LONGEST_WAIT),
        };
        self.acknowledge_by = (owed >= self.narrowest).then(|| now + patience);
    }

    pub fn acknowledged(&mut self, now: Instant) {
        (self.last_event, self.acknowledge_by) = (now, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minute of 50 messages a second, synced every 5 s or when asked. Gives the count of syncs,
    /// and the longest queue at the broker.
    fn minute(broker_window: usize) -> (usize, usize) {
        let start = Instant::now();
        let mut window = Window::new(Version::V3, start);
        let (mut queued, mut owed, mut syncs, mut longest) = (0, 0, 0, 0);
        for millis in 1..=60_000 {
            let now = start + Duration::from_millis(millis);
            queued += usize::from(millis % 20 == 0);
            while queued > 0 && owed < broker_window {
                (queued, owed) = (queued - 1, owed + 1);
                window.arrived(now, owed);
            }
            longest = longest.max(queued);
            if millis % 5000 == 0 || window.acknowledge_by.is_some_and(|due| now >= due) {
                (owed, syncs) = (0, syncs + 1);
                window.acknowledged(now);
            }
        }
        (syncs, longest)
    }

    #[test]
    fn no_window_backs_up_and_a_wide_one_is_synced_only_at_the_interval() {
        for narrow in [1, 2, 10, 20, 100] {
            assert!(minute(narrow).1 <= 10, "{narrow}: {:?}", minute(narrow));
        }
        assert_eq!(minute(1000), (12, 0));
    }
}

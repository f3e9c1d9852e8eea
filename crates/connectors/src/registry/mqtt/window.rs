//! Guesses when a broker has stopped sending because it waits for acknowledgements.
//!
//! A broker sends only so many messages ahead. It need not say how many, nor keep to one number. So
//! a silence that is long for this stream calls for a sync. While few messages are unacknowledged it
//! must be longer, unless the broker has been seen to wait with as few.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::packet::Version;

/// Keeps the position that is stored with each batch small.
const MOST_OWED: usize = 1024;
/// Most brokers send at least this many ahead.
const USUAL_WINDOW: usize = 16;
/// In gaps between messages. Those that come at random seldom leave one so long.
const LONG_SILENCE: u32 = 8;
const IF_LIKELY: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(1);
const IF_UNLIKELY: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(10);
/// How long a broker may take to act on an acknowledgement, besides the round trip. Nagle's
/// algorithm alone can take 40 ms.
const REACTION_TIME: Duration = Duration::from_millis(50);

pub struct Window {
    /// The last arrival or acknowledgement.
    last_event: Instant,
    /// A moving average of the time from such an event to the next message.
    usual_gap: Duration,
    /// Set from an acknowledgement until the next message, with the round trip once that is known.
    after_ack: Option<Option<Duration>>,
    /// How many were unacknowledged at the last arrival.
    owed: usize,
    /// With fewer unacknowledged, the window is unlikely to be full. It is under the usual only if
    /// the last acknowledgement, with so few, let a message out at once.
    likely_size: usize,
    /// Whether it may send only one at a time, as brokers of version 3 are often set to.
    may_be_lockstep: bool,
    pub acknowledge_by: Option<Instant>,
}

impl Window {
    pub fn new(version: Version, now: Instant) -> Self {
        Window {
            last_event: now,
            usual_gap: Duration::ZERO,
            after_ack: None,
            owed: 0,
            likely_size: USUAL_WINDOW,
            may_be_lockstep: version == Version::V3,
            acknowledge_by: None,
        }
    }

    /// With this message, `owed` are waiting.
    pub fn arrived(&mut self, now: Instant, owed: usize) {
        let mut gap = now - std::mem::replace(&mut self.last_event, now);
        if let Some(round_trip) = self.after_ack.take() {
            let was_waiting = round_trip.is_none_or(|trip| gap < trip * 2 + REACTION_TIME);
            self.likely_size = match was_waiting {
                true => self.owed.min(USUAL_WINDOW),
                false => USUAL_WINDOW,
            };
            // The round trip is no part of the stream's own pace.
            gap *= u32::from(!was_waiting);
        }
        self.owed = owed;
        self.usual_gap = (self.usual_gap * 3 + gap.min(*IF_LIKELY.end() / 4)) / 4;
        self.may_be_lockstep &= owed <= 1;
        let (gap, bounds) = match self.may_be_lockstep || owed >= self.likely_size {
            true => (self.usual_gap, IF_LIKELY),
            false => (gap, IF_UNLIKELY),
        };
        let patience = (gap * LONG_SILENCE).clamp(*bounds.start(), *bounds.end());
        self.acknowledge_by = Some(if owed < MOST_OWED {
            now + patience
        } else {
            now
        });
    }

    pub fn acknowledged(&mut self, now: Instant) {
        (self.last_event, self.after_ack, self.acknowledge_by) = (now, Some(None), None);
    }

    /// The ping that followed the acknowledgement has been answered.
    pub fn answered(&mut self, now: Instant) {
        if let Some(round_trip) = &mut self.after_ack {
            round_trip.get_or_insert(now - self.last_event);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minute of a message each `period` milliseconds, synced every 5 s or when asked. Gives the
    /// count of syncs, and the longest queue at the broker.
    fn minute(period: u64, broker_window: usize) -> (usize, usize) {
        let start = Instant::now();
        let mut window = Window::new(Version::V5, start);
        let (mut queued, mut owed, mut syncs, mut longest) = (0, 0, 0, 0);
        for millis in 1..=60_000 {
            let now = start + Duration::from_millis(millis);
            queued += usize::from(millis % period == 7);
            while queued > 0 && owed < broker_window {
                (queued, owed) = (queued - 1, owed + 1);
                window.arrived(now, owed);
            }
            window.answered(now);
            longest = longest.max(queued);
            if millis % 5000 == 0 || window.acknowledge_by.is_some_and(|due| now >= due) {
                (owed, syncs) = (0, syncs + 1);
                window.acknowledged(now);
            }
        }
        (syncs, longest)
    }

    #[test]
    fn no_window_backs_up_for_over_a_second() {
        for narrow in [1, 2, 10, 20, 100] {
            assert!(
                minute(20, narrow).1 <= 50,
                "{narrow}: {:?}",
                minute(20, narrow)
            );
        }
    }

    #[test]
    fn a_narrow_window_is_synced_about_once_each_time_that_it_fills() {
        for narrow in [5, 10, 20] {
            let (syncs, fills) = (minute(100, narrow).0, 600 / narrow);
            // The interval adds twelve.
            assert!(syncs <= fills + 12, "{narrow}: {syncs}");
        }
    }

    #[test]
    fn a_wide_window_is_synced_only_at_the_interval() {
        assert_eq!([minute(20, 1000), minute(100, 1000)], [(12, 0); 2]);
        // A message that comes just after a sync looks as if it had waited.
        assert!((12..=14).contains(&minute(3500, 1000).0));
    }
}

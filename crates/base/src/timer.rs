//! When a state machine next needs the clock. Waking costs an idle node more than anything that it
//! then does, so it asks for the clock often only while something is happening.

use std::time::Duration;

/// The precision of a node's timers while anything is happening.
pub const TICK: Duration = Duration::from_millis(50);

/// How often to look again while frames wait on a pacer. Well under the burst that it allows.
pub const PACING_TICK: Duration = Duration::from_millis(5);

const LONGEST_SLEEP: Duration = Duration::from_millis(500);

pub struct IdleTimer {
    longest: Duration,
    /// Set from an event until the timers have run a tick after it.
    busy_until: Option<Duration>,
}

impl IdleTimer {
    /// A sleep makes a heartbeat late by at most half of the time between two.
    pub fn new(link_timeout: Duration) -> Self {
        IdleTimer {
            longest: (link_timeout / 10).clamp(TICK, LONGEST_SLEEP),
            busy_until: None,
        }
    }

    /// An event may leave something to do shortly, such as confirming what has arrived.
    pub fn note_event(&mut self, now: Duration) {
        self.busy_until = Some(now + TICK);
    }

    pub fn note_timeout(&mut self, now: Duration) {
        self.busy_until.take_if(|until| now >= *until);
    }

    /// When to wake, given the next timer that must be met. One that is overdue waits for
    /// something else, and is looked at on every tick.
    pub fn deadline(&self, now: Duration, due: Duration) -> Duration {
        if due <= now {
            now + TICK
        } else if self.busy_until.is_some() {
            due.min(now + TICK)
        } else {
            due.min(now + self.longest)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_idle_node_with_nothing_due_sleeps_for_long() {
        let now = Duration::from_secs(100);
        let sleep = |timeout, idle_ms, due_in_ms| {
            let mut timer = IdleTimer::new(Duration::from_secs(timeout));
            timer.note_event(now - Duration::from_millis(idle_ms));
            timer.note_timeout(now);
            (timer.deadline(now, now + Duration::from_millis(due_in_ms)) - now).as_millis()
        };
        assert_eq!(
            [sleep(60, 50, 900), sleep(1, 50, 900), sleep(5, 50, 70)],
            [500, 100, 70]
        );
        assert_eq!(
            [sleep(5, 0, 900), sleep(5, 49, 7), sleep(5, 50, 0)],
            [50, 7, 50]
        );
    }

    #[test]
    fn an_event_is_followed_up_though_its_work_takes_longer_than_a_tick() {
        let mut timer = IdleTimer::new(Duration::from_secs(5));
        timer.note_event(Duration::ZERO);
        timer.note_timeout(Duration::ZERO);
        assert_eq!(timer.deadline(4 * TICK, Duration::MAX), 5 * TICK);
    }
}

//! Which rows are late: a watermark that a few wrong timestamps cannot drag forward.

use std::time::Duration;

use fogline_operators::DAY;
use serde::{Deserialize, Serialize};

/// How many of the latest rows have a say when time jumps.
const RECENT: usize = 16;
/// How many of them may stay behind without holding the jump back.
const STRAGGLERS: usize = 4;
const UNSET: i64 = i64::MIN;

/// The watermark of a source that has passed its idle timeout without ever giving a row. It has no
/// time to move on from, so it stands aside like one that has ended, but only until its first row.
pub const NEVER_HEARD: i64 = i64::MAX - 1;

/// A source's watermark as operators take it.
pub fn for_windows(watermark: i64) -> i64 {
    if watermark == NEVER_HEARD {
        i64::MAX
    } else {
        watermark
    }
}

/// The present, by both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub monotonic: Duration,
    /// Microseconds since 1970, if a source that deserves belief has told us.
    pub wall: Option<i64>,
}

impl Now {
    /// The latest time that can be trusted.
    fn horizon(self) -> i64 {
        self.wall.map_or(i64::MAX, |wall| wall.saturating_add(DAY))
    }
}

/// What an [`EventClock`] keeps across a restart. Monotonic times would mean nothing after one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockState {
    trusted: i64,
    /// A ring, next written at `rows % RECENT`.
    recent: [i64; RECENT],
    rows: u64,
    /// One bit for each recent row, set if it was left ahead of trusted time.
    ahead: u16,
}

impl Default for ClockState {
    fn default() -> Self {
        ClockState {
            trusted: UNSET,
            recent: [UNSET; RECENT],
            rows: 0,
            ahead: 0,
        }
    }
}

/// Follows one source's event time, row by row, so that batching cannot change a verdict.
///
/// Trusted time rises to a row at most `max_delay` ahead of it, or to the fifth-smallest time of
/// the last sixteen rows. A row is late if it is more than `max_delay` behind.
#[derive(Clone, Debug)]
pub struct EventClock {
    state: ClockState,
    max_delay: i64,
    live: Option<Live>,
}

#[derive(Clone, Debug)]
struct Live {
    idle_timeout: Option<Duration>,
    last_rise: Duration,
    last_row: Duration,
    /// Silence before this has already moved the clock.
    idled_until: Duration,
}

impl EventClock {
    /// A clock for stored rows, whose verdicts do not depend on how fast they are read.
    pub fn stored(max_delay: Duration, state: ClockState) -> Self {
        EventClock {
            state,
            max_delay: micros(max_delay),
            live: None,
        }
    }

    /// A clock for rows that arrive as they happen, starting at monotonic time `now`.
    pub fn live(
        max_delay: Duration,
        idle_timeout: Option<Duration>,
        state: ClockState,
        now: Duration,
    ) -> Self {
        let live = Live {
            idle_timeout,
            last_rise: now,
            last_row: now,
            idled_until: now,
        };
        EventClock {
            live: Some(live),
            ..EventClock::stored(max_delay, state)
        }
    }

    pub fn state(&self) -> &ClockState {
        &self.state
    }

    /// Rows before this are late. It is `i64::MIN` until a time is trusted.
    pub fn watermark(&self) -> i64 {
        self.state.trusted.saturating_sub(self.max_delay)
    }

    /// Whether the source has passed its idle timeout without ever giving a row.
    pub fn is_never_heard(&self, now: Now) -> bool {
        let has_timed_out = |live: &Live| {
            live.idle_timeout
                .is_some_and(|timeout| now.monotonic.saturating_sub(live.last_row) >= timeout)
        };
        self.state.rows == 0 && self.live.as_ref().is_some_and(has_timed_out)
    }

    /// Takes in the next row, and tells whether it is on time.
    #[inline]
    pub fn admit(&mut self, time: i64, now: Now) -> bool {
        let on_time = time >= self.watermark();
        self.step_to(time, now);

        let state = &mut self.state;
        state.recent[state.rows as usize % RECENT] = time;
        state.rows = state.rows.saturating_add(1);
        state.ahead = state.ahead << 1 | u16::from(time > state.trusted);
        if state.ahead != 0 {
            self.jump(now);
        }
        if let Some(live) = &mut self.live {
            live.last_row = now.monotonic;
            live.idled_until = now.monotonic;
        }
        on_time
    }

    /// Notes that the source has nothing to give, and tells whether that moved the watermark.
    pub fn idle(&mut self, now: Now) -> bool {
        let Some(live) = &mut self.live else {
            return false;
        };
        let silence = now.monotonic.saturating_sub(live.last_row);
        if self.state.rows == 0 || live.idle_timeout.is_none_or(|timeout| silence < timeout) {
            return false;
        }
        let unspent = micros(now.monotonic.saturating_sub(live.idled_until));
        live.idled_until = now.monotonic;

        let before = self.watermark();
        if self.state.trusted == UNSET {
            self.trust_the_few(now);
        }
        if self.state.trusted != UNSET {
            let moved_on = self.state.trusted.saturating_add(unspent);
            self.rise(moved_on.min(now.horizon()), now);
        }
        self.watermark() > before
    }

    #[inline]
    fn step_to(&mut self, time: i64, now: Now) {
        let waited = self.live.as_ref().map_or(0, |live| {
            micros(now.monotonic.saturating_sub(live.last_rise))
        });
        let reach = self
            .state
            .trusted
            .saturating_add(self.max_delay)
            .saturating_add(waited);
        if self.state.trusted != UNSET && time <= reach {
            self.rise(time, now);
        }
    }

    fn jump(&mut self, now: Now) {
        let enough_ahead = self.state.ahead.count_ones() as usize >= RECENT - STRAGGLERS;
        if enough_ahead && self.state.rows >= RECENT as u64 {
            let mut recent = self.state.recent;
            self.rise(*recent.select_nth_unstable(STRAGGLERS).1, now);
        }
    }

    /// Starts from the earliest row of a source that fell silent before it could fill the ring,
    /// whose windows would otherwise never close.
    fn trust_the_few(&mut self, now: Now) {
        let mut recent = self.state.recent;
        let seen = &mut recent[..self.state.rows.min(RECENT as u64) as usize];
        seen.sort_unstable();
        self.rise(seen[0], now);
        for &time in &seen[1..] {
            self.step_to(time, now);
        }
    }

    #[inline]
    fn rise(&mut self, time: i64, now: Now) {
        if time > self.state.trusted && time <= now.horizon() {
            self.state.trusted = time;
            if let Some(live) = &mut self.live {
                live.last_rise = now.monotonic;
            }
        }
    }
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests;

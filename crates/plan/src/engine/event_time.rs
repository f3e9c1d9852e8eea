//! How far a source's event time has come: a watermark that a few wrong timestamps cannot drag forward.
//!
//! It decides when windows first close, and never whether a row counts.

mod live;
#[cfg(test)]
mod tests;

use std::hint::select_unpredictable;
use std::time::Duration;

use fogline_operators::DAY;
use serde::{Deserialize, Serialize};

use self::live::Live;

/// How many of the latest rows have a say when time jumps.
const RECENT: usize = 16;
/// How many of them may stay behind without holding the jump back.
const STRAGGLERS: usize = 4;
/// Stored rows are tested for order this many at a time.
const STRETCH: usize = 1024;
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
    /// Microseconds since 1970 in the table's zone, if a source that deserves belief has told us.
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

impl ClockState {
    pub fn trusted(&self) -> Option<i64> {
        (self.trusted != UNSET).then_some(self.trusted)
    }

    #[inline]
    fn record(&mut self, time: i64) {
        self.recent[self.rows as usize % RECENT] = time;
        self.rows = self.rows.saturating_add(1);
        self.ahead = self.ahead << 1 | u16::from(time > self.trusted);
    }

    /// The times of up to `count` rows, the latest row first.
    fn latest(&self, count: usize) -> impl Iterator<Item = i64> {
        let rows = (0..self.rows).rev().take(count.min(RECENT));
        rows.map(|row| self.recent[row as usize % RECENT])
    }

    /// Does for stored rows what [`EventClock::admit`] would, if they are in order and follow on from
    /// those before. Then the fifth-smallest of the last sixteen is the one that came eleven rows ago.
    fn follow(&mut self, times: &[i64], max_delay: i64, now: Now) -> bool {
        const LAG: usize = RECENT - STRAGGLERS - 1;
        if self.trusted == UNSET || !(RECENT as u64..u64::MAX / 2).contains(&self.rows) {
            return false;
        }
        let mut all = Vec::with_capacity(RECENT + times.len());
        all.extend(self.latest(RECENT));
        all.reverse();
        all.extend_from_slice(times);
        if !all.is_sorted() || times[0] < self.trusted || all[all.len() - 1] > now.horizon() {
            return false;
        }
        let (mut trusted, mut ahead) = (self.trusted, self.ahead);
        for (&time, &fifth) in times.iter().zip(&all[RECENT - LAG..]) {
            let is_near = time <= trusted.saturating_add(max_delay);
            trusted = select_unpredictable(is_near, time, trusted);
            ahead = ahead << 1 | u16::from(!is_near);
            let jumps = ahead.count_ones() as usize > LAG;
            trusted = select_unpredictable(jumps, trusted.max(fifth), trusted);
        }
        self.rows += times.len() as u64;
        for (row, &time) in (self.rows - RECENT as u64..).zip(&all[times.len()..]) {
            self.recent[row as usize % RECENT] = time;
        }
        (self.trusted, self.ahead) = (trusted, ahead);
        true
    }

    /// Rises to the fifth-smallest of the last sixteen times, and tells whether that was a rise.
    #[inline]
    fn jump(&mut self, now: Now) -> bool {
        if (self.ahead.count_ones() as usize) < RECENT - STRAGGLERS || self.rows < RECENT as u64 {
            return false;
        }
        let mut recent = self.recent;
        self.rise(*recent.select_nth_unstable(STRAGGLERS).1, now)
    }

    #[inline]
    fn rise(&mut self, time: i64, now: Now) -> bool {
        let rises = time > self.trusted && time <= now.horizon();
        if rises {
            self.trusted = time;
        }
        rises
    }
}

/// Follows one source's event time, row by row, so that batching cannot change it.
///
/// Trusted time rises to a row at most `max_delay` ahead of it, or to the fifth-smallest time of
/// the last sixteen rows. That is all for stored rows. A live source's time also goes by when its
/// rows arrive, and can fall.
#[derive(Clone, Debug)]
pub struct EventClock {
    state: ClockState,
    max_delay: i64,
    live: Option<Live>,
}

impl EventClock {
    /// A clock for stored rows, which does not depend on how fast they are read.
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
        EventClock {
            live: Some(Live::new(micros(max_delay), idle_timeout, &state, now)),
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
    pub fn is_never_heard(&self) -> bool {
        self.state.rows == 0 && self.live.as_ref().is_some_and(Live::is_idle)
    }

    /// Takes in the next row, and tells whether it is on time.
    #[inline]
    pub fn admit(&mut self, time: i64, now: Now) -> bool {
        let on_time = time >= self.watermark();
        let state = &mut self.state;
        if let Some(live) = &mut self.live {
            live.admit(state, time, now);
            return on_time;
        }
        if state.trusted != UNSET && time <= state.trusted.saturating_add(self.max_delay) {
            state.rise(time, now);
        }
        state.record(time);
        if state.ahead != 0 {
            state.jump(now);
        }
        on_time
    }

    /// Takes in the next rows, and tells how many of them are late.
    pub fn admit_all(&mut self, times: &[i64], now: Now) -> u64 {
        let mut late = 0;
        for times in times.chunks(STRETCH) {
            if self.live.is_some() || !self.state.follow(times, self.max_delay, now) {
                late += times.iter().filter(|&&time| !self.admit(time, now)).count() as u64;
            }
        }
        late
    }

    /// The last row's `time` is this node's own stamp. It needs no other row to vouch for it, and
    /// the next stamp will be later, so what waits for that row need not wait for another.
    pub fn pass(&mut self, time: i64, now: Now) {
        if let Some(live) = self.live.as_mut().filter(|_| time >= self.state.trusted) {
            live.set(&mut self.state, time.saturating_add(1), now);
        }
    }

    /// Notes that a live source has been listened to until `now`, and that all it gave is admitted.
    /// Without these calls only rows move its time.
    pub fn idle(&mut self, now: Now) {
        if let Some(live) = &mut self.live {
            live.idle(&mut self.state, now);
        }
    }

    /// Notes that nothing could be heard from a live source until `now`, which is not silence.
    pub fn resume(&mut self, now: Now) {
        if let Some(live) = &mut self.live {
            live.resume(now);
        }
    }
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

//! The time of a live source, which also goes by when its rows arrive.
//!
//! A row that is about where time should be by now *confirms* it, and any other is an *outlier*.
//! Time follows the rows that confirm it, and moves on by itself while none does. It goes over to
//! the outliers, in either direction, only when they agree and nothing has confirmed it for a while.

use std::time::Duration;

use fogline_operators::DAY;

use super::{ClockState, Now, RECENT, UNSET, micros};

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How much sooner or later than expected a row may arrive. Silence leaves time this far behind,
/// so that a sparse source's next row is not late.
const JITTER: Duration = Duration::from_secs(5);
/// So many outliers agree.
const QUORUM: usize = 3;
/// The least time that outliers must last. An upload of buffered readings is over sooner.
const MIN_PATIENCE: Duration = Duration::from_secs(10);
/// The most, which is also how long a time that the wall clock agrees with is kept.
const MAX_PATIENCE: Duration = Duration::from_secs(3600);
/// A time this close to the wall clock is the present.
const PRESENT: Duration = Duration::from_secs(300);
/// A device whose clock has not been set counts from 1970.
const END_OF_1970: i64 = 365 * DAY;

/// All `Duration`s that name a moment are monotonic.
#[derive(Clone, Debug)]
pub struct Live {
    max_delay: i64,
    idle_timeout: Duration,
    /// Where time would be at `last_row`, had it kept pace with the monotonic clock.
    expected: i64,
    last_row: Duration,
    /// Whether any row has confirmed time since the start.
    is_confirmed: bool,
    /// When time was last confirmed or set.
    last_confirmed: Duration,
    /// The longest recent wait for a row that confirmed it.
    longest_gap: Duration,
    /// How many rows have come since the last such row, and when the first of them did.
    outliers: usize,
    outliers_since: Duration,
    /// How many of the latest rows were behind when they came.
    behind: usize,
    /// Whether an outlier has been dated the present since time was last set.
    has_seen_present: bool,
    /// How long the source has been listened to since `last_confirmed`, as of `listened_until`.
    silence: Duration,
    listened_until: Duration,
    /// The part of the silence by which time has moved on.
    moved_on: Duration,
}

impl Live {
    pub fn new(
        max_delay: i64,
        idle_timeout: Option<Duration>,
        state: &ClockState,
        now: Duration,
    ) -> Self {
        Live {
            max_delay,
            idle_timeout: idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT),
            expected: state.trusted,
            last_row: now,
            is_confirmed: false,
            last_confirmed: now,
            longest_gap: Duration::ZERO,
            outliers: 0,
            outliers_since: now,
            behind: 0,
            has_seen_present: false,
            silence: Duration::ZERO,
            listened_until: now,
            moved_on: Duration::ZERO,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.silence >= self.idle_timeout
    }

    pub fn admit(&mut self, state: &mut ClockState, time: i64, now: Now) {
        let waited = now.monotonic.saturating_sub(self.last_row);
        self.last_row = now.monotonic;
        self.expected = (self.expected.saturating_add(micros(waited))).max(state.trusted);

        let earliest = state.trusted.saturating_sub(self.max_delay);
        let reach = self.expected.saturating_add(self.tolerance());
        if state.trusted != UNSET && (earliest..=reach.min(now.horizon())).contains(&time) {
            state.rise(time, now);
            state.record(time);
            self.confirm(state, now);
        } else {
            state.record(time);
            self.admit_outlier(state, time, now);
        }
    }

    /// How far ahead of where time should be a row may confirm it.
    fn tolerance(&self) -> i64 {
        self.max_delay.saturating_add(micros(JITTER))
    }

    fn confirm(&mut self, state: &mut ClockState, now: Now) {
        let gap = now.monotonic.saturating_sub(self.last_confirmed);
        // It fades with time and not with rows, since a sparse source may send many at once.
        self.longest_gap = self.longest_gap.saturating_sub(gap / 8).max(gap);
        (self.is_confirmed, self.outliers, self.behind) = (true, 0, 0);
        self.end_silence(now);
        if state.jump(now) {
            self.restart(state, now);
        }
        self.expected = self.expected.max(state.trusted);
    }

    fn admit_outlier(&mut self, state: &mut ClockState, time: i64, now: Now) {
        if self.outliers == 0 {
            self.outliers_since = now.monotonic;
        }
        self.outliers = (self.outliers + 1).min(RECENT);
        self.behind = match time < state.trusted {
            true => (self.behind + 1).min(QUORUM),
            false => 0,
        };
        if state.jump(now) {
            // The rows that are still ahead stay outliers, so that time reaches them in a pause.
            self.restart(state, now);
            return;
        }
        let target = if state.trusted == UNSET {
            first_time(state, now)
        } else if time < state.trusted {
            self.agreed_behind(state, now)
        } else if self.is_evident(state, time, now) {
            Some(time)
        } else {
            self.agreed_ahead(state, now)
        };
        if let Some(target) = target {
            self.set(state, target, now);
        }
    }

    /// Whether the wall clock shows that a row which is ahead is right, and trusted time is not.
    fn is_evident(&mut self, state: &ClockState, time: i64, now: Now) -> bool {
        let Some(wall) = now.wall else {
            return false;
        };
        if state.trusted < END_OF_1970 && (END_OF_1970..=now.horizon()).contains(&time) {
            return true;
        }
        // One such row may be a stray among replayed ones, unless it is the first after a restart.
        is_present(time, wall)
            && time <= wall.saturating_add(micros(JITTER))
            && (std::mem::replace(&mut self.has_seen_present, true) || !self.is_confirmed)
    }

    /// The newest of the last rows, if they are all behind and have been for long enough.
    fn agreed_behind(&self, state: &ClockState, now: Now) -> Option<i64> {
        let target = state.latest(QUORUM).max()?;
        let is_unset_clock = target < END_OF_1970 && state.trusted >= END_OF_1970;
        if self.behind < QUORUM || target >= state.trusted || is_unset_clock {
            return None;
        }
        let rests_on_first_row = !self.is_confirmed && state.rows <= 1 + QUORUM as u64;
        let least = match rests_on_first_row {
            true => Duration::ZERO,
            false => MIN_PATIENCE,
        };
        self.has_waited(state, target, least, now).then_some(target)
    }

    /// The newest of the outliers that are ahead, if there have been enough for long enough.
    fn agreed_ahead(&self, state: &ClockState, now: Now) -> Option<i64> {
        let least = MIN_PATIENCE.min(self.idle_timeout);
        if self.outliers < QUORUM || now.monotonic.saturating_sub(self.outliers_since) < least {
            return None;
        }
        let ahead = state.latest(self.outliers);
        let ahead = ahead.filter(|&time| time > state.trusted && time <= now.horizon());
        let mut times: Vec<i64> = ahead.chain([state.trusted]).collect();
        times.sort_unstable();
        let (&newest, others) = times.split_last().filter(|_| times.len() > QUORUM)?;

        // The newest has no later row to vouch for it, so it must be in step with the others.
        let steps = others
            .windows(2)
            .map(|pair| pair[1].saturating_sub(pair[0]));
        let (step, &second) = (steps.max()?, others.last()?);
        let reach = step.saturating_mul(2).saturating_add(self.tolerance());
        let target = match newest.saturating_sub(second) <= reach {
            true => newest,
            false => second,
        };
        self.has_waited(state, target, least, now).then_some(target)
    }

    /// Whether the outliers have lasted for `least`, and a row that confirms time is overdue.
    fn has_waited(&self, state: &ClockState, target: i64, least: Duration, now: Now) -> bool {
        let leaves_present = now.wall.is_some_and(|wall| {
            is_present(state.trusted, wall) && target.abs_diff(wall) > state.trusted.abs_diff(wall)
        });
        let patience = match leaves_present {
            true => MAX_PATIENCE,
            false => self.longest_gap.saturating_mul(2).min(MAX_PATIENCE),
        };
        now.monotonic.saturating_sub(self.outliers_since) >= least
            && now.monotonic.saturating_sub(self.last_confirmed) >= patience
    }

    pub fn set(&mut self, state: &mut ClockState, time: i64, now: Now) {
        (state.trusted, state.ahead, self.outliers) = (time, 0, 0);
        self.restart(state, now);
    }

    /// Forgets what was known of the time before a jump.
    fn restart(&mut self, state: &ClockState, now: Now) {
        self.expected = state.trusted;
        self.longest_gap = Duration::ZERO;
        self.outliers_since = now.monotonic;
        (self.behind, self.has_seen_present) = (0, false);
        self.end_silence(now);
    }

    fn end_silence(&mut self, now: Now) {
        (self.last_confirmed, self.listened_until) = (now.monotonic, now.monotonic);
        (self.silence, self.moved_on) = (Duration::ZERO, Duration::ZERO);
    }

    pub fn idle(&mut self, state: &mut ClockState, now: Now) {
        let listened = now.monotonic.saturating_sub(self.listened_until);
        self.silence = self.silence.saturating_add(listened);
        self.listened_until = now.monotonic;

        let target = match state.trusted {
            UNSET => first_time(state, now),
            _ => self.agreed_ahead(state, now),
        };
        if let Some(target) = target {
            let since_last_row = now.monotonic.saturating_sub(self.last_row);
            let silence = self.silence.min(since_last_row);
            self.set(state, target, now);
            self.silence = silence;
        }
        if self.is_idle() && state.trusted != UNSET {
            let due = self.silence - JITTER.min(self.idle_timeout);
            let step = due.saturating_sub(std::mem::replace(&mut self.moved_on, due));
            let moved_on = state.trusted.saturating_add(micros(step));
            state.rise(moved_on.min(now.horizon()), now);
        }
    }

    pub fn resume(&mut self, now: Now) {
        self.listened_until = now.monotonic;
    }
}

/// The median of the rows so far, which is the first row unless the wall clock came later.
///
/// Without that clock a row dated 2088 would close every window until then. An edge hears the clock
/// as it attaches, so nobody waits for its watermark meanwhile.
fn first_time(state: &ClockState, now: Now) -> Option<i64> {
    now.wall?;
    let times = state.latest(RECENT).filter(|&time| time <= now.horizon());
    let mut times: Vec<i64> = times.collect();
    times.sort_unstable();
    times.get(times.len().checked_sub(1)? / 2).copied()
}

fn is_present(time: i64, wall: i64) -> bool {
    Duration::from_micros(time.abs_diff(wall)) <= PRESENT
}

#[cfg(test)]
mod tests;

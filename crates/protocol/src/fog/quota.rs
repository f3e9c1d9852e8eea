//! Counts what a fog's link carries in a month, and keeps that within a quota.
//!
//! Months go by the cloud's clock, since a fog's own may be wrong. While the cloud is away, the
//! time that it last gave moves on by the monotonic clock.

use std::time::Duration;

use chrono::{DateTime, Datelike, Days, Months, NaiveDate};
use serde::{Deserialize, Serialize};

use crate::link::FRAME_BYTES;
use crate::packets::CONNECTION_BYTES;
use crate::status::QuotaStatus;

/// The projection goes by about this many seconds of the past, and by no fewer than the second.
const MEMORY_SECONDS: f64 = 86_400.0;
const LEAST_SECONDS: f64 = 60.0;

/// A fog that has used up its quota connects this often, to give its status and hear the time.
const CHECK_IN_INTERVAL: Duration = Duration::from_secs(86_400);

/// The most that this takes: a connection, and as much of the job as a new link has credit for.
const CHECK_IN_BYTES: u64 = CONNECTION_BYTES + 3 * FRAME_BYTES as u64;

/// The usage is saved at least this often, so that a restart does not set its time back by much.
const SAVE_INTERVAL: Duration = Duration::from_secs(3_600);

/// The start of 2020 in microseconds. An earlier clock has not been set.
const EARLIEST_TIME: i64 = 1_577_836_800_000_000;

#[derive(Clone, Copy, Debug)]
pub struct QuotaRule {
    pub bytes: u64,
    /// On which a month starts, at midnight UTC. A shorter month takes its last day.
    pub day: u32,
}

/// What a fog keeps on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// In microseconds since 1970, if a cloud has ever given it.
    pub time: Option<i64>,
    /// In the month of that time.
    pub bytes: u64,
    /// Sums in which the past fades.
    pub recent_bytes: f64,
    pub recent_seconds: f64,
}

pub struct Quota {
    rule: QuotaRule,
    usage: Usage,
    /// The fog's own clock less the monotonic one, in microseconds.
    own_clock: i64,
    /// When the usage was last brought up to date, and all that had been billed by then.
    counted: (Duration, u64),
    /// When it was last saved, and the bytes that were saved.
    saved: Option<(Duration, u64)>,
    /// When rows last left, and what had been billed before.
    burst: (Duration, u64),
    next_check_in: Duration,
}

impl Quota {
    /// `wall` is the fog's own clock when the monotonic one reads zero.
    pub fn new(rule: QuotaRule, usage: Usage, wall: i64) -> Self {
        Quota {
            rule,
            usage,
            own_clock: wall,
            counted: Default::default(),
            saved: None,
            burst: Default::default(),
            next_check_in: Duration::ZERO,
        }
    }

    /// `billed` is all that the link has carried since the process started.
    pub(super) fn count(&mut self, now: Duration, billed: u64) {
        let (then, before) = std::mem::replace(&mut self.counted, (now, billed));
        let (elapsed, bytes) = (now.saturating_sub(then), billed.saturating_sub(before));
        let usage = &mut self.usage;
        let kept = (-elapsed.as_secs_f64() / MEMORY_SECONDS).exp();
        usage.recent_bytes = usage.recent_bytes * kept + bytes as f64;
        usage.recent_seconds = usage.recent_seconds * kept + elapsed.as_secs_f64();
        usage.bytes = usage.bytes.saturating_add(bytes);
        if let Some(time) = usage.time {
            let micros = now.as_micros().saturating_sub(then.as_micros());
            self.set_time(time.saturating_add(micros as i64));
        }
    }

    pub(super) fn set_time(&mut self, time: i64) {
        if time < EARLIEST_TIME {
            return;
        }
        let before = self.usage.time.replace(time);
        if before.is_none() {
            self.saved = None;
        } else if before.is_some_and(|before| time >= self.month_end(before)) {
            (self.usage.bytes, self.saved) = (0, None);
        }
    }

    fn month_end(&self, time: i64) -> i64 {
        let start_in = |first: NaiveDate| {
            let day = self.rule.day.clamp(1, first.num_days_in_month().into());
            let start = first.checked_add_days(Days::new((day - 1).into()))?;
            Some(start.and_hms_opt(0, 0, 0)?.and_utc().timestamp_micros())
        };
        let end = || {
            let first = DateTime::from_timestamp_micros(time)?
                .date_naive()
                .with_day(1)?;
            let later = start_in(first).filter(|start| *start > time);
            later.or_else(|| start_in(first.checked_add_months(Months::new(1))?))
        };
        end().unwrap_or(i64::MAX)
    }

    fn own_time(&self) -> i64 {
        (self.own_clock).saturating_add(self.counted.0.as_micros() as i64)
    }

    /// What rows and topics may still take. The rest is for what is on its way, and for checking in.
    pub(super) fn bytes_left(&self) -> u64 {
        let reserve = (self.rule.bytes / 20).clamp(CHECK_IN_BYTES, 200_000);
        let usable = self.rule.bytes - reserve.min(self.rule.bytes / 2);
        usable.saturating_sub(self.usage.bytes)
    }

    pub(super) fn may_dial(&self, now: Duration) -> bool {
        let has_room = self.usage.bytes.saturating_add(CHECK_IN_BYTES) <= self.rule.bytes;
        let seems_over = |time| self.own_time() >= self.month_end(time);
        self.bytes_left() > 0
            || now >= self.next_check_in && (has_room || self.usage.time.is_none_or(seems_over))
    }

    pub(super) fn note_check_in(&mut self, now: Duration) {
        self.next_check_in = now + CHECK_IN_INTERVAL;
    }

    pub(super) fn is_heading_over(&self) -> bool {
        self.status().projected_bytes > self.rule.bytes
    }

    /// Whether rows should wait for others, because the month is heading over the quota and their
    /// last burst is not yet paid for.
    pub(super) fn should_batch(&self, now: Duration) -> bool {
        let (status, (since, before)) = (self.status(), self.burst);
        let earned = status.allowed_rate * now.saturating_sub(since).as_secs_f64();
        self.is_heading_over() && earned < (self.counted.1 - before) as f64
    }

    pub(super) fn note_burst(&mut self, now: Duration) {
        self.burst = (now, self.counted.1);
    }

    pub fn status(&self) -> QuotaStatus {
        let time = self.usage.time.unwrap_or(self.own_time());
        let month_end = self.month_end(time);
        let seconds_left = (month_end.saturating_sub(time) as f64 / 1e6).max(1.0);
        let rate = self.usage.recent_bytes / self.usage.recent_seconds.max(LEAST_SECONDS);
        QuotaStatus {
            limit_bytes: self.rule.bytes,
            used_bytes: self.usage.bytes,
            projected_bytes: (self.usage.bytes).saturating_add((rate * seconds_left) as u64),
            allowed_rate: self.bytes_left() as f64 / seconds_left,
            month_end,
            is_used_up: self.bytes_left() == 0,
        }
    }

    /// What to save, if that is due. It counts some bytes in advance, so that a crash loses none.
    pub fn poll_save(&mut self, now: Duration) -> Option<Usage> {
        let step = (self.rule.bytes / 1_000).clamp(1_000, 10_000_000);
        let is_due = |(at, bytes): (Duration, u64)| {
            self.usage.bytes.saturating_add(step / 2) > bytes || now >= at + SAVE_INTERVAL
        };
        self.saved.is_none_or(is_due).then(|| {
            let bytes = self.usage.bytes.saturating_add(step);
            self.saved = Some((now, bytes));
            Usage {
                bytes,
                ..self.usage
            }
        })
    }

    /// For a process that stops.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn at(date: &str) -> i64 {
        let time = DateTime::parse_from_rfc3339(&format!("{date}T00:00:00Z"));
        time.unwrap().timestamp_micros()
    }

    fn quota(day: u32, usage: Usage, own_clock: &str) -> Quota {
        let bytes = 1_000_000;
        Quota::new(QuotaRule { bytes, day }, usage, at(own_clock))
    }

    #[test]
    fn a_month_ends_on_its_day_or_on_the_last_that_it_has() {
        for (day, time, end) in [
            (1, "2025-12-01", "2026-01-01"),
            (15, "2025-03-14", "2025-03-15"),
            (15, "2025-03-15", "2025-04-15"),
            (31, "2024-02-01", "2024-02-29"),
            (31, "2024-02-29", "2024-03-31"),
        ] {
            let quota = quota(day, Usage::default(), time);
            assert_eq!(quota.status().month_end, at(end), "{day} {time}");
        }
    }

    #[test]
    fn the_projection_follows_the_rate_and_a_new_month_starts_from_nothing() {
        let mut quota = quota(1, Usage::default(), "1970-01-01");
        quota.set_time(at("2025-04-01"));
        (1..=10).for_each(|day| quota.count(day * DAY, u64::from(day) * 50_000));
        let status = quota.status();
        assert_eq!(status.used_bytes, 500_000);
        assert!(status.projected_bytes.abs_diff(1_500_000) < 10);
        quota.count(29 * DAY, 960_000);
        assert!(quota.status().is_used_up);
        quota.count(30 * DAY, 960_000);
        assert_eq!(quota.status().used_bytes, 0);
    }

    #[test]
    fn the_last_figures_of_an_absent_fog_hold_only_for_their_month() {
        let mut quota = quota(15, Usage::default(), "2025-04-10");
        quota.count(DAY, 990_000);
        let status = quota.status();
        assert!(status.is_used_up && status.as_of(at("2025-04-14")) == status);
        let later = status.as_of(at("2025-05-15"));
        assert!(!later.is_used_up && !later.is_heading_over());
        assert_eq!((later.used_bytes, later.month_end), (0, at("2025-06-15")));
        for month_end in [i64::MIN, 0, i64::MAX] {
            assert!(
                !QuotaStatus {
                    month_end,
                    ..status
                }
                .as_of(i64::MAX)
                .is_used_up
            );
        }
    }

    #[test]
    fn neither_a_crash_nor_a_wrong_clock_gives_bytes_back() {
        let mut first = quota(1, Usage::default(), "2025-04-10");
        first.set_time(at("2025-04-10"));
        let mut saved = Usage::default();
        for billed in (0..=999_000).step_by(300) {
            first.count(Duration::ZERO, billed);
            assert!(billed == 0 || saved.bytes >= billed);
            saved = first.poll_save(Duration::ZERO).unwrap_or(saved);
        }
        for (own_clock, may_dial) in [("1970-01-01", false), ("2099-01-01", true)] {
            let mut second = quota(1, saved, own_clock);
            assert_eq!(second.may_dial(Duration::ZERO), may_dial);
            for time in [0, at("2025-04-11")] {
                second.set_time(time);
            }
            assert!(second.status().is_used_up);
        }
    }
}

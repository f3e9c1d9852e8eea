//! Decides how far windows may close: when every edge has passed them, or some time after the
//! first edge did.

use std::collections::VecDeque;
use std::time::Duration;

use fogline_operators::Zone;
use fogline_plan::engine::Goal;
use fogline_plan::graph::{Job, TableKey};
use tracing::warn;

use super::edge_registry::{EdgeRegistry, Member};
use crate::progress::as_time;
use crate::status::EdgeState;

/// The leading edge's progress is remembered in this many steps of the longest wait.
const STEPS: u32 = 32;

/// Windows open again only when every edge has fallen this many microseconds behind them.
const REOPEN_MARGIN: i64 = 60_000_000;

/// No usual error of a clock is as large as this, and no zone is nearer to UTC.
const FAR_AHEAD: i64 = 30 * 60_000_000;

/// For some lanes that share one watermark.
pub struct Wait {
    pub lanes: Vec<usize>,
    /// Of each table that feeds them, the key, and the zone and `max_delay` in microseconds.
    keys: Vec<TableKey>,
    tables: Vec<(Zone, i64)>,
    /// When the leading edge had come how far, for as long as the others are waited for.
    passed: VecDeque<(Duration, i64)>,
    /// How far it had come before that.
    forced: i64,
    /// How far it is now, and the watermark of a source whose clock is the cloud's.
    leader: i64,
    by_clock: i64,
    has_warned: bool,
    /// The last row of an edge that has ended, if the others have yet to come that far.
    end_ahead: Option<i64>,
    /// Since when it has waited for them, and the last such row whose windows have been shown.
    end_since: Option<Duration>,
    end_shown: i64,
}

impl Wait {
    pub fn new(job: &Job, lanes: Vec<usize>) -> Self {
        let feeds = |key| {
            lanes
                .iter()
                .any(|&lane| job.lanes()[lane].tables.contains(&key))
        };
        let tables = job.tables().iter().filter(|table| feeds(table.key));
        Wait {
            keys: tables.clone().map(|table| table.key).collect(),
            tables: tables
                .map(|table| (table.timezone, micros(table.max_delay)))
                .collect(),
            lanes,
            passed: VecDeque::new(),
            forced: i64::MIN,
            leader: i64::MIN,
            by_clock: i64::MIN,
            has_warned: false,
            end_ahead: None,
            end_since: None,
            end_shown: i64::MIN,
        }
    }

    /// `wall` is the cloud's clock. If it `is_urgent`, nobody is waited for.
    pub fn goal(
        &mut self,
        now: Duration,
        wall: Option<i64>,
        job: &Job,
        edges: &EdgeRegistry,
        is_urgent: bool,
    ) -> Goal {
        let on_time = |&(zone, delay): &(Zone, i64)| Some(zone.local(wall?)?.saturating_sub(delay));
        let on_time = self
            .tables
            .iter()
            .map(|table| on_time(table).unwrap_or(i64::MIN));
        self.by_clock = on_time.min().unwrap_or(i64::MIN);

        // Of all edges that count, and of those that have not been away for too long.
        let (mut lowest, mut lowest_present) = (i64::MAX, i64::MAX);
        let (mut has_one_ended, mut last_row) = (false, i64::MIN);
        self.leader = i64::MIN;
        for member in edges.members.values() {
            let (state, reached) = (edges.state(now, member), self.reached(member));
            if state == EdgeState::Forgotten {
                continue;
            }
            let watermark = member.watermark(job, self.lanes.iter().copied());
            lowest = lowest.min(watermark);
            if state != EdgeState::Overdue {
                lowest_present = lowest_present.min(watermark);
            }
            if member.ended {
                let newest = self.keys.iter().filter_map(|key| member.newest.get(key));
                let newest = newest.map(|&(_, newest)| newest).max();
                has_one_ended |= newest.is_some() || member.newest.is_empty();
                last_row = last_row.max(newest.unwrap_or(i64::MIN));
            }
            self.leader = self.leader.max(reached.unwrap_or(i64::MIN));
        }
        if edges.members.len() < edges.expected.max(1) {
            lowest = i64::MIN;
            if !edges.are_newcomers_overdue(now) {
                lowest_present = i64::MIN;
            }
        }
        self.end_ahead =
            (lowest_present < last_row && last_row <= self.by_clock).then_some(last_row);
        if lowest == i64::MAX {
            return Goal {
                watermark: self.leader,
                has_ended: true,
            };
        }
        // A wrong clock must not close windows that have yet to end.
        let leader = self.leader.min(self.by_clock);
        self.follow(now, leader, edges.max_wait);
        let ahead = self
            .leader
            .min(lowest_present)
            .saturating_sub(self.by_clock);
        let is_held = lowest < self.by_clock && ahead > FAR_AHEAD && lowest < lowest_present;
        if is_held && wall.is_some() && !std::mem::replace(&mut self.has_warned, true) {
            warn!(
                "the edges that are present are {} minutes ahead of the cloud's clock, so windows close that much later without the others; if devices send local time, set the table's `timezone`",
                ahead / 60_000_000
            );
        }
        let without_the_absent = if is_urgent {
            leader
        } else {
            leader.min(lowest_present)
        };
        Goal {
            watermark: lowest.max(without_the_absent).max(self.forced),
            has_ended: lowest_present == i64::MAX && has_one_ended,
        }
    }

    /// The edge's furthest watermark, or the last that it had if its input has ended.
    fn reached(&self, member: &Member) -> Option<i64> {
        let reached = |&lane: &usize| match member.applied.0[lane].watermark {
            i64::MAX => member.reached[lane],
            watermark => Some(watermark),
        };
        self.lanes
            .iter()
            .filter_map(|lane| reached(lane).and_then(as_time))
            .max()
    }

    fn follow(&mut self, now: Duration, leader: i64, max_wait: Option<Duration>) {
        let Some(max_wait) = max_wait else { return };
        match self.passed.back_mut() {
            _ if leader <= self.forced => {}
            Some((_, last)) if leader <= *last => {}
            Some((at, last)) if now.saturating_sub(*at) < max_wait / STEPS => *last = leader,
            _ => self.passed.push_back((now, leader)),
        }
        let is_over = |(at, _): &mut (Duration, i64)| now.saturating_sub(*at) >= max_wait;
        while let Some((_, watermark)) = self.passed.pop_front_if(is_over) {
            self.forced = watermark;
        }
    }

    /// Whether the open windows are due to be shown, because an edge that has ended has waited long
    /// enough for the others to reach its last rows. That holds until [`note_shown`](Self::note_shown).
    pub fn is_end_overdue(&mut self, now: Duration, max_wait: Option<Duration>) -> bool {
        if self.end_ahead.is_none_or(|time| time <= self.end_shown) {
            self.end_since = None;
            return false;
        }
        let waited = now.saturating_sub(*self.end_since.get_or_insert(now));
        max_wait.is_some_and(|wait| waited >= wait)
    }

    pub fn note_shown(&mut self) {
        self.end_shown = self.end_ahead.unwrap_or(self.end_shown);
    }

    /// Where a `watermark` belongs that has run ahead of both the cloud's clock and every edge, as
    /// it does when an edge takes back a wrong time.
    pub fn fallback(&self, watermark: i64) -> Option<i64> {
        let time = self.leader.max(self.by_clock);
        let is_known = self.leader > i64::MIN && self.by_clock > i64::MIN;
        (is_known && time.saturating_add(REOPEN_MARGIN) < watermark).then_some(time)
    }
}

pub(super) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

//! Decides how far windows may close: when every edge has passed them, or some time after the
//! first edge did.

use std::collections::VecDeque;
use std::time::Duration;

use fogline_operators::Zone;
use fogline_plan::engine::Goal;
use fogline_plan::graph::Job;

use super::edge_registry::{EdgeRegistry, Member};
use crate::progress::as_time;
use crate::status::EdgeState;

/// The leading edge's progress is remembered in this many steps of the longest wait.
const STEPS: u32 = 32;

/// Windows open again only when every edge has fallen this many microseconds behind them.
const REOPEN_MARGIN: i64 = 60_000_000;

/// For some lanes that share one watermark.
pub struct Wait {
    pub lanes: Vec<usize>,
    /// Of each table that feeds them, the zone and `max_delay` in microseconds.
    tables: Vec<(Zone, i64)>,
    /// When the leading edge had come how far, for as long as the others are waited for.
    passed: VecDeque<(Duration, i64)>,
    /// How far it had come before that.
    forced: i64,
    /// How far it is now, and the watermark of a source whose clock is the cloud's.
    leader: i64,
    by_clock: i64,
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
            tables: tables
                .map(|table| (table.timezone, micros(table.max_delay)))
                .collect(),
            lanes,
            passed: VecDeque::new(),
            forced: i64::MIN,
            leader: i64::MIN,
            by_clock: i64::MIN,
        }
    }

    /// `wall` is the cloud's clock. If it `is_urgent`, nobody is waited for.
    pub fn goal(
        &mut self,
        now: Duration,
        wall: Option<i64>,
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
        let mut has_one_ended = false;
        self.leader = i64::MIN;
        for member in edges.members.values() {
            let (state, reached) = (edges.state(now, member), self.reached(member));
            if state == EdgeState::Forgotten {
                continue;
            }
            let watermark = member.watermark(self.lanes.iter().copied());
            lowest = lowest.min(watermark);
            if state != EdgeState::Overdue {
                lowest_present = lowest_present.min(watermark);
            }
            has_one_ended |= member.ended && reached.is_some();
            self.leader = self.leader.max(reached.unwrap_or(i64::MIN));
        }
        if edges.members.len() < edges.expected.max(1) {
            lowest = i64::MIN;
            if !edges.are_newcomers_overdue(now) {
                lowest_present = i64::MIN;
            }
        }
        if lowest == i64::MAX {
            return Goal {
                watermark: self.leader,
                has_ended: true,
            };
        }
        // A wrong clock must not close windows that have yet to end.
        let leader = self.leader.min(self.by_clock);
        self.follow(now, leader, edges.max_wait);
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

    /// The edge's watermark, or the last that it had if its input has ended.
    fn reached(&self, member: &Member) -> Option<i64> {
        let reached = |&lane: &usize| match member.applied.0[lane].watermark {
            i64::MAX => member.reached[lane],
            watermark => Some(watermark),
        };
        self.lanes
            .iter()
            .filter_map(reached)
            .min()
            .and_then(as_time)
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

//! When the partials are flushed.
//!
//! Rows in order need one flush for each pane. Timers run only while the cloud lacks something that
//! such a flush may not bring soon: a late row, or a row that a query is to show at its next refresh.

use std::time::Duration;

use super::{EdgeProgress, Pipeline};
use crate::message::FogToCloud;
use crate::progress::{Progress, as_time};
use crate::status::FogCounters;
use fogline_plan::graph::OpId;

/// How long a row of a closed window waits for others to share its flush.
const LATE_ROW_WAIT: Duration = Duration::from_secs(1);
/// How long an edge that has entered another pane waits for its neighbours to do so.
const NEIGHBOUR_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct LaneTimer {
    /// The watermark through which the cloud has closed windows, or may have after our flushes.
    closed: i64,
    /// When to flush, unless that happens sooner.
    due: Option<Duration>,
}

impl LaneTimer {
    pub const START: LaneTimer = LaneTimer {
        closed: i64::MIN,
        due: None,
    };

    /// The end of input is no time, or every row of the next input would be late.
    fn close(&mut self, watermark: i64) {
        self.closed = self.closed.max(as_time(watermark).unwrap_or(i64::MIN));
    }
}

impl Pipeline {
    /// Takes the watermark through which the cloud has closed each lane's windows.
    pub(crate) fn note_closed(&mut self, watermarks: &[i64]) {
        for (timer, &watermark) in self.timers.iter_mut().zip(watermarks) {
            timer.close(watermark);
        }
    }

    /// Starts the timers that are needed.
    pub(crate) fn set_timers(&mut self, now: Duration) {
        for lane in 0..self.timers.len() {
            let due = self.longest_wait(lane).map(|wait| now + wait);
            let timer = &mut self.timers[lane];
            timer.due = due.map(|due| timer.due.map_or(due, |earlier| earlier.min(due)));
        }
    }

    /// When the next of them runs out.
    pub(crate) fn next_flush(&self) -> Option<Duration> {
        self.timers.iter().filter_map(|timer| timer.due).min()
    }

    /// A flush covers whole batches. Edges get no credit while the fog is behind, so the work does end.
    pub(super) fn is_flush_due(&self, now: Duration, lane: usize) -> bool {
        let is_overdue = self.timers[lane].due.is_some_and(|due| due <= now);
        !self.is_behind() && (is_overdue || self.has_crossed_pane(lane))
    }

    /// `None` if the lane can wait until all edges have entered the next pane.
    fn longest_wait(&self, lane: usize) -> Option<Duration> {
        let (partial, length) = (self.job.lanes()[lane].from, self.job.lanes()[lane].pane?);
        // The cloud has had these watermarks, perhaps from an earlier link or another fog.
        let flushed = self
            .feeds
            .values()
            .map(|feed| feed.flushed.0[lane].watermark);
        let passed = flushed.min().and_then(as_time).unwrap_or(i64::MIN);
        if (self.half).holds_rows_before(partial, self.timers[lane].closed.max(passed)) {
            return Some(LATE_ROW_WAIT);
        }
        let pane = |progress: &Progress| progress.0[lane].watermark.div_euclid(length);
        let has_moved = |feed: &EdgeProgress| pane(&feed.seen) != pane(&feed.flushed);
        let is_unflushed = |feed: &EdgeProgress| feed.seen.0[lane].seq != feed.flushed.0[lane].seq;
        // The other half is for the cloud to show the rows in.
        let refresh = self.job.lanes()[lane].refresh.map(|refresh| refresh / 2);
        let waits = [
            self.feeds.values().any(has_moved).then_some(NEIGHBOUR_WAIT),
            refresh.filter(|_| self.feeds.values().any(is_unflushed)),
        ];
        waits.into_iter().flatten().min()
    }

    /// Whether a flush of this lane's partial could let the cloud close a window.
    fn has_crossed_pane(&self, lane: usize) -> bool {
        let Some(length) = self.job.lanes()[lane].pane else {
            return false;
        };
        let pane = |progress: &Progress| progress.0[lane].watermark.div_euclid(length);
        let seen = self.feeds.values().map(|feed| pane(&feed.seen)).min();
        seen != self.feeds.values().map(|feed| pane(&feed.flushed)).min()
    }

    pub(super) fn flush_every_lane(&mut self, counters: &mut FogCounters) {
        self.tell_progress();
        self.flush_where(counters, |_, _, _| true);
    }

    /// The fog times the flushes of both halves, so a partial's output is the same under any cut.
    pub(super) fn flush_where(
        &mut self,
        counters: &mut FogCounters,
        due: impl Fn(&Self, usize, OpId) -> bool,
    ) {
        let job = self.job.clone();
        for (index, lane) in job.lanes().iter().enumerate() {
            if lane.pane.is_none() || !due(self, index, lane.from) {
                continue;
            }
            self.tell_progress();
            for feed in self.feeds.values_mut() {
                feed.flushed.0[index] = feed.seen.0[index];
            }
            let lowest = self
                .feeds
                .values()
                .map(|feed| feed.seen.0[index].watermark)
                .min();
            self.timers[index].close(lowest.unwrap_or(i64::MIN));
            self.timers[index].due = None;
            let state = self.half.flush(lane.from).map(|(_, bytes)| bytes);
            let partial = lane.from;
            self.queue(FogToCloud::Flush { partial, state }, false);
            counters.flushes += 1;
        }
    }
}

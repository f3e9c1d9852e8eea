//! What becomes of rows that come for closed windows.

use fogline_base::spans::{Span, Spans};
use fogline_operators::Batch;

use super::Global;
use super::history::MAX_SPANS;
use crate::graph::{LaneTime, Reach};

/// Rows that a query could not count, because a repair would need what the journal no longer has.
#[derive(Debug)]
pub struct SetAside {
    pub query: usize,
    pub lane: usize,
    /// With the columns that the journal keeps of the lane.
    pub rows: Batch,
}

impl Global {
    pub fn take_set_aside(&mut self) -> Vec<SetAside> {
        std::mem::take(&mut self.set_aside)
    }

    /// Gives the rows that some query can count, and keeps them for the journal.
    pub(super) fn admit(&mut self, lane: usize, batch: &Batch) -> Batch {
        let units = self.units.clone();
        let Some(time) = &units.times[lane] else {
            return batch.clone();
        };
        let rows = batch.select(&time.columns);
        let times = time.times(&rows);
        let (times, queries) = (times.integers(0), self.job.lanes()[lane].queries.clone());
        let span = Span::around(times);
        let mut refusals = Vec::new();
        for &query in &queries {
            let Some(reach) = units.reaches[query].get(&lane) else {
                continue;
            };
            let own = &mut self.history.queries[query];
            if !own.shown.is_empty() {
                own.outdated.cover([reach.of(span)], MAX_SPANS);
            }
            self.refresh_shown(query, reach.of(span));
            if reach.first(span.first) <= self.closed(query, lane) {
                let refused = self.mark_late(query, lane, reach, time, &rows, times);
                refusals.extend((!refused.is_empty()).then_some(refused));
            }
        }
        if refusals.len() < queries.len() {
            self.keep_for_journal(lane, rows);
            return batch.clone();
        }
        let counts = |row: usize| {
            !refusals
                .iter()
                .all(|times_of| times_of.contains(times[row]))
        };
        self.keep_for_journal(lane, rows.keep(counts));
        batch.keep(counts)
    }

    /// Asks for a repair of the open windows in `changed` that the end of input has shown.
    fn refresh_shown(&mut self, query: usize, changed: Span) {
        let (unit, own) = (self.units.of_query[query], &mut self.history.queries[query]);
        let open = Span::after(self.history.units[unit].watermark);
        let shown = changed
            .intersection(open)
            .intersection(Span::through(own.shown_through));
        if self.units.all[unit].is_bounded {
            own.dirty.cover([shown], MAX_SPANS);
        } else if !shown.is_empty() {
            self.replay_from(query, open.first);
        }
    }

    fn closed(&self, query: usize, lane: usize) -> i64 {
        let unit = &self.history.units[self.units.of_query[query]];
        unit.goal.max(self.history.lanes[lane].floor)
    }

    /// Marks what the late ones of `rows` change, and gives the times of those that are set aside.
    fn mark_late(
        &mut self,
        query: usize,
        lane: usize,
        reach: &Reach,
        time: &LaneTime,
        rows: &Batch,
        times: &[i64],
    ) -> Spans {
        let closed = self.closed(query, lane);
        let mut lost = self.beyond_repair(query);
        lost.add(Span::through(self.history.lanes[lane].floor));
        let of_interest = Span::after(self.history.queries[query].start);
        let wrong = match reach.keeps_open_windows_right() {
            true => of_interest.intersection(Span::through(closed)),
            false => of_interest,
        };
        let mut order: Vec<_> = (0..times.len()).collect();
        order.sort_unstable_by_key(|&row| times[row]);
        let (mut changed, mut refused) = (Spans::default(), Spans::default());
        let own = &mut self.history.queries[query];
        let mut earliest = i64::MAX;
        for run in order.chunk_by(|&a, &b| times[a] == times[b]) {
            let instant = Span::new(times[run[0]], times[run[0]]);
            let span = reach.of(instant);
            if span.first > closed {
                break;
            }
            if span.intersection(wrong).is_empty() {
                continue;
            }
            let weights = run.iter().map(|&row| time.weight(rows, row));
            let count = weights.fold(0, u64::saturating_add);
            own.late_rows = own.late_rows.saturating_add(count);
            // State that reaches further than the query's start must be made again from before it.
            let needed = if reach.is_bounded() {
                span.intersection(wrong)
            } else {
                span
            };
            if lost.overlaps(needed) {
                own.set_aside_rows = own.set_aside_rows.saturating_add(count);
                refused.add(instant);
            } else {
                earliest = earliest.min(needed.first);
                changed.add(needed);
            }
        }
        if !refused.is_empty() {
            let rows = rows.keep(|row| refused.contains(times[row]));
            self.set_aside.push(SetAside { query, lane, rows });
        }
        let unit = self.units.of_query[query];
        if self.units.all[unit].is_bounded {
            let watermark = self.history.units[unit].watermark;
            own.dirty
                .cover(changed.within(Span::through(watermark)).iter(), MAX_SPANS);
            own.tainted
                .cover(changed.within(Span::after(watermark)).iter(), MAX_SPANS);
        } else if !changed.is_empty() {
            self.replay_from(query, earliest);
        }
        refused
    }

    /// Asks for a repair of a query with unbounded reach, from the results that are `due` then on.
    fn replay_from(&mut self, query: usize, due: i64) {
        self.history.queries[query]
            .dirty
            .add(Span::new(due, i64::MAX));
        let snapshots = &mut self.history.units[self.units.of_query[query]].snapshots;
        let valid = snapshots.partition_point(|snapshot| snapshot.watermark < due);
        snapshots.truncate(valid.max(1));
    }

    /// Leaves to repairs all that the rows so far give after `time`, since the live state lacks them.
    pub(super) fn rebuild_after(&mut self, query: usize, time: i64) {
        self.seal_records();
        let (unit, after) = (self.units.of_query[query], Span::after(time));
        if !self.units.all[unit].is_bounded {
            self.history.queries[query].tainted.add(after);
            return self.replay_from(query, after.first);
        }
        let mut spans = Spans::default();
        for (&lane, reach) in &self.units.reaches[query] {
            let covered = self.history.lanes[lane].covered.iter();
            spans.extend(covered.map(|times| reach.of(times).intersection(after)));
        }
        let (own, watermark) = (
            &mut self.history.queries[query],
            self.history.units[unit].watermark,
        );
        own.dirty
            .cover(spans.within(Span::through(watermark)).iter(), MAX_SPANS);
        own.tainted
            .cover(spans.within(Span::after(watermark)).iter(), MAX_SPANS);
    }

    /// The due times of the results that no repair can make again.
    pub(super) fn beyond_repair(&self, query: usize) -> Spans {
        let (own, unit) = (&self.history.queries[query], self.units.of_query[query]);
        let (mut spans, mut floor) = (own.lost.clone(), own.floor);
        if self.units.all[unit].is_bounded {
            for (&lane, reach) in &self.units.reaches[query] {
                spans.extend(
                    self.history.lanes[lane]
                        .lost
                        .iter()
                        .map(|times| reach.of(times)),
                );
            }
        } else if let Some(first) = self.history.units[unit].snapshots.first() {
            // Results that are only shown can be replaced without their old places.
            let closed = Span::through(self.watermark(unit));
            let forgotten = std::mem::take(&mut spans).within(closed).last();
            floor = forgotten
                .into_iter()
                .fold(floor.max(first.watermark), i64::max);
        }
        if floor > i64::MIN {
            spans.add(Span::through(floor));
        }
        spans
    }
}

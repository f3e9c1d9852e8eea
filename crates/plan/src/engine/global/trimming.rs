//! Decides which segments of the journal may go, and remembers what goes with them.

use std::time::Duration;

use fogline_base::segment::{Segment, Stream};
use fogline_base::spans::{Span, Spans};
use fogline_base::units::ByteSize;
use tracing::error;

use super::Global;
use super::history::{MAX_SPANS, Snapshot};

/// A record of this stream says that the results of `stream` at its times are logged afresh after it.
pub fn restatements(stream: Stream) -> Stream {
    !stream
}

/// How long, and up to what size, the journal keeps rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub time: Duration,
    pub size: ByteSize,
    /// A unit gets a snapshot once its rows since the last take this much memory, and as much as its state.
    pub snapshot_bytes: u64,
}

impl Retention {
    pub const FOREVER: Retention = Retention::new(Duration::MAX, ByteSize(u64::MAX));

    pub const fn new(time: Duration, size: ByteSize) -> Self {
        const MOST: u64 = 8_000_000;
        let snapshot_bytes = if size.0 / 4 < MOST {
            size.0 / 4 + 1
        } else {
            MOST
        };
        Retention {
            time,
            size,
            snapshot_bytes,
        }
    }

    fn micros(self) -> i64 {
        self.time.as_micros().try_into().unwrap_or(i64::MAX)
    }

    /// The microseconds' worth of rows that are trimmed together.
    pub fn step(self) -> i64 {
        self.micros() / 16
    }

    /// The bytes that are trimmed together.
    pub fn segment_bytes(self) -> u64 {
        self.snapshot_bytes / 2
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The segment was last written by this time.
    Age(i64),
    Size,
    /// Twice the size, or damage. Results that still need the segment are given up.
    Overflow,
}

impl Global {
    /// Gives up the oldest of the journal's `segments` as far as `retention` asks and the queries
    /// allow, and says whether it did. They may be removed once the next history is saved.
    pub fn trim(
        &mut self,
        segments: &[impl AsRef<Segment>],
        retention: Retention,
        wall: i64,
    ) -> bool {
        let before = (self.history.first_rows, self.history.first_segment);
        let all = segments.iter().map(AsRef::as_ref);
        let segments = all.clone().filter(|segment| segment.number >= before.0);
        let mut size: u64 = segments.clone().map(Segment::size).sum();
        let expired = wall.saturating_sub(retention.micros());
        for segment in segments {
            let cause = match size {
                _ if self.is_repairing() => break,
                _ if Some(segment.number) <= self.damaged => Cause::Overflow,
                size if size / 2 > retention.size.0 => Cause::Overflow,
                size if size > retention.size.0 => Cause::Size,
                _ if segment.written <= expired => Cause::Age(expired),
                _ => break,
            };
            if !self.give_up(segment, cause) {
                break;
            }
            size -= segment.size();
            self.history.first_rows = segment.number.saturating_add(1);
        }
        let kept = Vec::from_iter(all.filter(|segment| segment.number >= before.1));
        for (index, segment) in kept.iter().enumerate() {
            if segment.number >= self.history.first_rows
                || !self.forget_results(segment, &kept[index + 1..])
            {
                break;
            }
            self.history.first_segment = segment.number.saturating_add(1);
        }
        (self.history.first_rows, self.history.first_segment) != before
    }

    /// Unless some have yet to be replaced, and are not restated in a `later` segment. A refresh
    /// then restates them.
    fn forget_results(&mut self, segment: &Segment, later: &[&Segment]) -> bool {
        let (mut forgotten, mut is_needed) = (Vec::new(), false);
        for (query, own) in self.history.queries.iter().enumerate() {
            let Some(times) = segment.times.get(&own.stream) else {
                continue;
            };
            let restated = (later.iter())
                .filter_map(|segment| segment.times.get(&restatements(own.stream)))
                .flat_map(Spans::iter);
            let mut times = times.clone().without(&restated.collect());
            let unit = self.units.of_query[query];
            let has_refresh = self.job.queries()[query].refresh.is_some();
            let mut needed = match has_refresh && own.stop.is_none() {
                true => own.shown.clone(),
                false => self.shown_nearby(query),
            };
            needed.extend(self.output.unsaved(own.stream));
            if times.iter().any(|times| needed.overlaps(times)) {
                is_needed = true;
                self.live[unit].refresh.is_current = false;
            }
            if has_refresh {
                times.remove(Span::after(self.watermark(unit)));
            }
            forgotten.push((query, times));
        }
        for (query, times) in forgotten.into_iter().filter(|_| !is_needed) {
            (self.history.queries[query].lost).cover(times.iter(), MAX_SPANS);
        }
        !is_needed
    }

    /// The next trim gives up the segments through this one, which a repair could not read.
    pub fn lose_segment(&mut self, number: u64) {
        self.damaged = Some(number);
        self.call_off_repairs();
    }

    fn give_up(&mut self, segment: &Segment, cause: Cause) -> bool {
        let units = 0..self.live.len();
        let starts = units.map(|unit| self.new_start(unit, segment, cause));
        let Some(starts) = starts.collect::<Option<Vec<_>>>() else {
            return false;
        };
        let queries = 0..self.history.queries.len();
        let awaited: Vec<_> = queries.clone().map(|query| self.awaited(query)).collect();
        let before = self.history.clone();

        let times = |stream| segment.times.get(&stream).into_iter().flat_map(Spans::iter);
        for lane in &mut self.history.lanes {
            let inherited = std::mem::take(&mut lane.inherited);
            lane.lost
                .cover(times(lane.stream).chain(inherited.iter()), MAX_SPANS);
        }
        for (unit, &start) in self.history.units.iter_mut().zip(&starts) {
            unit.births
                .values_mut()
                .for_each(|birth| birth.origin = None);
            unit.snapshots.drain(..start);
        }
        for query in queries {
            let lost = self.beyond_repair(query);
            let unit = self.units.of_query[query];
            let has_no_start = !self.units.all[unit].is_bounded
                && self.history.units[unit].snapshots.is_empty()
                && !awaited[query].is_empty();
            if !has_no_start && !awaited[query].iter().any(|span| lost.overlaps(span)) {
                continue;
            }
            if cause != Cause::Overflow {
                self.history = before;
                return false;
            }
            let own = &mut self.history.queries[query];
            error!(
                query = %own.name,
                "query {} will lack rows that it had yet to count, because the journal is damaged or has outgrown --retention-size",
                own.name
            );
            if has_no_start {
                (own.dirty, own.tainted) = Default::default();
                own.stop.iter_mut().for_each(|stop| stop.through = None);
            }
        }
        true
    }

    /// The results that a repair has yet to make, and still could.
    fn awaited(&self, query: usize) -> Spans {
        let own = &self.history.queries[query];
        let mut spans = own.pending();
        spans.extend(
            own.stop
                .iter()
                .filter_map(|stop| stop.through)
                .map(Span::after),
        );
        spans.without(&self.beyond_repair(query))
    }

    /// How many of a unit's snapshots would need the segment. If that is all of them, the next
    /// checkpoint takes another. `None` if the segment should stay for now.
    fn new_start(&self, unit: usize, segment: &Segment, cause: Cause) -> Option<usize> {
        let (plan, snapshots) = (&self.units.all[unit], &self.history.units[unit].snapshots);
        let streams = plan
            .lanes
            .iter()
            .map(|&lane| self.history.lanes[lane].stream);
        let times = streams.filter_map(|stream| segment.times.get(&stream)?.last());
        let Some(last) = times.max() else {
            return Some(0);
        };
        let holds = |snapshot: &Snapshot| snapshot.covers.holds(segment.position, last);
        let start = snapshots.iter().position(holds).unwrap_or(snapshots.len());
        match cause {
            // Rows can be counted only from the first snapshot on, so that must have expired too.
            Cause::Age(expired) if !plan.is_bounded && start > 0 => {
                let is_idle = || snapshots.len() == start && self.is_live_state_right(unit);
                let first = snapshots.get(start);
                first
                    .map_or_else(is_idle, |first| first.taken <= expired)
                    .then_some(start)
            }
            _ => Some(start),
        }
    }
}

//! What a checkpoint adds to the journal: the rows that have come, and now and then a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use fogline_base::segment::Stream;
use fogline_base::spans::{Span, Spans};
use fogline_base::units::ByteSize;
use fogline_operators::Batch;

use super::history::{Covers, MAX_SPANS, Snapshot};
use super::{Global, History, Retention};
use crate::engine::LazyState;
use crate::engine::totals::memory_bytes;

/// What a record counts for besides its rows, since replaying it takes time however small it is.
pub(super) const RECORD_VOLUME: u64 = 256;

/// Batches are joined or divided into records of about this size.
pub(super) fn record_bytes(state_limit: Option<ByteSize>) -> u64 {
    let share = state_limit.map_or(u64::MAX, |limit| limit.0 / 32);
    share.clamp(1 << 10, 1 << 19)
}

/// A unit with unbounded reach keeps at most this many snapshots, sparser as they get older.
const MAX_SNAPSHOTS: usize = 48;

/// Rows of one lane, with the columns that the journal keeps.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub stream: Stream,
    pub times: Span,
    pub rows: Batch,
}

/// The records and snapshots must be durable before the history is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saving {
    pub history: History,
    /// Their position is the history's.
    pub records: Vec<Record>,
    /// Each with its number.
    pub snapshots: Vec<(u64, LazyState)>,
    /// The others can be removed once the history is durable.
    pub needed_snapshots: BTreeSet<u64>,
}

#[derive(Clone, Default)]
pub(super) struct Unsaved {
    /// By lane, with their size.
    rows: BTreeMap<usize, (Vec<Batch>, u64)>,
    records: Vec<Record>,
    pub snapshots: Vec<(u64, LazyState)>,
    bytes: u64,
}

impl Global {
    /// What waits in memory for the journal, or for a repair to end.
    pub fn unsaved_bytes(&self) -> u64 {
        let backlogs = self.live.iter().flat_map(|live| &live.backlog);
        self.unsaved.bytes + backlogs.map(|(_, rows)| rows.bytes() as u64).sum::<u64>()
    }

    /// A repair holds a record of each stream at least, so records are small beside the limit on state.
    pub(super) fn keep_for_journal(&mut self, lane: usize, rows: Batch) {
        let most = record_bytes(self.state_limit);
        let pieces = memory_bytes(&rows).div_ceil(most).max(1) as usize;
        for rows in rows.chunks(rows.rows().div_ceil(pieces).max(1)) {
            let bytes = memory_bytes(&rows);
            let waiting = self.unsaved.rows.get(&lane);
            if waiting.is_some_and(|(_, waiting)| waiting + bytes > most) {
                self.seal_lane(lane);
            }
            self.unsaved.bytes += bytes + RECORD_VOLUME;
            let (batches, waiting) = self.unsaved.rows.entry(lane).or_default();
            batches.push(rows);
            *waiting += bytes;
        }
    }

    pub(super) fn seal_records(&mut self) {
        while let Some((&lane, _)) = self.unsaved.rows.first_key_value() {
            self.seal_lane(lane);
        }
    }

    /// A few rows with stray times get records of their own, or every repair would read the rest.
    fn seal_lane(&mut self, lane: usize) {
        let (batches, bytes) = self.unsaved.rows.remove(&lane).unwrap_or_default();
        let rows = Batch::concat(&batches).expect("they are small, or there is one");
        let Some((rows, time)) = rows.zip(self.units.times[lane].as_ref()) else {
            return;
        };
        let times = time.times(&rows);
        let (times, own) = (times.integers(0), &mut self.history.lanes[lane]);
        let spans = Vec::from_iter(Spans::clusters(times).iter());
        own.covered.cover(spans.iter().copied(), MAX_SPANS);
        self.unsaved
            .records
            .extend(spans.iter().map(|&span| Record {
                stream: own.stream,
                times: span,
                rows: match spans.len() {
                    1 => rows.clone(),
                    _ => rows.keep(|row| span.contains(times[row])),
                },
            }));
        for (plan, unit) in self.units.all.iter().zip(&mut self.history.units) {
            if plan.lanes.contains(&lane) {
                unit.volume = unit.volume.saturating_add(bytes + RECORD_VOLUME);
            }
        }
    }

    /// All that has changed since the last call. `wall` is in microseconds since 1970.
    pub fn save(&mut self, retention: Retention, wall: i64) -> Saving {
        self.seal_records();
        self.output.replaced.clear();
        self.history.position = self.history.position.saturating_add(1);
        for unit in 0..self.live.len() {
            if self.is_snapshot_due(unit, retention, wall) {
                self.take_snapshot(unit, wall);
            }
        }
        let Unsaved {
            records,
            mut snapshots,
            ..
        } = std::mem::take(&mut self.unsaved);
        let mut needed = self.history.snapshots();
        needed.extend(self.live.iter().flat_map(|live| &live.pinned));
        snapshots.retain(|(number, _)| needed.contains(number));
        Saving {
            history: self.history.clone(),
            records,
            snapshots,
            needed_snapshots: needed,
        }
    }

    fn is_snapshot_due(&self, unit: usize, retention: Retention, wall: i64) -> bool {
        let (own, live) = (&self.history.units[unit], &self.live[unit]);
        let Some(last) = own.snapshots.last() else {
            return !own.births.is_empty();
        };
        let volume = own.volume.saturating_sub(last.volume);
        let is_large = volume
            >= retention
                .snapshot_bytes
                .max(live.instance.state_bytes() as u64);
        if self.units.all[unit].is_bounded {
            return is_large;
        }
        // Its journal is trimmed from one snapshot to the next.
        let is_old = volume > 0 && wall.saturating_sub(last.taken) >= retention.step();
        (is_large || is_old) && self.is_live_state_right(unit)
    }

    pub(super) fn is_live_state_right(&self, unit: usize) -> bool {
        self.units.all[unit].queries.iter().all(|&query| {
            let own = &self.history.queries[query];
            own.stop.is_none() && own.pending().is_empty()
        })
    }

    fn take_snapshot(&mut self, unit: usize, wall: i64) {
        // Only a late row needs an earlier one.
        let plan = &self.units.all[unit];
        if plan.is_bounded || !self.job.is_timed(plan.queries[0]) {
            self.history.units[unit].snapshots.clear();
        }
        let state = self.live[unit].instance.lazy_snapshot();
        let own = &self.history.units[unit];
        let snapshot = Snapshot {
            number: None,
            watermark: own.watermark,
            covers: Covers::default().and(self.history.position, i64::MAX),
            taken: wall,
            volume: own.volume,
        };
        self.add_snapshot(unit, snapshot, state);
    }

    pub(super) fn add_snapshot(&mut self, unit: usize, snapshot: Snapshot, state: LazyState) {
        let (number, now) = (self.history.new_number(), snapshot.volume);
        self.unsaved.snapshots.push((number, state));
        let all = &mut self.history.units[unit].snapshots;
        all.push(Snapshot {
            number: Some(number),
            ..snapshot
        });
        if all.len() <= MAX_SNAPSHOTS {
            return;
        }
        // The one that lengthens a replay least, in proportion.
        let cost = |index: &usize| {
            let age = |index: usize| now.saturating_sub(all[index].volume) as f64 + 1.0;
            age(index - 1) / age(index + 1)
        };
        let spare = (1..all.len() - 1).min_by(|a, b| cost(a).total_cmp(&cost(b)));
        all.remove(spare.expect("there are many"));
    }
}

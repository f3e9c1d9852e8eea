//! What a checkpoint holds of the global part. The state itself is in snapshots and the journal.
//!
//! A query's spans are of [due times](crate::graph::Reach), and a lane's of event times.

use std::collections::{BTreeMap, BTreeSet};

use fogline_base::segment::Stream;
use fogline_base::spans::Spans;
use serde::{Deserialize, Serialize};

use crate::graph::LaneId;

/// A set of spans that grows beyond this many is made coarser. Each is safe to overstate.
pub(super) const MAX_SPANS: usize = 32;

/// Its lists are in the order of the job's lanes, queries and units.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// For streams, snapshots and repairs.
    pub(super) last_number: u64,
    /// Of the last records that went to the journal. Each checkpoint's share one.
    pub position: u64,
    /// The segments before this one are no longer needed, and nor are the rows of those before the next.
    pub first_segment: u64,
    pub first_rows: u64,
    pub(super) lanes: Vec<LaneHistory>,
    pub(super) queries: Vec<QueryHistory>,
    pub(super) units: Vec<UnitHistory>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LaneHistory {
    pub id: LaneId,
    pub stream: Stream,
    /// The types of the journal's columns.
    pub layout: String,
    /// Windows that were due by this time were closed without a journal.
    pub floor: i64,
    /// Of all its rows so far.
    pub covered: Spans,
    /// Of those that are only in the state that a cloud without a journal left.
    pub inherited: Spans,
    /// Of those that can no longer be replayed.
    pub lost: Spans,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct QueryHistory {
    pub name: String,
    /// Of what the journal keeps of its results.
    pub stream: Stream,
    /// It has no results that are due by this time.
    pub start: i64,
    /// Those that are due by this time came from other operators, and cannot be made again.
    pub floor: i64,
    /// Results that the journal has forgotten the places of, and that therefore stay as they are.
    pub lost: Spans,
    /// Results that wait for a repair.
    pub dirty: Spans,
    /// Those that the repair under way is for.
    pub repairing: Spans,
    /// Open windows that the live state has wrong. A repair gives their results in its place.
    pub tainted: Spans,
    /// Results that are out although their windows are open, as after the end of input.
    pub shown: Spans,
    /// Up to here repairs keep those current, since a reader takes them for closed.
    pub shown_through: i64,
    /// What rows have come for since those were shown.
    pub outdated: Spans,
    pub stop: Option<Stop>,
    /// Rows that have come for closed windows, and those of them that could not be counted.
    pub late_rows: u64,
    pub set_aside_rows: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stop {
    pub reason: String,
    /// Its results are all out through this time. `None` if the journal has missed rows since.
    pub through: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct UnitHistory {
    /// Of its operators with state, by their ids.
    pub births: BTreeMap<u64, Birth>,
    /// The results that are due by this time are out.
    pub watermark: i64,
    /// Where the watermark is going. Rows are late by this.
    pub goal: i64,
    /// Whether the open windows are shown as they are now.
    pub is_shown: bool,
    /// Oldest first. With a bounded reach only the last is kept. If there is none, the next
    /// checkpoint takes one.
    pub snapshots: Vec<Snapshot>,
    /// The bytes of all its rows so far, as in memory.
    pub volume: u64,
}

/// What an operator was before the journal's first row for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Birth {
    /// It has missed the rows up to this time.
    pub seen: i64,
    /// The snapshot with the state that it inherited.
    pub origin: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// `None` for the start of a unit that had no state.
    pub number: Option<u64>,
    pub watermark: i64,
    pub covers: Covers,
    /// In microseconds since 1970.
    pub taken: i64,
    /// The unit's, when it was taken.
    pub volume: u64,
}

/// The records that a snapshot holds: for each pair, those through that position which start by
/// that time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Covers(Vec<(u64, i64)>);

impl Covers {
    pub fn holds(&self, position: u64, first: i64) -> bool {
        (self.0.iter()).any(|&(through, by)| position <= through && first <= by)
    }

    pub fn and(mut self, position: u64, by: i64) -> Covers {
        self.0
            .retain(|&(through, own)| through > position || own > by);
        self.0.push((position, by));
        self
    }
}

impl History {
    pub(super) fn new_number(&mut self) -> u64 {
        self.last_number = self.last_number.wrapping_add(1);
        self.last_number
    }

    /// Whether `stream` is that of a query's results.
    pub fn has_results(&self, stream: Stream) -> bool {
        self.queries.iter().any(|query| query.stream == stream)
    }

    /// The numbers of the snapshots that are needed.
    pub(super) fn snapshots(&self) -> BTreeSet<u64> {
        let numbers = self.units.iter().flat_map(|unit| {
            let origins = unit.births.values().filter_map(|birth| birth.origin);
            origins.chain(unit.snapshots.iter().filter_map(|snapshot| snapshot.number))
        });
        numbers.collect()
    }
}

impl UnitHistory {
    pub fn seen(&self, id: u64) -> i64 {
        self.births.get(&id).map_or(i64::MIN, |birth| birth.seen)
    }
}

impl QueryHistory {
    pub fn new(name: &str, stream: Stream, start: i64) -> Self {
        QueryHistory {
            name: name.to_owned(),
            stream,
            start,
            floor: i64::MIN,
            shown_through: i64::MIN,
            ..QueryHistory::default()
        }
    }

    /// The results that are known to be wrong or missing.
    pub fn pending(&self) -> Spans {
        let sets = [&self.dirty, &self.repairing, &self.tainted];
        sets.into_iter().flat_map(Spans::iter).collect()
    }
}

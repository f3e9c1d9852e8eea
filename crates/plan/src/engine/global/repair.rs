//! Runs a unit again on rows from the journal, apart from the live stream.
//!
//! The owner [begins](Repair::begin) a pass, gives it the records that it [wants](Repair::wants) in
//! the order of their first times, and [ends](Repair::end) the pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogline_base::segment::{Segment, Stream};
use fogline_base::spans::{Span, Spans};
use fogline_operators::{Batch, LazyBatch};

use super::history::{Covers, UnitHistory};
use super::saving::{RECORD_VOLUME, record_bytes};
use super::stopping::{result_limit, too_many_results};
use crate::engine::instance::Instance;
use crate::engine::totals::memory_bytes;
use crate::engine::{EngineError, GlobalState, LazyState, OperatorState};
use crate::graph::{Job, Step, Units};

/// Results are handed over when they take this much, and the repair goes on.
const PIECE_BYTES: u64 = 16_000_000;

/// One window's keys are divided between at most this many passes.
const MAX_PASSES: u64 = 64;

/// By query, some spans of its results and their rows.
pub(super) type Replacements = BTreeMap<usize, (Spans, Vec<Batch>)>;

/// What a repair has made, for [`Global::take_repaired`](super::Global::take_repaired).
pub struct Repaired {
    pub(super) number: u64,
    pub(super) unit: usize,
    pub(super) results: Replacements,
    /// Set in the last piece.
    pub(super) ending: Option<Ending>,
}

pub(super) struct Ending {
    pub instance: Instance,
    /// The watermark, the records and the state of a snapshot for the next repair to start from.
    pub snapshot: Option<(i64, Covers, GlobalState)>,
}

pub struct Repair {
    pub(super) job: Arc<Job>,
    pub(super) units: Arc<Units>,
    pub(super) number: u64,
    pub(super) unit: usize,
    pub(super) history: UnitHistory,
    /// For each operator that does not start empty, the snapshot with its state.
    pub(super) sources: BTreeMap<u64, u64>,
    /// For a refresh, the live state to start from instead.
    pub(super) state: Option<LazyState>,
    pub(super) covers: Covers,
    /// The last position that it reads.
    pub(super) position: u64,
    /// Each stream's lane, and the times that are needed of it.
    pub(super) lanes: BTreeMap<Stream, (usize, Spans)>,
    /// The spans that are left, and their rows so far.
    pub(super) results: Replacements,
    pub(super) goal: i64,
    /// Up to where a snapshot is worth taking on the way.
    pub(super) snapshot_by: Option<i64>,
    /// And after how many bytes of rows.
    pub(super) snapshot_bytes: u64,
    pub(super) template: Instance,
    pub(super) stopped: Vec<(usize, String)>,
    pub(super) pass: Pass,
}

#[derive(Default)]
pub(super) struct Pass {
    instance: Option<Instance>,
    /// It takes the keys whose hashes leave `share` when divided by `shares`, if that is set.
    share: u64,
    shares: Option<u64>,
    /// By lane.
    waiting: BTreeMap<usize, Vec<Batch>>,
    waiting_bytes: u64,
    volume: u64,
    result_bytes: u64,
    snapshot: Option<(i64, Covers, GlobalState)>,
}

impl Repair {
    pub fn number(&self) -> u64 {
        self.number
    }

    /// It is to make these results, and needs none of the unit's other queries.
    pub(super) fn run_only_for(&mut self, results: Replacements) {
        for &query in &self.units.all[self.unit].queries {
            if !results.contains_key(&query) && self.stopped.iter().all(|(own, _)| *own != query) {
                self.stopped.push((query, String::new()));
            }
        }
        self.results = results;
    }

    /// The numbers of the snapshots that it starts from.
    pub fn snapshots(&self) -> BTreeSet<u64> {
        self.sources.values().copied().collect()
    }

    /// Starts a pass, given those snapshots.
    pub fn begin(&mut self, snapshots: BTreeMap<u64, GlobalState>) -> Result<(), EngineError> {
        let copied = |own: OperatorState<LazyBatch>| OperatorState {
            id: own.id,
            numbers: own.numbers,
            batches: own.batches.iter().map(LazyBatch::get).collect(),
        };
        let mut states = Vec::from_iter(self.state.take().into_iter().flatten().map(copied));
        for (number, state) in snapshots {
            let operators = state.operators.into_iter();
            states.extend(operators.filter(|own| self.sources.get(&own.id) == Some(&number)));
        }
        let mut instance = self.template.twin()?;
        (self.stopped.iter()).for_each(|(query, reason)| instance.stop_query(*query, reason));
        instance.restore(states, |id| self.history.seen(id))?;
        self.pass = Pass {
            instance: Some(instance),
            share: self.pass.share,
            shares: self.pass.shares,
            ..Pass::default()
        };
        Ok(())
    }

    /// Whether it may want any record of `segment`.
    pub fn reads(&self, segment: &Segment) -> bool {
        self.lanes.iter().any(|(stream, (_, needed))| {
            let mut times = segment.times.get(stream).into_iter().flat_map(Spans::iter);
            times.any(|times| {
                needed.overlaps(times) && !self.covers.holds(segment.position, times.last)
            })
        })
    }

    pub fn wants(&self, stream: Stream, position: u64, times: Span) -> bool {
        let is_needed = |(_, needed): &(usize, Spans)| needed.overlaps(times);
        self.lanes.get(&stream).is_some_and(is_needed)
            && position <= self.position
            && !self.covers.holds(position, times.first)
    }

    /// Takes the next record, and gives each piece of results that is ready to `hand_over`.
    pub fn push<E: From<EngineError>>(
        &mut self,
        stream: Stream,
        times: Span,
        rows: Batch,
        hand_over: &mut impl FnMut(Repaired) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(time) = self.snapshot_by.take_if(|time| times.first > *time) {
            self.take_snapshot(time, hand_over)?;
        }
        if self.pass.waiting_bytes >= record_bytes(self.template.state_limit) / 2 {
            self.advance(times.first, hand_over)?;
        }
        let (lane, needed) = &self.lanes[&stream];
        let time = self.units.times[*lane].as_ref().expect("it has a journal");
        let schema = self.job.schema(self.job.lanes()[*lane].from);
        let wrong = || EngineError::WrongColumns("a record of the journal".into());
        let mut whole = rows.spread(&time.columns, schema).ok_or_else(wrong)?;
        if needed.within(times) != times.into() {
            let times = time.times(&rows);
            whole = whole.keep(|row| needed.contains(times.integers(0)[row]));
        }
        if let Some((shares, keys)) = self.pass.shares.zip(self.keys()) {
            let digests = whole.select(&keys).digests();
            whole = whole.keep(|row| digests[row] % shares == self.pass.share);
        }
        let bytes = memory_bytes(&rows);
        self.pass.volume += bytes + RECORD_VOLUME;
        self.pass.waiting_bytes += bytes + RECORD_VOLUME;
        self.pass.waiting.entry(*lane).or_default().push(whole);
        Ok(())
    }

    /// Hands over the last piece, unless it says that another pass is needed.
    pub fn end<E: From<EngineError>>(
        &mut self,
        hand_over: &mut impl FnMut(Repaired) -> Result<(), E>,
    ) -> Result<bool, E> {
        self.advance(self.goal, hand_over)?;
        let instance = self.pass.instance.take().expect("a pass has begun");
        let shares = self.pass.shares.unwrap_or(1);
        if instance.stopped().count() > self.stopped.len() {
            if self.keys().is_some() && shares < MAX_PASSES {
                (self.pass.share, self.pass.shares) = (0, Some(shares * 4));
                self.results.values_mut().for_each(|(_, rows)| rows.clear());
                return Ok(true);
            }
        } else if self.pass.share + 1 < shares {
            self.pass.share += 1;
            return Ok(true);
        }
        let mut piece = self.piece(i64::MAX, &instance);
        let snapshot = self.pass.snapshot.take();
        piece.ending = Some(Ending { instance, snapshot });
        hand_over(piece).map(|()| false)
    }

    /// The columns by which the rows can be divided, if all its state is one aggregate's.
    pub(super) fn keys(&self) -> Option<Vec<usize>> {
        let plan = &self.units.all[self.unit];
        let is_plain = plan.is_bounded && !self.lanes.is_empty();
        let is_plain = is_plain && self.history.births.len() == 1 && self.sources.is_empty();
        match &self.job.node(self.job.lanes()[plan.lanes[0]].to).step {
            Step::Merge(aggregation) if is_plain && !aggregation.keys.is_empty() => {
                Some((1..=aggregation.keys.len()).collect())
            }
            _ => None,
        }
    }

    /// Runs the rows that wait, and emits what is due once none before `time` is left.
    fn advance<E: From<EngineError>>(
        &mut self,
        time: i64,
        hand_over: &mut impl FnMut(Repaired) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut instance = self.pass.instance.take().expect("a pass has begun");
        self.pass.waiting_bytes = 0;
        for (lane, batches) in std::mem::take(&mut self.pass.waiting) {
            if let Some(rows) = Batch::concat(&batches).expect("they are few") {
                instance.push::<E>(lane, &rows, &mut |_, _| Ok(None))?;
            }
        }
        let goal = time.min(self.goal);
        while instance.watermark < goal {
            instance.step::<E>(goal, &mut |query, rows| Ok(self.collect(query, &rows)))?;
            if self.pass.result_bytes >= PIECE_BYTES && self.pass.shares.is_none() {
                hand_over(self.piece(instance.watermark, &instance))?;
            }
        }
        instance.enforce_state_limit(0);
        self.pass.instance = Some(instance);
        Ok(())
    }

    fn collect(&mut self, query: usize, rows: &Batch) -> Option<String> {
        let (spans, kept) = self.results.get_mut(&query)?;
        let dues = rows.integers(0);
        let rows = rows.keep(|row| dues[row] != i64::MIN && spans.contains(dues[row]));
        self.pass.result_bytes += memory_bytes(&rows);
        kept.extend((!rows.is_empty()).then_some(rows));
        let limit = result_limit(self.template.state_limit?);
        (self.pass.result_bytes > limit.0).then(|| too_many_results(limit))
    }

    /// Takes out the results that are due through `time`, of the queries that have not failed.
    fn piece(&mut self, time: i64, instance: &Instance) -> Repaired {
        self.pass.result_bytes = 0;
        let (done, mut results) = (Span::through(time), BTreeMap::new());
        for (&query, (spans, rows)) in &mut self.results {
            let rows = std::mem::take(rows);
            if instance.stopped().all(|(stopped, _)| stopped != query) {
                results.insert(query, (spans.within(done), rows));
                spans.remove(done);
            }
        }
        Repaired {
            number: self.number,
            unit: self.unit,
            results,
            ending: None,
        }
    }

    /// Under a steady flow of late rows, each live snapshot is soon void. This one is from before them.
    fn take_snapshot<E: From<EngineError>>(
        &mut self,
        time: i64,
        hand_over: &mut impl FnMut(Repaired) -> Result<(), E>,
    ) -> Result<(), E> {
        self.advance(time, hand_over)?;
        let instance = self.pass.instance.as_ref().expect("a pass has begun");
        if self.pass.volume >= self.snapshot_bytes.max(instance.state_bytes() as u64) {
            let operators = instance.snapshot();
            let covers = self.covers.clone().and(self.position, time);
            self.pass.snapshot = Some((time, covers, GlobalState { operators }));
        }
        Ok(())
    }
}

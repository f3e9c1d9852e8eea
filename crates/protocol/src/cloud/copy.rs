//! The cloud's half of one fog's copy of the replicable part, which feeds the lanes.
//!
//! Like the fog's half, it is soft state that lives as long as one job on one link.

use std::collections::{BTreeMap, VecDeque};
use std::error::Error;
use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use fogline_operators::Batch;
use tracing::warn;

use super::ledger::Ledger;
use crate::columns;
use crate::frame::Reason;
use crate::half::{Half, MAX_PARTIAL_BYTES, Ran, Stopwatch, partial_lane};
use crate::loaded_job::LoadedJob;
use crate::message::{BatchOutput, MAX_STEP_BYTES, Moment, Slot};
use crate::progress::Progress;
use fogline_plan::engine::{EngineError, Product};
use fogline_plan::graph::{Job, OpId, OpSet};
use fogline_scheduler::HalfSample;

/// One attached edge.
pub struct AttachedEdge {
    pub name: String,
    /// With every step so far, including what the partials of both halves still hold.
    pub seen: Progress,
    /// Whether its fog has answered the last probe, if there has been one.
    pub is_present: Option<bool>,
}

/// Each with the index of its lane.
pub type LaneBatches = Vec<(usize, Batch)>;

/// What work on the steps has given, and the ledger has yet to get.
#[derive(Default)]
struct Unsettled {
    batches: LaneBatches,
    bytes: usize,
    /// An operator that cannot go on, and why.
    failed: Option<(OpId, EngineError)>,
    expression_failures: u64,
    /// Those that have gone through whole, each with the reason if it could not be read.
    steps: Vec<(BatchOutput, Option<String>)>,
}

impl Unsettled {
    /// Keeps an output of `op` for those of `lanes` that leave it.
    fn add(&mut self, job: &Job, lanes: &[usize], op: OpId, batch: &Batch) {
        for &lane in lanes.iter().filter(|&&lane| job.lanes()[lane].from == op) {
            self.bytes += columns::decoded_size(batch);
            self.batches.push((lane, batch.clone()));
        }
    }

    /// Whether the ledger must get it before the work goes on.
    fn is_due(&self) -> bool {
        self.bytes > MAX_STEP_BYTES || self.failed.is_some()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    /// Part of the way through the operators. All that it has given is still soft state.
    Started,
    /// The ledger has some of its rows, so it must be finished before anything else happens.
    Entered,
}

pub struct FogCopy {
    half: Half,
    /// The cut of the steps that are arriving, which trails the scheduler's choice.
    cut: OpSet,
    crossing: OpSet,
    /// The operators that run here.
    rest: OpSet,
    pub feeds: BTreeMap<Slot, AttachedEdge>,
    /// When the last step's batch was read. If a flush follows, that batch made it due.
    last_read: Option<Moment>,
    waiting: VecDeque<BatchOutput>,
    /// Of the first waiting step.
    phase: Phase,
    unsettled: Unsettled,
    /// The partials that have been flushed in the middle of a step.
    overflowed: OpSet,
}

impl FogCopy {
    pub fn new(
        now: Duration,
        loaded: &LoadedJob,
        stopwatch: Stopwatch,
    ) -> Result<Self, EngineError> {
        let replicable = loaded.job.replicable();
        Ok(FogCopy {
            half: Half::new(now, &loaded.job, &loaded.lookups, stopwatch)?,
            cut: OpSet::new(),
            crossing: replicable.crossing(&OpSet::new()),
            rest: replicable.full_cut(),
            feeds: BTreeMap::new(),
            last_read: None,
            waiting: VecDeque::new(),
            phase: Phase::Waiting,
            unsettled: Unsettled::default(),
            overflowed: OpSet::new(),
        })
    }

    pub fn cut(&self) -> &OpSet {
        &self.cut
    }

    pub(crate) fn set_cut(&mut self, cut: OpSet, ledger: &Ledger) -> Result<(), Reason> {
        let replicable = ledger.job.replicable();
        if !replicable.is_cut(&cut) {
            return Err(Reason::violation("a cut that the job does not have"));
        }
        self.crossing = replicable.crossing(&cut);
        self.rest = replicable.full_cut().without(&cut);
        self.cut = cut;
        Ok(())
    }

    /// Keeps a step for [`work`](Self::work). Nothing else may change until it has been settled.
    pub fn accept(&mut self, step: BatchOutput) -> Result<(), Reason> {
        if !step
            .outputs
            .iter()
            .all(|&(op, _)| self.crossing.contains(op))
        {
            return Err(Reason::violation(
                "data on an arc that does not cross the cut",
            ));
        }
        if !self.feeds.contains_key(&step.slot) {
            return Err(Reason::violation("a step of an edge that is not attached"));
        }
        self.waiting.push_back(step);
        Ok(())
    }

    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &BatchOutput> {
        self.waiting.iter()
    }

    /// Whether the ledger holds part of a step.
    pub(crate) fn must_go_on(&self) -> bool {
        self.phase == Phase::Entered
    }

    /// Runs this half on the waiting steps, until it must [`settle`](Self::settle) or `cpu_left` is
    /// used up. It touches nothing shared, so copies can work side by side.
    pub fn work(&mut self, job: &Job, needed: &OpSet, cpu_left: &mut Duration) {
        while !self.unsettled.is_due()
            && let Some(step) = self.waiting.pop_front()
        {
            let is_resumed = self.phase != Phase::Waiting;
            let unreadable = match self.run(job, needed, &step, cpu_left) {
                Ok(ControlFlow::Break(())) => return self.waiting.push_front(step),
                outcome => outcome.err().map(|error| error.to_string()),
            };
            self.phase = Phase::Waiting;
            if let Some(feed) = self.feeds.get_mut(&step.slot) {
                feed.seen.advance(job, step.seq, &step.watermarks);
            }
            self.unsettled.steps.push((step, unreadable));
            // Or a run of long steps would never be settled between two of them.
            if is_resumed {
                return;
            }
        }
    }

    /// Starts `step` or carries on with it, and breaks off to settle or for lack of time.
    fn run(
        &mut self,
        job: &Job,
        needed: &OpSet,
        step: &BatchOutput,
        cpu_left: &mut Duration,
    ) -> Result<ControlFlow<()>, Box<dyn Error>> {
        let feed = self
            .feeds
            .get(&step.slot)
            .ok_or("its edge is not attached")?;
        let lacks = |lane| feed.seen.lacks(lane, step.seq);
        let lanes: Vec<_> = (0..job.lanes().len()).filter(|&lane| lacks(lane)).collect();
        let unsettled = &mut self.unsettled;
        if self.phase == Phase::Waiting {
            self.phase = Phase::Started;
            for (op, batch) in decode(job, step)? {
                self.half.start(op, &batch)?;
                unsettled.add(job, &lanes, op, &batch);
            }
        }
        let runs = |op| {
            self.rest.contains(op) && needed.contains(op) && partial_lane(job, op).is_none_or(lacks)
        };
        while !unsettled.is_due() {
            let flow = self
                .half
                .run(runs, &OpSet::new(), cpu_left, |replica, turn| {
                    let op = turn.op;
                    unsettled.expression_failures += turn.failures;
                    let is_full = turn.product.and_then(|product| match product {
                        Product::Rows(batches) => {
                            batches
                                .iter()
                                .for_each(|batch| unsettled.add(job, &lanes, op, batch));
                            Ok(false)
                        }
                        Product::ForPartial(input) => {
                            replica.add(op, &input)?;
                            Ok(replica.state_bytes(op) > MAX_PARTIAL_BYTES)
                        }
                        Product::Results(..) => unreachable!("sinks are in the global part"),
                    });
                    match is_full {
                        Ok(true) => return ControlFlow::Break(Some(op)),
                        Ok(false) => {}
                        Err(error) => unsettled.failed = Some((op, error)),
                    }
                    match unsettled.is_due() {
                        true => ControlFlow::Break(None),
                        false => ControlFlow::Continue(()),
                    }
                });
            let full = match flow {
                Ran::Through => return Ok(ControlFlow::Continue(())),
                Ran::OutOfTime if self.phase == Phase::Entered => continue,
                Ran::OutOfTime => break,
                Ran::BrokenOff(full) => full,
            };
            if let Some(partial) = full
                && let Some((states, _)) = self.half.flush(partial)
            {
                unsettled.add(job, &lanes, partial, &states);
                self.overflowed.insert(partial);
            }
        }
        Ok(ControlFlow::Break(()))
    }

    /// Enters what the work gave in the ledger, with the progress that it stands for. Part of a step
    /// is entered only if it is too much to keep, and the copy then [must go on](Self::must_go_on).
    pub fn settle(&mut self, ledger: &mut Ledger) {
        if self.phase == Phase::Started {
            if !self.unsettled.is_due() {
                return;
            }
            self.phase = Phase::Entered;
        }
        let (job, unsettled) = (ledger.job.clone(), std::mem::take(&mut self.unsettled));
        for (lane, batch) in &unsettled.batches {
            ledger.push(*lane, batch);
        }
        if let Some((op, error)) = unsettled.failed {
            ledger.stop(op, &error.to_string());
        }
        ledger.counters.expression_failures += unsettled.expression_failures;
        for (step, unreadable) in unsettled.steps {
            let Some(feed) = self.feeds.get(&step.slot) else {
                continue;
            };
            // The fog may have forwarded an edge's bytes unread, so a reset would only bring them back.
            if let Some(error) = unreadable {
                warn!("a batch from edge {} is skipped: {error}", feed.name);
                ledger.counters.unusable_batches += 1;
            }
            ledger.hear(&feed.name, &step);
            self.last_read = step.stamp.read_at;
            for lane in plain_lanes(&job) {
                ledger.apply(feed, lane);
                ledger.note_cause(lane, self.last_read);
            }
        }

        // The fog's copy of a partial that runs here is empty, so this half may flush alone. It
        // must, or the lane would hold rows that its progress does not cover.
        if self.phase == Phase::Waiting {
            let overflowed = std::mem::take(&mut self.overflowed);
            for lane in overflowed.iter().filter_map(|op| partial_lane(&job, op)) {
                self.merge(lane, None, ledger);
            }
        }
    }

    /// Flushes the partials that run here and hold rows of windows that are `closed`, by lane.
    pub fn flush_late_rows(&mut self, closed: &[i64], ledger: &mut Ledger) {
        self.flush_alone(ledger, |half, lane, partial| {
            half.holds_rows_before(partial, closed[lane])
        });
    }

    /// Flushes every partial that runs here, or its rows would have to cross the uplink again.
    pub fn flush_own_half(&mut self, ledger: &mut Ledger) {
        self.flush_alone(ledger, |_, _, _| true);
    }

    fn flush_alone(&mut self, ledger: &mut Ledger, is_due: impl Fn(&Half, usize, OpId) -> bool) {
        if self.phase != Phase::Waiting || !self.waiting.is_empty() {
            return;
        }
        for (index, lane) in ledger.job.clone().lanes().iter().enumerate() {
            if lane.pane.is_some()
                && self.rest.contains(lane.from)
                && is_due(&self.half, index, lane.from)
            {
                self.merge(index, None, ledger);
            }
        }
    }

    pub fn flush(
        &mut self,
        partial: OpId,
        state: Option<&Bytes>,
        ledger: &mut Ledger,
    ) -> Result<(), Reason> {
        let lane = partial_lane(&ledger.job, partial);
        let lane =
            lane.ok_or_else(|| Reason::violation("a flush of something that is no partial"))?;
        let state = state.map(|bytes| columns::decode(bytes, ledger.job.schema(partial)));
        self.merge(lane, state.transpose()?, ledger);
        Ok(())
    }

    /// Both halves' states and the progress that they stand for enter the ledger together.
    fn merge(&mut self, lane: usize, from_fog: Option<Batch>, ledger: &mut Ledger) {
        let own = self
            .half
            .flush(ledger.job.lanes()[lane].from)
            .map(|(batch, _)| batch);
        own.iter()
            .chain(&from_fog)
            .for_each(|state| ledger.push(lane, state));
        self.feeds
            .values()
            .for_each(|feed| ledger.apply(feed, lane));
        ledger.note_cause(lane, self.last_read);
    }

    pub(crate) fn take_sample(&mut self, now: Duration) -> HalfSample {
        self.half.take_sample(now, &self.rest)
    }
}

/// The indexes of the lanes that carry rows rather than states.
fn plain_lanes(job: &Job) -> impl Iterator<Item = usize> {
    (0..job.lanes().len()).filter(|&lane| job.lanes()[lane].pane.is_none())
}

fn decode(job: &Job, step: &BatchOutput) -> Result<BTreeMap<OpId, Batch>, Box<dyn Error>> {
    let (mut outputs, mut decoded) = (BTreeMap::new(), 0);
    for (op, bytes) in &step.outputs {
        let batch = columns::decode(bytes, job.schema(*op))?;
        decoded += columns::decoded_size(&batch);
        if decoded > MAX_STEP_BYTES {
            return Err(format!("it unpacks to over {MAX_STEP_BYTES} bytes").into());
        }
        // A partial's state counts only in a flush.
        if partial_lane(job, *op).is_none() {
            outputs.insert(*op, batch);
        }
    }
    Ok(outputs)
}

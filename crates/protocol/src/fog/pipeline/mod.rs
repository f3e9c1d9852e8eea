//! The fog's half of the replicable part: batches in, steps and flushes out.
//!
//! All of this is soft state. It lives as long as one job on one link.

mod flushing;
mod merging;
mod staging;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tracing::warn;

use self::flushing::LaneTimer;
use self::staging::Prepared;
use self::workers::{Outcome, Plan, StatelessWorkers};
use crate::cores::{Cores, MAX_WAITING_BATCHES};
use crate::half::{Half, MAX_PARTIAL_BYTES, Stopwatch, partial_lane};
use crate::loaded_job::LoadedJob;
use crate::message::{BatchOutput, FogToCloud, Record, Slot};
use crate::progress::Progress;
use crate::status::FogCounters;
use fogline_plan::engine::EngineError;
use fogline_plan::graph::{Job, Lane, OpSet};
use fogline_scheduler::HalfSample;

/// So much gains nothing by waiting for more.
const PRESSING_BYTES: u64 = 32_000;

/// About what a message takes besides its columns.
const MESSAGE_BYTES: usize = 32;

/// A message that has yet to be given to the link.
struct Pending {
    message: FogToCloud,
    /// Whether it is a step of batches that no lane has had.
    is_new: bool,
}

/// One attached edge.
struct EdgeProgress {
    /// With every batch so far.
    seen: Progress,
    /// What the cloud will know once it has every flush so far.
    flushed: Progress,
    /// The last batch, if it put nothing on the uplink and the cloud has yet to hear of it, and
    /// whether it is new to every lane.
    untold: Option<(BatchOutput, bool)>,
}

/// What the pipeline is asked to do. It is done in order, however long a batch takes.
enum Request {
    /// At most [`MAX_WAITING_BATCHES`], which are prepared side by side.
    Batches(Vec<(Slot, u64, Record)>),
    Send(FogToCloud),
    Detach(Slot),
    Cut(OpSet),
    FlushAll,
}

pub struct Pipeline {
    job: Arc<Job>,
    half: Half,
    plan: Plan,
    workers: StatelessWorkers,
    /// Batches that wait for others, behind all of `requests`.
    waiting: Vec<(Slot, u64, Record)>,
    requests: VecDeque<Request>,
    /// Of the time slice.
    cpu_left: Duration,
    feeds: BTreeMap<Slot, EdgeProgress>,
    /// One for each lane.
    timers: Vec<LaneTimer>,
    /// Whether any lane of plain rows leads to an operator that waits for its watermark.
    has_timed_rows: bool,
    /// The edge whose batch came last.
    last_slot: Slot,
    /// The most that one partial may hold.
    partial_budget: usize,
    pending: Vec<Pending>,
    pending_bytes: u64,
    /// Whether a node waits for any of those.
    is_awaited: bool,
}

impl Pipeline {
    pub fn new(
        now: Duration,
        loaded: &LoadedJob,
        stopwatch: Stopwatch,
        cores: Cores,
    ) -> Result<Self, EngineError> {
        let is_timed = |lane: &Lane| lane.pane.is_none() && lane.is_timed;
        Ok(Pipeline {
            job: loaded.job.clone(),
            half: Half::new(now, &loaded.job, &loaded.lookups, stopwatch)?,
            plan: Plan::new(&loaded.job, OpSet::new()),
            workers: StatelessWorkers::new(cores),
            waiting: Vec::new(),
            requests: VecDeque::new(),
            cpu_left: Duration::ZERO,
            feeds: BTreeMap::new(),
            timers: vec![LaneTimer::START; loaded.job.lanes().len()],
            has_timed_rows: loaded.job.lanes().iter().any(is_timed),
            last_slot: 0,
            partial_budget: MAX_PARTIAL_BYTES,
            pending: Vec::new(),
            pending_bytes: 0,
            is_awaited: false,
        })
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn cut(&self) -> &OpSet {
        &self.plan.cut
    }

    pub fn state_bytes(&self) -> usize {
        self.plan
            .cut
            .iter()
            .map(|op| self.half.state_bytes(op))
            .sum()
    }

    /// Queues a message behind all that has been settled, or is being settled.
    pub fn send(&mut self, message: FogToCloud) {
        if self.is_behind() {
            self.requests.push_back(Request::Send(message));
        } else {
            self.queue(message, false);
        }
    }

    fn queue(&mut self, message: FogToCloud, is_new: bool) {
        let bytes = match &message {
            FogToCloud::BatchOutput(step) => step.bytes(),
            FogToCloud::Flush { state, .. } => state.as_ref().map_or(0, |state| state.len()),
            _ => {
                self.is_awaited = true;
                0
            }
        };
        self.pending_bytes += (MESSAGE_BYTES + bytes) as u64;
        self.pending.push(Pending { message, is_new });
    }

    fn queue_step(&mut self, (step, is_new): (BatchOutput, bool)) {
        self.queue(FogToCloud::BatchOutput(step), is_new);
    }

    pub fn pending_bytes(&self) -> u64 {
        self.pending_bytes
    }

    /// Whether [`take_messages`](Self::take_messages) has any that are worth a frame.
    pub fn has_news(&self, now: Duration) -> bool {
        !self.pending.is_empty() || (0..self.timers.len()).any(|lane| self.is_flush_due(now, lane))
    }

    /// Whether they should leave even to the cost of a quota.
    pub fn is_pressing(&self) -> bool {
        self.is_awaited || self.pending_bytes >= PRESSING_BYTES
    }

    /// Whether it has run out of time, and has work left for the next slice.
    pub fn is_behind(&self) -> bool {
        !self.requests.is_empty()
    }

    /// Starts a time slice, and settles all that fits in it.
    pub fn tick(&mut self, slice: Duration, counters: &mut FogCounters) {
        self.cpu_left = slice;
        self.settle(counters);
    }

    /// Flushes the partials that are due. Until this call they go on adding rows up.
    pub fn take_messages(&mut self, now: Duration, counters: &mut FogCounters) -> Vec<FogToCloud> {
        self.flush_where(counters, |this, lane, _| this.is_flush_due(now, lane));
        // Spools are trimmed only as far as every lane has come.
        if self.job.lanes().iter().any(|lane| lane.pane.is_none()) {
            self.tell_progress();
        }
        (self.pending_bytes, self.is_awaited) = (0, false);
        merging::merge(&self.job, std::mem::take(&mut self.pending))
    }

    pub fn attach(&mut self, slot: Slot, progress: Progress) {
        self.feeds.insert(
            slot,
            EdgeProgress {
                seen: progress.clone(),
                flushed: progress,
                untold: None,
            },
        );
    }

    pub(crate) fn detach(&mut self, slot: Slot, counters: &mut FogCounters) {
        self.request(Some(Request::Detach(slot)), counters);
    }

    pub(crate) fn set_cut(&mut self, cut: OpSet, counters: &mut FogCounters) {
        self.request(Some(Request::Cut(cut)), counters);
    }

    pub(crate) fn flush_all(&mut self, counters: &mut FogCounters) {
        self.request(Some(Request::FlushAll), counters);
    }

    /// The batch may wait for others until [`settle`](Self::settle).
    pub fn push(&mut self, slot: Slot, seq: u64, record: Record, counters: &mut FogCounters) {
        self.waiting.push((slot, seq, record));
        if self.waiting.len() >= MAX_WAITING_BATCHES {
            self.settle(counters);
        }
    }

    /// Gives the same messages as if each batch had been run when it came.
    pub fn settle(&mut self, counters: &mut FogCounters) {
        self.request(None, counters);
    }

    /// Queues the waiting batches and then `request`, and works until it is done or out of time.
    fn request(&mut self, request: Option<Request>, counters: &mut FogCounters) {
        if !self.waiting.is_empty() {
            let batches = std::mem::take(&mut self.waiting);
            self.requests.push_back(Request::Batches(batches));
        }
        self.requests.extend(request);
        while let Some(request) = self.requests.pop_front() {
            match request {
                Request::Batches(batches) => {
                    let Poll::Ready(outcomes) = self.prepare(&batches) else {
                        return self.requests.push_front(Request::Batches(batches));
                    };
                    for ((slot, seq, record), outcome) in batches.into_iter().zip(outcomes) {
                        self.finish(slot, seq, record, outcome, counters);
                    }
                }
                Request::Send(message) => self.queue(message, false),
                Request::Detach(slot) => {
                    // Partials mix the rows of all edges, so they are emptied before one may go elsewhere.
                    if self.feeds.contains_key(&slot) {
                        self.flush_every_lane(counters);
                        self.feeds.remove(&slot);
                    }
                    self.queue(FogToCloud::Detach(slot), false);
                }
                Request::Cut(cut) => self.move_to(cut, counters),
                Request::FlushAll => self.flush_every_lane(counters),
            }
        }
    }

    fn prepare(&mut self, batches: &[(Slot, u64, Record)]) -> Poll<Vec<Outcome>> {
        if self.cpu_left.is_zero() {
            return Poll::Pending;
        }
        let records: Vec<_> = batches.iter().map(|(.., record)| record).collect();
        let (half, cpu_left) = (&mut self.half, &mut self.cpu_left);
        self.workers
            .prepare(&self.job, &self.plan, half, &records, cpu_left)
    }

    /// The whole of a move: no state is shipped down and nothing waits for the cloud.
    fn move_to(&mut self, cut: OpSet, counters: &mut FogCounters) {
        let given_up = self.plan.cut.without(&cut);
        self.flush_where(counters, |_, _, partial| given_up.contains(partial));
        self.queue(FogToCloud::Cut(cut.clone()), false);
        self.plan = Plan::new(&self.job, cut);
    }

    fn finish(
        &mut self,
        slot: Slot,
        seq: u64,
        record: Record,
        outcome: Outcome,
        counters: &mut FogCounters,
    ) {
        let Some(outcome) = outcome.transpose() else {
            // It goes as it came: the cloud has no message to fit it in, and can stop a query.
            let cut = self.plan.cut.clone();
            self.move_to(OpSet::new(), counters);
            let outcome = self.plan.forward(&self.job, &mut self.half, &record);
            self.finish(slot, seq, record, outcome, counters);
            return self.move_to(cut, counters);
        };
        let mut prepared = outcome.unwrap_or_else(|error| {
            warn!("a batch of {} rows is skipped: {error}", record.rows);
            counters.unusable_batches += 1;
            Prepared::default()
        });
        counters.expression_failures += prepared.failures;
        let Some(feed) = self.feeds.get_mut(&slot) else {
            return;
        };
        for (op, addition) in prepared.additions {
            if partial_lane(&self.job, op).is_some_and(|lane| feed.seen.lacks(lane, seq)) {
                let added = self.half.timed(op, |replica| addition.apply(op, replica));
                added.expect("a partial within its budget has room for what was staged");
            }
        }
        let lacks = |&lane: &usize| feed.seen.lacks(lane, seq);
        let is_new = (0..self.timers.len()).all(|lane| lacks(&lane));
        // In a replay, what only the lanes that have it would get stays here.
        (prepared.sent).retain(|&(op, _)| self.plan.lanes_after[op].iter().any(lacks));
        feed.seen.advance(&self.job, seq, &record.watermarks);
        self.last_slot = slot;
        let step = BatchOutput {
            slot,
            seq,
            watermarks: record.watermarks,
            stamp: record.stamp,
            outputs: prepared.sent,
        };
        // The cloud moves the watermark of an input that has ended only as far as its last real one.
        let untold = feed.untold.take();
        let ending = untold.filter(|(untold, _)| ends_input(untold, &step));
        let step = match step.outputs.is_empty() {
            true => feed.untold.replace((step, is_new)),
            false => Some((step, is_new)),
        };
        (ending.into_iter().chain(step)).for_each(|step| self.queue_step(step));
        self.flush_where(counters, |this, _, partial| {
            this.plan.cut.contains(partial) && this.half.state_bytes(partial) > this.partial_budget
        });
    }

    /// The cloud times results from the last step before a flush, so the last batch goes last.
    fn tell_progress(&mut self) {
        let feeds = self.feeds.values_mut();
        let mut untold: Vec<_> = feeds.filter_map(|feed| feed.untold.take()).collect();
        untold.sort_by_key(|(step, _)| step.slot == self.last_slot);
        untold.into_iter().for_each(|step| self.queue_step(step));
    }

    /// Called at least once a period, with the memory that the fog can spare.
    pub(crate) fn take_sample(&mut self, now: Duration, memory_bytes: u64) -> HalfSample {
        // A lane of plain rows has no flush to carry its watermark past a filter that rejects all.
        if self.has_timed_rows {
            self.tell_progress();
        }
        self.partial_budget = memory_bytes.min(MAX_PARTIAL_BYTES as u64) as usize;
        self.half.take_sample(now, &self.plan.cut)
    }
}

/// Whether a table's input ends between these two steps of an edge.
fn ends_input(before: &BatchOutput, step: &BatchOutput) -> bool {
    let mut watermarks = step.watermarks.iter();
    watermarks.any(|entry| entry.1 == i64::MAX && !before.watermarks.contains(entry))
}

//! The cloud's half of one fog's copy of Grep, which feeds the lanes.
//!
//! Like the fog's half, it is soft state that lives as long as the link.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use fogline_operators::Batch;
use tracing::warn;

use super::ledger::Ledger;
use crate::engine::EngineError;
use crate::graph::{Job, OpId, OpSet};
use crate::protocol::columns;
use crate::protocol::frame::Reason;
use crate::protocol::half::{Half, MAX_PARTIAL_BYTES, Outputs, Stopwatch, partial_lane};
use crate::protocol::loaded_job::LoadedJob;
use crate::protocol::message::{MAX_STEP_BYTES, Moment, Slot, Step};
use crate::protocol::progress::Progress;
use crate::scheduler::HalfSample;

/// One attached edge.
pub struct Feed {
    pub name: String,
    /// With every step so far, including what the partials of both halves still hold.
    pub seen: Progress,
}

/// Each with the index of its lane.
pub type LaneBatches = Vec<(usize, Batch)>;

pub struct FogCopy {
    half: Half,
    /// The cut of the steps that are arriving, which trails the scheduler's choice.
    cut: OpSet,
    crossing: OpSet,
    /// The operators that run here.
    rest: OpSet,
    pub feeds: BTreeMap<Slot, Feed>,
    /// When the last step's batch was read. If a flush follows, that batch made it due.
    last_read: Option<Moment>,
    /// Each with what it puts on the lanes, once it has been worked on.
    waiting: Vec<(Step, Result<LaneBatches, String>)>,
}

impl FogCopy {
    pub fn new(
        now: Duration,
        loaded: &LoadedJob,
        stopwatch: Stopwatch,
    ) -> Result<Self, EngineError> {
        let grep = loaded.job.grep();
        Ok(FogCopy {
            half: Half::new(now, &loaded.job, &loaded.lookups, stopwatch)?,
            cut: OpSet::new(),
            crossing: grep.crossing(&OpSet::new()),
            rest: grep.full_cut(),
            feeds: BTreeMap::new(),
            last_read: None,
            waiting: Vec::new(),
        })
    }

    pub fn cut(&self) -> &OpSet {
        &self.cut
    }

    pub fn set_cut(&mut self, cut: OpSet, ledger: &Ledger) -> Result<(), Reason> {
        let grep = ledger.job.grep();
        if !grep.is_cut(&cut) {
            return Err(Reason::violation("a cut that the job does not have"));
        }
        self.crossing = grep.crossing(&cut);
        self.rest = grep.full_cut().without(&cut);
        self.cut = cut;
        Ok(())
    }

    /// Keeps a step for [`work`](Self::work). Nothing else may change until it has been settled.
    pub fn accept(&mut self, step: Step) -> Result<(), Reason> {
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
        self.waiting.push((step, Ok(Vec::new())));
        Ok(())
    }

    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &Step> {
        self.waiting.iter().map(|(step, _)| step)
    }

    /// Runs this half on the waiting steps. It touches nothing shared, so copies can work side by side.
    pub fn work(&mut self, job: &Job) {
        for (step, outcome) in &mut self.waiting {
            let Some(feed) = self.feeds.get_mut(&step.slot) else {
                continue;
            };
            let mut run = || -> Result<LaneBatches, Box<dyn std::error::Error>> {
                let mut outputs = decode(job, step)?;
                self.half.run(
                    &self.rest,
                    &OpSet::new(),
                    Some((&feed.seen, step.seq)),
                    &mut outputs,
                )?;
                let lanes = plain_lanes(job).filter(|&lane| feed.seen.lacks(lane, step.seq));
                Ok(lanes
                    .filter_map(|lane| Some((lane, outputs[job.lanes()[lane].from].clone()?)))
                    .collect())
            };
            *outcome = run().map_err(|error| error.to_string());
            feed.seen.advance(job, step.seq, &step.watermarks);
        }
    }

    /// Enters what the work gave in the ledger, with the progress that it stands for.
    pub fn settle(&mut self, ledger: &mut Ledger) {
        let job = ledger.job.clone();
        for (step, outcome) in self.waiting.drain(..) {
            let Some(feed) = self.feeds.get(&step.slot) else {
                continue;
            };
            match outcome {
                Ok(batches) => batches
                    .iter()
                    .for_each(|(lane, batch)| ledger.push(*lane, batch)),
                // The fog may have forwarded an edge's bytes unread, so a reset would only bring them back.
                Err(error) => {
                    warn!("a batch from edge {} is skipped: {error}", feed.name);
                    ledger.counters.unusable_batches += 1;
                }
            }
            ledger.hear(&feed.name, &step);
            self.last_read = step.stamp.read_at;
            for lane in plain_lanes(&job) {
                ledger.apply(feed, lane);
                ledger.note_cause(lane, self.last_read);
            }
        }
        ledger.counters.expression_failures += self.half.take_failures();

        // The fog's copy of a partial that runs here is empty, so this half may flush alone.
        for (index, lane) in job.lanes().iter().enumerate() {
            let here = lane.pane.is_some() && self.rest.contains(lane.from);
            if here && self.half.state_bytes(lane.from) > MAX_PARTIAL_BYTES {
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

    pub fn take_sample(&mut self, now: Duration) -> HalfSample {
        self.half.take_sample(now, &self.rest)
    }
}

/// The indexes of the lanes that carry rows rather than states.
fn plain_lanes(job: &Job) -> impl Iterator<Item = usize> {
    (0..job.lanes().len()).filter(|&lane| job.lanes()[lane].pane.is_none())
}

fn decode(job: &Job, step: &Step) -> Result<Outputs, Box<dyn std::error::Error>> {
    let (mut outputs, mut decoded) = (vec![None; job.grep().ops().len()], 0);
    for (op, bytes) in &step.outputs {
        let batch = columns::decode(bytes, job.schema(*op))?;
        decoded += columns::decoded_size(&batch);
        if decoded > MAX_STEP_BYTES {
            return Err(format!("it unpacks to over {MAX_STEP_BYTES} bytes").into());
        }
        outputs[*op] = Some(batch);
    }
    Ok(outputs)
}

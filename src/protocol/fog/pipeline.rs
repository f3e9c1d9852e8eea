//! The fog's half of Grep: batches in, steps and flushes out.
//!
//! All of this is soft state. It lives as long as one uplink.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use crate::engine::EngineError;
use crate::graph::{GrepRole, Job, OpId, OpSet};
use crate::protocol::columns;
use crate::protocol::half::{Encoded, Half, MAX_PARTIAL_BYTES, Stopwatch};
use crate::protocol::loaded_job::LoadedJob;
use crate::protocol::message::{FogToCloud, MAX_STEP_BYTES, Record, Slot, Step};
use crate::protocol::progress::Progress;
use crate::protocol::status::FogCounters;
use crate::scheduler::HalfSample;

/// One attached edge.
struct Feed {
    /// With every batch so far.
    seen: Progress,
    /// What the cloud will know once it has every flush so far.
    flushed: Progress,
    /// The last batch, if it put nothing on the uplink and the cloud has yet to hear of it.
    untold: Option<Step>,
}

pub struct Pipeline {
    job: Arc<Job>,
    half: Half,
    cut: OpSet,
    crossing: OpSet,
    feeds: BTreeMap<Slot, Feed>,
    /// The edge whose batch came last.
    last_slot: Slot,
    /// The most that one partial may hold.
    partial_budget: usize,
    messages: Vec<FogToCloud>,
}

impl Pipeline {
    pub fn new(
        now: Duration,
        loaded: &LoadedJob,
        stopwatch: Stopwatch,
    ) -> Result<Self, EngineError> {
        Ok(Pipeline {
            job: loaded.job.clone(),
            half: Half::new(now, &loaded.job, &loaded.lookups, stopwatch)?,
            cut: OpSet::new(),
            crossing: loaded.job.grep().crossing(&OpSet::new()),
            feeds: BTreeMap::new(),
            last_slot: 0,
            partial_budget: MAX_PARTIAL_BYTES,
            messages: Vec::new(),
        })
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn cut(&self) -> &OpSet {
        &self.cut
    }

    pub fn state_bytes(&self) -> usize {
        self.cut.iter().map(|op| self.half.state_bytes(op)).sum()
    }

    /// Queues a message behind the steps so far.
    pub fn send(&mut self, message: FogToCloud) {
        self.messages.push(message);
    }

    pub fn take_messages(&mut self) -> Vec<FogToCloud> {
        std::mem::take(&mut self.messages)
    }

    pub fn attach(&mut self, slot: Slot, progress: Progress) {
        self.feeds.insert(
            slot,
            Feed {
                seen: progress.clone(),
                flushed: progress,
                untold: None,
            },
        );
    }

    /// Partials mix the rows of all edges, so they are emptied before one may go elsewhere.
    pub fn detach(&mut self, slot: Slot, counters: &mut FogCounters) {
        if self.feeds.contains_key(&slot) {
            self.flush_all(counters);
            self.feeds.remove(&slot);
        }
        self.send(FogToCloud::Detach(slot));
    }

    /// The whole of a move: no state is shipped down and nothing waits for the cloud.
    pub fn set_cut(&mut self, cut: OpSet, counters: &mut FogCounters) {
        let given_up = self.cut.without(&cut);
        self.flush_where(counters, |_, _, partial| given_up.contains(partial));
        self.crossing = self.job.grep().crossing(&cut);
        self.send(FogToCloud::Cut(cut.clone()));
        self.cut = cut;
    }

    pub fn push(&mut self, slot: Slot, seq: u64, record: Record, counters: &mut FogCounters) {
        let outputs = match self.run(slot, seq, &record) {
            Ok(Some(outputs)) => outputs,
            // What the operators made of it is too large for one message, so it goes as it came.
            Ok(None) => {
                let cut = self.cut.clone();
                self.set_cut(OpSet::new(), counters);
                self.push(slot, seq, record, counters);
                return self.set_cut(cut, counters);
            }
            Err(error) => {
                warn!("a batch of {} rows is skipped: {error}", record.rows);
                counters.unusable_batches += 1;
                Vec::new()
            }
        };
        counters.expression_failures += self.half.take_failures();
        let Some(feed) = self.feeds.get_mut(&slot) else {
            return;
        };
        feed.seen.advance(&self.job, seq, &record.watermarks);
        self.last_slot = slot;
        let step = Step {
            slot,
            seq,
            watermarks: record.watermarks,
            stamp: record.stamp,
            outputs,
        };
        if step.outputs.is_empty() {
            feed.untold = Some(step);
        } else {
            feed.untold = None;
            self.send(FogToCloud::Step(step));
        }
        self.flush_where(counters, |this, lane, partial| {
            this.has_crossed_pane(lane)
                || this.cut.contains(partial)
                    && this.half.state_bytes(partial) > this.partial_budget
        });
    }

    /// What a batch puts on the cut's arcs. `None` if that is too much, and then no partial has it.
    fn run(
        &mut self,
        slot: Slot,
        seq: u64,
        record: &Record,
    ) -> Result<Option<Encoded>, Box<dyn Error>> {
        let grep = self.job.grep();
        let mut sent = Vec::new();
        let Some(feed) = self.feeds.get(&slot).filter(|_| record.rows > 0) else {
            return Ok(Some(sent));
        };
        let Some(source) = self.job.source(record.table) else {
            let declared = self
                .job
                .tables()
                .iter()
                .any(|table| table.key == record.table);
            return if declared {
                Ok(Some(sent))
            } else {
                Err("the job no longer has its table".into())
            };
        };
        if self.crossing.contains(source) {
            sent.push((source, record.columns.clone()));
        }
        if grep
            .consumers(source)
            .iter()
            .any(|&op| self.cut.contains(op))
        {
            let mut outputs = vec![None; grep.ops().len()];
            outputs[source] = Some(columns::decode(&record.columns, self.job.schema(source))?);
            let partials: OpSet = self
                .cut
                .iter()
                .filter(|&op| grep.ops()[op].role == GrepRole::Partial)
                .collect();
            let batch = (&feed.seen, seq);
            sent.extend(self.half.run(
                &self.cut.without(&partials),
                &self.crossing,
                batch,
                &mut outputs,
            )?);
            let crossing = self.crossing.iter().flat_map(|op| &outputs[op]);
            if crossing.map(columns::decoded_size).sum::<usize>() > MAX_STEP_BYTES {
                return Ok(None);
            }
            self.half
                .run(&partials, &self.crossing, batch, &mut outputs)?;
        }
        self.half
            .count_input(source, record.rows, record.columns.len());
        Ok(Some(sent))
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

    pub fn flush_all(&mut self, counters: &mut FogCounters) {
        self.tell_progress();
        self.flush_where(counters, |_, _, _| true);
    }

    /// The fog times the flushes of both halves, so a partial's output is the same under any cut.
    fn flush_where(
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
            let state = self.half.flush(lane.from).map(|(_, bytes)| bytes);
            self.send(FogToCloud::Flush {
                partial: lane.from,
                state,
            });
            counters.flushes += 1;
        }
    }

    /// The cloud times results from the last step before a flush, so the last batch goes last.
    fn tell_progress(&mut self) {
        let feeds = self.feeds.values_mut();
        let mut untold: Vec<Step> = feeds.filter_map(|feed| feed.untold.take()).collect();
        untold.sort_by_key(|step| step.slot == self.last_slot);
        self.messages
            .extend(untold.into_iter().map(FogToCloud::Step));
    }

    /// Called once a period, with the memory that the fog can spare.
    pub fn take_sample(&mut self, now: Duration, memory_bytes: u64) -> HalfSample {
        // A lane of plain rows has no flush to carry its watermark past a filter that rejects all.
        if self.job.lanes().iter().any(|lane| lane.pane.is_none()) {
            self.tell_progress();
        }
        self.partial_budget = memory_bytes.min(MAX_PARTIAL_BYTES as u64) as usize;
        self.half.take_sample(now, &self.cut)
    }
}

#[cfg(test)]
mod tests;

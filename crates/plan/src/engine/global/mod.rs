//! Everything after the replicable part: the part of a job that must see the whole stream.

mod metering;
mod stopping;

use std::collections::BTreeMap;
use std::sync::Arc;

use fogline_operators::{Batch, Operator, State};

use self::metering::Meters;
use super::flow::{Flow, Product};
use super::stage::{Stage, blame, check_output, instantiate};
use super::totals::memory_bytes;
use super::{EngineError, Lookups};
use crate::graph::{Job, Lane, OpId, OpSet};
use fogline_base::units::ByteSize;

/// Large flushes and windows go through the operators in pieces that fit the cache.
const CHUNK_ROWS: usize = 8192;

/// What a checkpoint holds of the global part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GlobalState {
    pub operators: Vec<OperatorState>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OperatorState {
    /// The operator's [`Node::id`](crate::graph::Node::id).
    pub id: u64,
    pub numbers: Vec<i64>,
    pub batches: Vec<Batch>,
}

/// Is called whenever a piece of results has been made, and may take it. An error breaks the work
/// off part of the way through, so nothing more may be pushed.
pub(super) type OnResults<'a, E> = &'a mut dyn FnMut(&mut Global) -> Result<(), E>;

pub struct Global {
    job: Arc<Job>,
    /// The first operator after the replicable part.
    first: OpId,
    flow: Flow,
    results: Vec<(usize, Batch)>,
    /// Of `results`, by query.
    result_bytes: BTreeMap<usize, u64>,
    failures: u64,
    state_limit: Option<ByteSize>,
    /// The reason for each stopped query.
    stopped: BTreeMap<usize, String>,
    /// The operators, those of the replicable part too, that only stopped queries depend on.
    unneeded: OpSet,
    meters: Option<Meters>,
}

impl Global {
    pub fn new(job: Arc<Job>, lookups: &Lookups) -> Result<Global, EngineError> {
        let first = job.replicable().ops().len();
        let stages = instantiate(&job, first..job.nodes().len(), lookups)?;
        Ok(Global {
            flow: Flow::new(job.clone(), first, stages, CHUNK_ROWS),
            job,
            first,
            results: Vec::new(),
            result_bytes: BTreeMap::new(),
            failures: 0,
            state_limit: None,
            stopped: BTreeMap::new(),
            unneeded: OpSet::new(),
            meters: None,
        })
    }

    /// Continues from `state`, which may be that of the job before an edit.
    ///
    /// State that no operator claims is dropped. Operators without state have missed rows up to
    /// the time `seen`, so they emit only the windows that start after it.
    pub fn restore(
        job: Arc<Job>,
        lookups: &Lookups,
        state: GlobalState,
        seen: i64,
    ) -> Result<Global, EngineError> {
        let mut global = Global::new(job.clone(), lookups)?;
        let mut saved = state.operators;
        for op in global.first..job.nodes().len() {
            let Some(Stage::Operator(operator)) = global.flow.stage_mut(op) else {
                continue;
            };
            match saved.iter().position(|state| state.id == job.node(op).id) {
                Some(found) => {
                    let OperatorState {
                        numbers, batches, ..
                    } = saved.swap_remove(found);
                    operator
                        .restore(State { numbers, batches })
                        .map_err(blame(&job, op))?;
                }
                None => operator.start_after(seen),
            }
        }
        Ok(global)
    }

    /// Takes rows or partial states from the `lane`-th lane.
    pub fn push(&mut self, lane: usize, batch: &Batch) -> Result<(), EngineError> {
        self.push_with(lane, batch, &mut |_| Ok(()))
    }

    pub(super) fn push_with<E: From<EngineError>>(
        &mut self,
        lane: usize,
        batch: &Batch,
        on_results: OnResults<E>,
    ) -> Result<(), E> {
        let job = self.job.clone();
        let &Lane {
            from, to, input, ..
        } = job.lanes().get(lane).ok_or(EngineError::NoSuchLane(lane))?;
        check_output(&job, from, batch)?;
        self.flow.push(to, input, batch);
        self.drain(on_results)?;
        self.enforce_limits();
        Ok(())
    }

    /// Takes an output of an operator of the replicable part on each lane that leaves it.
    pub(super) fn push_from<E: From<EngineError>>(
        &mut self,
        op: OpId,
        batch: &Batch,
        on_results: OnResults<E>,
    ) -> Result<(), E> {
        let job = self.job.clone();
        let mut lanes = (0..job.lanes().len()).filter(|&lane| job.lanes()[lane].from == op);
        lanes.try_for_each(|lane| self.push_with(lane, batch, on_results))
    }

    /// Emits the windows that are final, given each lane's watermark. A watermark may fall.
    ///
    /// `i64::MAX` emits all open windows but closes only those up to the last one emitted, so an
    /// edge that joins later with later rows still counts.
    pub fn advance(&mut self, lane_watermarks: &[i64]) -> Result<(), EngineError> {
        self.advance_with(lane_watermarks, &mut |_| Ok(()))
    }

    pub(super) fn advance_with<E>(
        &mut self,
        lane_watermarks: &[i64],
        on_results: OnResults<E>,
    ) -> Result<(), E> {
        let job = self.job.clone();
        let mut watermarks = vec![i64::MAX; job.nodes().len()];
        for (index, lane) in job.lanes().iter().enumerate() {
            let watermark = lane_watermarks.get(index).copied().unwrap_or(i64::MIN);
            watermarks[lane.to] = watermarks[lane.to].min(watermark);
        }
        for op in self.first..watermarks.len() {
            let inputs = job.node(op).inputs.iter();
            watermarks[op] = inputs
                .map(|&input| watermarks[input])
                .fold(watermarks[op], i64::min);
            // Only what holds rows back waits for the watermark.
            if job.node(op).step.is_checkpointed() {
                self.flow.advance(op, watermarks[op]);
                self.drain(on_results)?;
            }
        }
        self.enforce_state_limit();
        Ok(())
    }

    /// Runs the operators until all that is queued has gone through.
    fn drain<E>(&mut self, on_results: OnResults<E>) -> Result<(), E> {
        self.start_meters();
        while let Some(turn) = self.flow.next(|op| !self.unneeded.contains(op)) {
            self.count_turn(&turn);
            self.failures += turn.failures;
            match turn.product {
                Ok(Product::Results(query, batch)) => {
                    *self.result_bytes.entry(query).or_default() += memory_bytes(&batch);
                    self.results.push((query, batch));
                    on_results(self)?;
                }
                Ok(_) => {}
                Err(error) => self.stop(turn.op, &error.to_string()),
            }
            // There is no telling how much more a join has to give.
            if turn.has_more {
                self.enforce_limits();
            }
        }
        Ok(())
    }

    /// The rows that have become final since the last call, each batch with its query's index.
    pub fn take_results(&mut self) -> Vec<(usize, Batch)> {
        self.result_bytes.clear();
        std::mem::take(&mut self.results)
    }

    /// How often an expression has failed and given NULL since the last call.
    pub fn take_failures(&mut self) -> u64 {
        std::mem::take(&mut self.failures)
    }

    /// All rows so far that reached a closed window of the `query`-th query. Snapshots keep it.
    pub fn late_rows(&self, query: usize) -> u64 {
        let own = self.job.operators_of(query);
        let operators = self.operators().filter(|(op, _)| own.contains(op));
        operators.fold(0, |late, (_, operator)| {
            late.saturating_add(operator.late_rows())
        })
    }

    pub fn state_bytes(&self) -> usize {
        self.operators()
            .map(|(_, operator)| operator.state_bytes())
            .sum()
    }

    /// The operators' state. Results that have not been taken are no part of it.
    pub fn snapshot(&self) -> GlobalState {
        let states = self.operators().filter_map(|(op, operator)| {
            let State { numbers, batches } = operator.snapshot()?;
            Some(OperatorState {
                id: self.job.node(op).id,
                numbers,
                batches,
            })
        });
        GlobalState {
            operators: states.collect(),
        }
    }

    fn operators(&self) -> impl Iterator<Item = (OpId, &dyn Operator)> {
        self.flow.stages().filter_map(|(op, stage)| match stage {
            Stage::Operator(operator) => Some((op, &**operator)),
            _ => None,
        })
    }
}

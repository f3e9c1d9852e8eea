//! Everything after Grep: the part of a job that must see the whole stream.

mod metering;
mod stopping;

use std::collections::BTreeMap;
use std::sync::Arc;

use fogline_operators::{Batch, Operator, OperatorError, Output, State};

use self::metering::Meters;
use super::stage::{Stage, blame, check_output, instantiate};
use super::{EngineError, Lookups};
use crate::graph::{Job, Lane, OpId};
use crate::units::ByteSize;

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

pub struct Global {
    job: Arc<Job>,
    /// The first operator after Grep, which is `stages[0]`.
    first: OpId,
    stages: Vec<Stage>,
    results: Vec<(usize, Batch)>,
    failures: u64,
    state_limit: Option<ByteSize>,
    /// The reason for each stopped query.
    stopped: BTreeMap<usize, String>,
    meters: Option<Meters>,
}

impl Global {
    pub fn new(job: Arc<Job>, lookups: &Lookups) -> Result<Global, EngineError> {
        let first = job.grep().ops().len();
        let stages = instantiate(&job, first..job.nodes().len(), lookups)?;
        Ok(Global {
            job,
            first,
            stages,
            results: Vec::new(),
            failures: 0,
            state_limit: None,
            stopped: BTreeMap::new(),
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
        for (op, stage) in (global.first..).zip(&mut global.stages) {
            let Stage::Operator(operator) = stage else {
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
        let job = self.job.clone();
        let &Lane {
            from, to, input, ..
        } = job.lanes().get(lane).ok_or(EngineError::NoSuchLane(lane))?;
        check_output(&job, from, batch)?;
        let mut outputs = vec![Vec::new(); job.nodes().len()];
        outputs[to] = self.step(to, [(input, batch)].into_iter(), None);
        for op in to + 1..outputs.len() {
            outputs[op] = self.step(op, arrivals(&job, op, &outputs), None);
        }
        self.enforce_limit();
        Ok(())
    }

    /// Emits the windows that are final, given each lane's watermark. A watermark may fall.
    ///
    /// `i64::MAX` emits all open windows but closes only those up to the last one emitted, so an
    /// edge that joins later with later rows still counts.
    pub fn advance(&mut self, lane_watermarks: &[i64]) -> Result<(), EngineError> {
        let job = self.job.clone();
        let mut watermarks = vec![i64::MAX; job.nodes().len()];
        for (index, lane) in job.lanes().iter().enumerate() {
            let watermark = lane_watermarks.get(index).copied().unwrap_or(i64::MIN);
            watermarks[lane.to] = watermarks[lane.to].min(watermark);
        }
        let mut outputs = vec![Vec::new(); watermarks.len()];
        for op in self.first..watermarks.len() {
            let inputs = job.node(op).inputs.iter();
            watermarks[op] = inputs
                .map(|&input| watermarks[input])
                .fold(watermarks[op], i64::min);
            outputs[op] = self.step(op, arrivals(&job, op, &outputs), Some(watermarks[op]));
        }
        self.enforce_limit();
        Ok(())
    }

    /// Feeds `op` batches, each with the input that it is on, then the watermark if there is one.
    fn feed<'a>(
        &mut self,
        op: OpId,
        arrivals: impl Iterator<Item = (usize, &'a Batch)>,
        watermark: Option<i64>,
    ) -> Vec<Batch> {
        let mut chunks = arrivals
            .flat_map(|(input, batch)| batch.chunks(CHUNK_ROWS).map(move |chunk| (input, chunk)));
        let mut out = Output::default();
        let outcome: Result<(), OperatorError> = match &mut self.stages[op - self.first] {
            Stage::Operator(operator) => chunks
                .try_for_each(|(input, batch)| operator.push(input, &batch, &mut out))
                .and_then(|()| {
                    watermark.map_or(Ok(()), |watermark| operator.advance(watermark, &mut out))
                }),
            Stage::Sink(query) => {
                self.results
                    .extend(chunks.map(|(_, batch)| (*query, batch)));
                Ok(())
            }
            Stage::Stopped => Ok(()),
            Stage::Source | Stage::Partial(_) => unreachable!("sources and partials are in Grep"),
        };
        // The operator has lost rows, so its later answers would be wrong.
        if let Err(cause) = outcome {
            let reason = blame(&self.job, op)(cause).to_string();
            self.stop(op, &reason);
        }
        self.failures += out.failures;
        out.batches
    }

    /// The rows that have become final since the last call, each batch with its query's index.
    pub fn take_results(&mut self) -> Vec<(usize, Batch)> {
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
        (self.first..)
            .zip(&self.stages)
            .filter_map(|(op, stage)| match stage {
                Stage::Operator(operator) => Some((op, &**operator)),
                _ => None,
            })
    }
}

/// The batches that the inputs of `op` have put out, each with the input that it is on.
fn arrivals<'a>(
    job: &'a Job,
    op: OpId,
    outputs: &'a [Vec<Batch>],
) -> impl Iterator<Item = (usize, &'a Batch)> + Clone {
    let inputs = job.node(op).inputs.iter().enumerate();
    inputs.flat_map(|(input, &from)| outputs[from].iter().map(move |batch| (input, batch)))
}

//! One running copy of a unit's operators. The live stream has one, and so has each repair.

mod due_times;
mod metering;
mod stopping;

use std::collections::BTreeMap;
use std::sync::Arc;

use fogline_base::units::ByteSize;
use fogline_operators::{Batch, LazyBatch, Operator, State};

pub(super) use self::metering::Meters;
use super::flow::{Flow, Product};
use super::stage::{Stage, blame, stage};
use super::{EngineError, Lookups};
use crate::graph::{Job, OpId, OpSet, Unit};

/// Large flushes and windows go through the operators in pieces that fit the cache.
const CHUNK_ROWS: usize = 8192;

/// State may pass its limit by this much until the windows of the rows that it has taken can close.
pub(super) const TRANSIENT_BYTES: u64 = 64_000_000;

/// About how many rows the operators should give for one step of the watermark.
const STEP_ROWS: usize = 16 * CHUNK_ROWS;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GlobalState {
    pub operators: Vec<OperatorState>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OperatorState<B = Batch> {
    /// The operator's [`Node::id`](crate::graph::Node::id).
    pub id: u64,
    pub numbers: Vec<i64>,
    pub batches: Vec<B>,
}

/// A snapshot on its way to the journal. It shares what it can with the operators.
pub type LazyState = Vec<OperatorState<LazyBatch>>;

impl From<GlobalState> for LazyState {
    fn from(state: GlobalState) -> Self {
        let wrap = |operator: OperatorState| OperatorState {
            id: operator.id,
            numbers: operator.numbers,
            batches: operator.batches.into_iter().map(LazyBatch::from).collect(),
        };
        state.operators.into_iter().map(wrap).collect()
    }
}

/// Takes each piece of results with the index of its query. The first column has the rows' due
/// times. It may give a reason to stop that query. An error breaks the work off part of the way
/// through, so nothing more may be pushed.
pub(super) type Emit<'a, E> = &'a mut dyn FnMut(usize, Batch) -> Result<Option<String>, E>;

pub(super) struct Instance {
    job: Arc<Job>,
    pub flow: Flow,
    queries: Vec<usize>,
    /// The operators that a query which has not been stopped depends on.
    running: OpSet,
    /// The reason for each stopped query.
    stopped: BTreeMap<usize, String>,
    pub watermark: i64,
    /// How far the next step goes beyond the first result that is due.
    stride: i64,
    rows_made: usize,
    pub failures: u64,
    /// Enforced while a join multiplies rows, when the owner cannot look.
    pub state_limit: Option<ByteSize>,
    pub meters: Option<Meters>,
}

impl Instance {
    pub fn new(job: &Arc<Job>, unit: &Unit, lookups: &Lookups) -> Result<Instance, EngineError> {
        let stages = Instance::stages(job, &unit.ops, |op| {
            stage(job, op, &due_times::widened(job, op), lookups)
        })?;
        Ok(Instance::of(job, unit.queries.clone(), &unit.ops, stages))
    }

    /// As a new one, but it shares this one's lookup tables. No query of this one may be stopped.
    pub fn twin(&self) -> Result<Instance, EngineError> {
        let job = &self.job;
        let stages = Instance::stages(job, &self.running, |op| {
            let shared = self.flow.stage(op).and_then(Stage::share);
            let fresh = || stage(job, op, &due_times::widened(job, op), &Lookups::new());
            shared.map_or_else(fresh, Ok)
        })?;
        Ok(Instance {
            state_limit: self.state_limit,
            ..Instance::of(job, self.queries.clone(), &self.running, stages)
        })
    }

    fn stages(
        job: &Job,
        ops: &OpSet,
        make: impl Fn(OpId) -> Result<Stage, EngineError>,
    ) -> Result<Vec<Stage>, EngineError> {
        let stage = |op| match ops.contains(op) {
            true => Ok(due_times::stamping(job, op, make(op)?)),
            false => Ok(Stage::Absent),
        };
        let all = job.replicable().ops().len()..job.nodes().len();
        all.map(stage).collect()
    }

    fn of(job: &Arc<Job>, queries: Vec<usize>, ops: &OpSet, stages: Vec<Stage>) -> Instance {
        let first = job.replicable().ops().len();
        Instance {
            flow: Flow::new(job.clone(), first, stages, CHUNK_ROWS),
            job: job.clone(),
            queries,
            running: ops.clone(),
            stopped: BTreeMap::new(),
            watermark: i64::MIN,
            stride: 0,
            rows_made: 0,
            failures: 0,
            state_limit: None,
            meters: None,
        }
    }

    /// Gives each operator its state. One without any has missed the rows up to the time that
    /// `seen` gives for its id, so it emits only the windows that start after that.
    pub fn restore(
        &mut self,
        mut states: Vec<OperatorState>,
        seen: impl Fn(u64) -> i64,
    ) -> Result<(), EngineError> {
        for op in self.running.iter() {
            let Some(Stage::Operator(operator)) = self.flow.stage_mut(op) else {
                continue;
            };
            let id = self.job.node(op).id;
            match states.iter().position(|state| state.id == id) {
                Some(found) => {
                    let OperatorState {
                        numbers, batches, ..
                    } = states.swap_remove(found);
                    let restored = operator.restore(State { numbers, batches });
                    restored.map_err(blame(&self.job, op))?;
                }
                None => operator.start_after(seen(id)),
            }
        }
        Ok(())
    }

    /// `batch` must have the lane's columns.
    pub fn push<E>(&mut self, lane: usize, batch: &Batch, emit: Emit<E>) -> Result<(), E> {
        let lane = &self.job.lanes()[lane];
        let rows = due_times::entering(&self.job, lane.to, batch);
        self.flow.push(lane.to, lane.input, &rows);
        self.drain(emit)
    }

    /// Moves the watermark towards `goal`, by as much as should give a bounded number of rows.
    pub fn step<E>(&mut self, goal: i64, emit: Emit<E>) -> Result<(), E> {
        for op in self.running.iter().filter(|_| goal == i64::MAX) {
            if let Some(Stage::Operator(operator)) = self.flow.stage_mut(op) {
                operator.expect_end();
            }
        }
        let dues = self.operators().map(|(_, operator)| operator.next_due());
        let due = dues.fold(i64::MAX, i64::min);
        let due = due.max(self.watermark.saturating_add(1));
        self.watermark = goal.min(due.saturating_add(self.stride));
        self.rows_made = 0;
        for op in self.running.clone().iter() {
            if self.job.node(op).step.is_checkpointed() {
                self.flow.advance(op, self.watermark);
                self.drain(emit)?;
            }
        }
        if self.rows_made > STEP_ROWS {
            self.stride /= 4;
        } else if self.rows_made < STEP_ROWS / 2 && self.watermark < goal {
            self.stride = self.stride.saturating_mul(2).max(1_000_000);
        }
        Ok(())
    }

    pub fn advance<E>(&mut self, goal: i64, emit: Emit<E>) -> Result<(), E> {
        while self.watermark < goal {
            self.step(goal, emit)?;
        }
        Ok(())
    }

    /// Runs the operators until all that is queued has gone through.
    fn drain<E>(&mut self, emit: Emit<E>) -> Result<(), E> {
        self.meters.iter_mut().for_each(Meters::start);
        while let Some(turn) = self.flow.next(|op| self.running.contains(op)) {
            (self.meters.iter_mut()).for_each(|meters| meters.count(&turn));
            self.failures += turn.failures;
            match turn.product {
                Ok(Product::Results(query, batch)) => {
                    if let Some(reason) = emit(query, batch)? {
                        self.stop_query(query, &reason);
                    }
                }
                Ok(Product::Rows(batches)) if turn.rows_in == 0 => {
                    self.rows_made += batches.iter().map(Batch::rows).sum::<usize>();
                }
                Ok(_) => {}
                Err(error) => self.stop(turn.op, &error.to_string()),
            }
            // There is no telling how much more a join has to give.
            if turn.has_more {
                self.enforce_state_limit(TRANSIENT_BYTES);
            }
        }
        Ok(())
    }

    pub fn state_bytes(&self) -> usize {
        let sizes = self.operators().map(|(_, operator)| operator.state_bytes());
        sizes.sum()
    }

    pub fn snapshot(&self) -> Vec<OperatorState> {
        self.states(|operator| operator.snapshot())
    }

    pub fn lazy_snapshot(&self) -> LazyState {
        self.states(|operator| operator.lazy_snapshot())
    }

    fn states<B>(&self, of: fn(&dyn Operator) -> Option<State<B>>) -> Vec<OperatorState<B>> {
        let states = self.operators().filter_map(|(op, operator)| {
            let State { numbers, batches } = of(operator)?;
            Some(OperatorState {
                id: self.job.node(op).id,
                numbers,
                batches,
            })
        });
        states.collect()
    }

    pub fn operators(&self) -> impl Iterator<Item = (OpId, &dyn Operator)> {
        (self.running.iter()).filter_map(|op| match self.flow.stage(op)? {
            Stage::Operator(operator) => Some((op, &**operator)),
            _ => None,
        })
    }
}

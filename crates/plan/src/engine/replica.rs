//! One copy of the replicable part.

use std::sync::Arc;

use fogline_operators::{Batch, Partial, PartialInput};

use super::flow::{Flow, OperatorRun, Product};
use super::global::OnChanges;
use super::stage::{Stage, blame, check_lookups, check_output, stage};
use super::{EngineError, Global, Lookups};
use crate::graph::{Job, OpId};

/// A partial that feeds its merge directly is flushed at this size, well before its panes together
/// could reach the limit on text that is meant for one window.
const MAX_FED_PARTIAL_BYTES: usize = 256 << 20;

/// The same once its older keys are out of use, so that it stays in the processor's cache.
const CACHED_PARTIAL_BYTES: usize = 1 << 20;

/// An instance of every operator of the replicable part. A fog has one, and the cloud has one for
/// each fog.
///
/// The caller can take the operators' turns one at a time, to stop at a cut and time each of them.
pub struct Replica {
    job: Arc<Job>,
    pub(super) flow: Flow,
}

impl Replica {
    pub fn new(job: Arc<Job>, lookups: &Lookups) -> Result<Replica, EngineError> {
        check_lookups(&job, lookups)?;
        let ops = 0..job.replicable().ops().len();
        let stages = ops.map(|op| stage(&job, op, &job.node(op).step, lookups));
        let stages = stages.collect::<Result<_, _>>()?;
        Ok(Replica::of(job, stages))
    }

    /// As a new one, but it shares this one's lookup tables.
    pub fn twin(&self) -> Result<Replica, EngineError> {
        let fresh = |op| stage(&self.job, op, &self.job.node(op).step, &Lookups::new());
        let stages = self.flow.stages();
        let stages = stages.map(|(op, own)| own.share().map_or_else(|| fresh(op), Ok));
        Ok(Replica::of(
            self.job.clone(),
            stages.collect::<Result<_, _>>()?,
        ))
    }

    fn of(job: Arc<Job>, stages: Vec<Stage>) -> Replica {
        let flow = Flow::new(job.clone(), 0, stages, usize::MAX);
        Replica { job, flow }
    }

    /// Queues rows that came out of `op` elsewhere, as a source's do, for its readers.
    pub fn start(&mut self, op: OpId, batch: &Batch) -> Result<(), EngineError> {
        self.flow.stage(op).ok_or(EngineError::NoSuchOperator(op))?;
        check_output(&self.job, op, batch)?;
        self.flow.deliver(op, batch);
        Ok(())
    }

    /// The next turn of an operator that `runs`, until all that was started has gone through.
    pub fn next_turn(&mut self, runs: impl Fn(OpId) -> bool) -> Option<OperatorRun> {
        self.flow.next(runs)
    }

    /// Drops what was started and has not gone through.
    pub fn abandon(&mut self) {
        self.flow.clear();
    }

    /// Runs all of the replicable part on a batch of `source`, straight into `global`, which stops
    /// the queries of an operator that cannot go on. Gives how often an expression failed.
    pub fn feed(
        &mut self,
        source: OpId,
        batch: &Batch,
        global: &mut Global,
    ) -> Result<u64, EngineError> {
        let mut failures = 0;
        self.feed_with::<EngineError>(source, batch, global, &mut failures, &mut |_| Ok(()))?;
        Ok(failures)
    }

    /// Adds to `failures` even if `on_changes` ends it early.
    pub(super) fn feed_with<E: From<EngineError>>(
        &mut self,
        source: OpId,
        batch: &Batch,
        global: &mut Global,
        failures: &mut u64,
        on_changes: OnChanges<E>,
    ) -> Result<(), E> {
        self.start(source, batch)?;
        global.push_from(source, batch, on_changes)?;
        while let Some(turn) = self.next_turn(|op| global.needs(op)) {
            let op = turn.op;
            *failures += turn.failures;
            let batches = turn.product.and_then(|product| match product {
                Product::Rows(batches) => Ok(batches),
                Product::ForPartial(input) => {
                    self.add(op, &input)?;
                    let most = match self.partial(op).is_some_and(Partial::has_moved_on) {
                        true => CACHED_PARTIAL_BYTES,
                        false => MAX_FED_PARTIAL_BYTES,
                    };
                    let is_full = self.state_bytes(op) > most;
                    Ok(Vec::from_iter(is_full.then(|| self.flush(op)).flatten()))
                }
                Product::Results(..) => unreachable!("sinks are in the global part"),
            });
            match batches {
                Ok(batches) => batches
                    .iter()
                    .try_for_each(|batch| global.push_from(op, batch, on_changes))?,
                Err(error) => global.stop(op, &error.to_string()),
            }
        }
        Ok(())
    }

    /// Has a partial take what a turn of it, or of its twin, evaluated.
    pub fn add(&mut self, partial: OpId, input: &PartialInput) -> Result<(), EngineError> {
        let added = self.partial_mut(partial)?.add(input);
        added.map_err(blame(&self.job, partial))
    }

    /// Has a partial take the flush of another instance of itself.
    pub fn merge(&mut self, partial: OpId, states: &Batch) -> Result<(), EngineError> {
        check_output(&self.job, partial, states)?;
        let merged = self.partial_mut(partial)?.merge(states);
        merged.map_err(blame(&self.job, partial))
    }

    /// Takes the state of all open panes out of a partial. `None` if it has none.
    pub fn flush(&mut self, partial: OpId) -> Option<Batch> {
        self.partial_mut(partial).ok()?.flush()
    }

    /// As [`flush`](Self::flush), but the partial keeps its state.
    pub fn peek(&self, partial: OpId) -> Option<Batch> {
        self.partial(partial)?.peek()
    }

    /// The rows that a flush would have.
    pub fn groups(&self, op: OpId) -> usize {
        self.partial(op).map_or(0, Partial::groups)
    }

    /// Whether a partial holds a row of a window that is closed at this watermark of its lane.
    pub fn holds_rows_before(&self, partial: OpId, watermark: i64) -> bool {
        self.partial(partial)
            .is_some_and(|partial| partial.holds_rows_before(watermark))
    }

    pub fn state_bytes(&self, op: OpId) -> usize {
        match self.flow.stage(op) {
            Some(Stage::Partial(partial)) => partial.state_bytes(),
            Some(Stage::Operator(operator)) => operator.state_bytes(),
            _ => 0,
        }
    }

    fn partial(&self, op: OpId) -> Option<&Partial> {
        match self.flow.stage(op)? {
            Stage::Partial(partial) => Some(partial),
            _ => None,
        }
    }

    fn partial_mut(&mut self, op: OpId) -> Result<&mut Partial, EngineError> {
        match self.flow.stage_mut(op) {
            Some(Stage::Partial(partial)) => Ok(partial),
            _ => Err(EngineError::NoSuchOperator(op)),
        }
    }
}

//! Moves rows through a range of a job's operators, depth first.
//!
//! Each piece that an operator emits goes all the way before the operator is asked for the next,
//! so rows that a join multiplies or an expression enlarges are never held whole.

use std::ops::Range;
use std::sync::Arc;

use fogline_operators::{Batch, OperatorError, Output, PartialInput};

use super::stage::{Stage, blame};
use super::{EngineError, Interrupt, Overrun};
use crate::graph::{Job, OpId};

/// An operator cannot be interrupted within a turn, and each row may add a megabyte to its state.
const INTERRUPTIBLE_ROWS: usize = 25;

/// What one operator did with one piece.
pub struct OperatorRun {
    pub op: OpId,
    pub rows_in: usize,
    /// How often an expression failed and gave NULL.
    pub failures: u64,
    /// Whether the operator will take another turn for the same input.
    pub has_more: bool,
    /// After an error the operator has lost rows, so its later answers would be wrong.
    pub product: Result<Product, EngineError>,
}

pub enum Product {
    /// Its readers in the same range get these without the caller's help.
    Rows(Vec<Batch>),
    /// The partial has not taken this yet. The caller decides whether it does.
    ForPartial(PartialInput),
    /// What reached a sink, with the index of its query.
    Results(usize, Batch),
}

enum Task {
    /// With the input that the rows are on.
    Push(usize, Batch),
    Advance(i64),
    Resume,
}

pub(super) struct Flow {
    job: Arc<Job>,
    ops: Range<OpId>,
    stages: Vec<Stage>,
    /// For each operator of the job, those in the range that read it, and on which input.
    readers: Vec<Vec<(OpId, usize)>>,
    /// The most rows that an operator is given at once.
    max_rows: usize,
    /// The next is last. A stack of our own, since a chain may be a thousand operators long.
    tasks: Vec<(OpId, Task)>,
    /// Once it is raised, all work is dropped.
    interrupt: Option<Arc<Interrupt>>,
}

impl Flow {
    /// `stages` are the operators from `first` on.
    pub(super) fn new(job: Arc<Job>, first: OpId, stages: Vec<Stage>, max_rows: usize) -> Flow {
        let ops = first..first + stages.len();
        let mut readers = vec![Vec::new(); job.nodes().len()];
        for op in ops.clone() {
            for (input, &from) in job.node(op).inputs.iter().enumerate() {
                readers[from].push((op, input));
            }
        }
        Flow {
            job,
            ops,
            stages,
            readers,
            max_rows,
            tasks: Vec::new(),
            interrupt: None,
        }
    }

    pub(super) fn interrupt_on(&mut self, interrupt: &Arc<Interrupt>) {
        self.max_rows = self.max_rows.min(INTERRUPTIBLE_ROWS);
        self.interrupt = Some(interrupt.clone());
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = (OpId, &Stage)> {
        self.ops.clone().zip(&self.stages)
    }

    pub(super) fn stage(&self, op: OpId) -> Option<&Stage> {
        self.stages.get(op.checked_sub(self.ops.start)?)
    }

    pub(super) fn stage_mut(&mut self, op: OpId) -> Option<&mut Stage> {
        self.stages.get_mut(op.checked_sub(self.ops.start)?)
    }

    /// Queues an output of `from` for all its readers.
    pub(super) fn deliver(&mut self, from: OpId, batch: &Batch) {
        for reader in (0..self.readers[from].len()).rev() {
            let (op, input) = self.readers[from][reader];
            self.push(op, input, batch);
        }
    }

    /// Queues rows for one input of `op`.
    pub(super) fn push(&mut self, op: OpId, input: usize, batch: &Batch) {
        let queued = self.tasks.len();
        let chunks = batch.chunks(self.max_rows);
        self.tasks
            .extend(chunks.map(|chunk| (op, Task::Push(input, chunk))));
        self.tasks[queued..].reverse();
    }

    pub(super) fn advance(&mut self, op: OpId, watermark: i64) {
        self.tasks.push((op, Task::Advance(watermark)));
    }

    pub(super) fn clear(&mut self) {
        self.tasks.clear();
    }

    /// Takes the next turn, if any is left. What is queued for an operator is dropped unless it `runs`.
    pub(super) fn next(&mut self, runs: impl Fn(OpId) -> bool) -> Option<OperatorRun> {
        loop {
            let (op, task) = self.tasks.pop()?;
            let interrupt = self.interrupt.as_deref();
            if !runs(op) || interrupt.and_then(Interrupt::cause).is_some() {
                continue;
            }
            let mut out = Output::default();
            let stage = &mut self.stages[op - self.ops.start];
            let product = perform(stage, &task, &mut out);
            if let (Some(interrupt), Stage::Operator(operator)) = (interrupt, stage)
                && operator.state_bytes() as u64 > interrupt.state_limit.0
            {
                interrupt.raise(Overrun::State);
            }
            let rows_in = match (task, &product) {
                (Task::Push(input, batch), Err(OperatorError::BatchTooLarge))
                    if batch.rows() > 1 =>
                {
                    let halves = batch.halves().into_iter().rev();
                    self.tasks
                        .extend(halves.map(|half| (op, Task::Push(input, half))));
                    continue;
                }
                (Task::Push(_, batch), _) => batch.rows(),
                _ => 0,
            };
            if let Ok(Product::Rows(batches)) = &product {
                self.tasks
                    .extend(out.has_more.then_some((op, Task::Resume)));
                batches
                    .iter()
                    .rev()
                    .for_each(|batch| self.deliver(op, batch));
            }
            return Some(OperatorRun {
                op,
                rows_in,
                failures: out.failures,
                has_more: out.has_more,
                product: product.map_err(blame(&self.job, op)),
            });
        }
    }
}

fn perform(stage: &mut Stage, task: &Task, out: &mut Output) -> Result<Product, OperatorError> {
    match (stage, task) {
        (Stage::Operator(operator), Task::Push(input, batch)) => {
            operator.push(*input, batch, out)?
        }
        (Stage::Operator(operator), Task::Advance(watermark)) => {
            operator.advance(*watermark, out)?
        }
        (Stage::Operator(operator), Task::Resume) => operator.resume(out)?,
        (Stage::Partial(partial), Task::Push(_, batch)) => {
            return partial
                .evaluate(batch, &mut out.failures)
                .map(Product::ForPartial);
        }
        (Stage::Sink(query), Task::Push(_, batch)) => {
            return Ok(Product::Results(*query, batch.clone()));
        }
        _ => {}
    }
    Ok(Product::Rows(std::mem::take(&mut out.batches)))
}

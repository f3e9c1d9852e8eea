//! One copy of Grep.

use std::sync::Arc;

use fogline_operators::{Batch, Output, Partial};

use super::stage::{Stage, blame, check_output, instantiate};
use super::{EngineError, Lookups};
use crate::graph::{Job, OpId};

/// An instance of every operator of Grep. A fog has one, and the cloud has one for each fog.
///
/// The caller runs the operators one at a time, so it can stop at a cut and time each of them.
pub struct Replica {
    job: Arc<Job>,
    stages: Vec<Stage>,
    failures: u64,
}

impl Replica {
    pub fn new(job: Arc<Job>, lookups: &Lookups) -> Result<Replica, EngineError> {
        let stages = instantiate(&job, 0..job.grep().ops().len(), lookups)?;
        Ok(Replica {
            job,
            stages,
            failures: 0,
        })
    }

    /// As a new one, but it shares this one's lookup tables.
    pub fn twin(&self) -> Result<Replica, EngineError> {
        let stages = self.stages.iter().enumerate();
        let stages = stages.map(|(op, stage)| stage.twin(&self.job, op));
        Ok(Replica {
            job: self.job.clone(),
            stages: stages.collect::<Result<_, _>>()?,
            failures: 0,
        })
    }

    /// Runs `op` on its inputs' entries in `outputs`, which is indexed by operator.
    ///
    /// Gives `None` if no rows come out, as from a partial. A source gives its own entry.
    pub fn apply(
        &mut self,
        op: OpId,
        outputs: &[Option<Batch>],
    ) -> Result<Option<Batch>, EngineError> {
        let job = &*self.job;
        let stage = self
            .stages
            .get_mut(op)
            .ok_or(EngineError::NoSuchOperator(op))?;
        let inputs = match stage {
            Stage::Source => &[op][..],
            _ => &job.node(op).inputs,
        };
        let mut out = Output::default();
        for (input, &from) in inputs.iter().enumerate() {
            let Some(Some(batch)) = outputs.get(from) else {
                continue;
            };
            check_output(job, from, batch)?;
            match stage {
                Stage::Operator(operator) => operator
                    .push(input, batch, &mut out)
                    .map_err(blame(job, op))?,
                Stage::Partial(partial) => partial
                    .push(batch, &mut out.failures)
                    .map_err(blame(job, op))?,
                Stage::Source | Stage::Sink(_) => out.emit(batch.clone()),
                Stage::Stopped => {}
            }
        }
        self.failures += out.failures;
        Batch::concat(&out.batches).map_err(blame(job, op))
    }

    /// Takes the state of all open panes out of a partial. `None` if it has none.
    pub fn flush(&mut self, partial: OpId) -> Option<Batch> {
        match self.stages.get_mut(partial)? {
            Stage::Partial(partial) => partial.flush(),
            _ => None,
        }
    }

    /// As [`flush`](Self::flush), but the partial keeps its state.
    pub fn peek(&self, partial: OpId) -> Option<Batch> {
        self.partial(partial)?.peek()
    }

    /// The rows that a flush would have.
    pub fn groups(&self, op: OpId) -> usize {
        self.partial(op).map_or(0, Partial::groups)
    }

    pub fn state_bytes(&self, op: OpId) -> usize {
        match self.stages.get(op) {
            Some(Stage::Partial(partial)) => partial.state_bytes(),
            Some(Stage::Operator(operator)) => operator.state_bytes(),
            _ => 0,
        }
    }

    /// How often an expression has failed and given NULL since the last call.
    pub fn take_failures(&mut self) -> u64 {
        std::mem::take(&mut self.failures)
    }

    pub fn add_failures(&mut self, count: u64) {
        self.failures += count;
    }

    fn partial(&self, op: OpId) -> Option<&Partial> {
        match self.stages.get(op)? {
            Stage::Partial(partial) => Some(partial),
            _ => None,
        }
    }
}
